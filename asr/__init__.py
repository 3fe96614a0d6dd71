"""Sayso: speech to text."""
