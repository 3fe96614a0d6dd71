"""From texts to embeddings, classes and scores: limits, tokens and activations around the engine."""
