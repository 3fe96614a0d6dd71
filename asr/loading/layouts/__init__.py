"""Whisper as other programs store it, read in place under the names and settings of transformers."""
