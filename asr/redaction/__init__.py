"""Removing names, numbers and phrases from a transcript, and silencing them in its recording."""
