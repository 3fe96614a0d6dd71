"""Qwen3-ASR, in the layouts of its makers and of transformers."""
