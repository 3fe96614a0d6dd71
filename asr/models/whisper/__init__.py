"""Whisper, from Hugging Face checkpoints."""
