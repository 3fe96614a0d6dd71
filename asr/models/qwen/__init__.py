"""Qwen2 and Qwen3, the language models that other families decode with. Not a family of its own."""
