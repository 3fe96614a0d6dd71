"""What can be done with audio. Each mode is a short composition of the stages in the packages below."""
