"""Qwen3 rerankers: a language model that is asked whether a document answers a query."""
