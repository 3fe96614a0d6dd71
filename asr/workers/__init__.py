"""Engines in worker processes, behind one transcriber. The process in front imports no torch."""
