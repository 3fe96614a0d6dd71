"""Cohere Transcribe: a large FastConformer encoder and a small decoder."""
