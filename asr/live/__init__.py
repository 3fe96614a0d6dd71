"""Live audio: samples in as they are spoken, and tentative text and final words out."""
