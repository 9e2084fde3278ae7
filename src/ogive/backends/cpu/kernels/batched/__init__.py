"""Kernels that evaluate `LANES` logit models of the same rows at once, one in each SIMD lane.

Their arrays have the lanes as the last axis. A symmetric matrix is stored as the entries of a `Pattern`.
"""
