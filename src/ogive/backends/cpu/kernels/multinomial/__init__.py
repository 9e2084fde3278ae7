"""Kernels that only the multinomial family needs."""
