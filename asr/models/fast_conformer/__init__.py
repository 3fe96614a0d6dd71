"""NeMo's FastConformer encoder and its tokens, which Parakeet and Cohere share."""
