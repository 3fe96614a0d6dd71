"""Embeddings, classes and scores over HTTP, in the shapes of OpenAI, vLLM and Cohere."""

from serving.http.pooling.routes import router

__all__ = ["router"]
