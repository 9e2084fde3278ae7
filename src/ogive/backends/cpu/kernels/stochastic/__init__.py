"""Kernels that update the coefficients after each row or mini-batch."""
