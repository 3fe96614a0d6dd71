"""Embeddings, classes and scores over HTTP, in the shapes of OpenAI, vLLM and Cohere."""
