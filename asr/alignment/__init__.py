"""Timing a given text: a script, a corrected transcript, or subtitles that are out of step."""
