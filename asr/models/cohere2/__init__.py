"""Cohere Transcribe 2: a conformer and a small decoder, both with rotary positions, RMSNorm and SwiGLU."""
