"""The CPU kernels, written for Numba. Only the compiler process (`python -m` of this package) imports them."""
