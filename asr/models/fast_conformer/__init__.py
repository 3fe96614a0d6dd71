"""NeMo's FastConformer encoder and its tokens, which Parakeet, Canary and Cohere share."""
