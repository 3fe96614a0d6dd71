"""Finding what was said, in a folder of transcripts."""
