"""What a model family declares: its networks to the engine, and its text and capabilities to the pipeline."""
