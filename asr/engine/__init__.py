"""Continuous batching over paged memory. The engine knows clips and tokens, but no file and no model family."""
