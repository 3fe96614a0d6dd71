"""Speaker diarization: who spoke when, within one channel."""
