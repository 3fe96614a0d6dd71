"""Batch jobs on many machines."""
