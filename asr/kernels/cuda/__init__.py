"""The kernel interface on an NVIDIA GPU. Only `paged` and `fused` need Triton."""
