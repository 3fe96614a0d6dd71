"""What `transcribe eval` measures: a model's errors against reference texts and speaker turns."""
