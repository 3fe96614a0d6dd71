"""What `transcribe batch` does: list the inputs, compare them with the output folder, and transcribe the rest."""
