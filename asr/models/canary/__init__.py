"""NVIDIA's Canary: Parakeet's encoder and Cohere's decoder, trained to transcribe and to translate."""
