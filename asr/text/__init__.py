"""The rules of written text that every mode and format shares. Nothing here knows a model, or imports NumPy."""
