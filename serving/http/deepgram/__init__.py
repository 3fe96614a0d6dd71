"""Deepgram's protocol: its query, its replies and its live session."""
