"""The CPU backend: NumPy and SciPy storage, Numba kernels and a thread pool. No other package uses Numba."""
