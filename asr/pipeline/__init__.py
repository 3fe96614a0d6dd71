"""From a recording to final segments: windows, language, checks and word times. It knows no pages."""
