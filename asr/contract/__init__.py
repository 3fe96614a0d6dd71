"""What a model family declares: its networks to the engine, and its text and abilities to the pipeline."""
