"""FireRedASR-AED, in both its versions, and FireRedLID."""
