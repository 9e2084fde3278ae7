"""Numba kernels. They work on raw buffers; the modules of the parent package prepare their arguments."""
