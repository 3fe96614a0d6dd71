"""wav2vec2 with a CTC head over letters."""
