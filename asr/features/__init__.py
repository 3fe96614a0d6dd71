"""Audio samples to the features that encoders read."""
