"""Makes the C allocator reuse the memory of temporary arrays."""

from functools import cache

import numpy as np

_MMAP_THRESHOLD_BYTES = 30 << 20


@cache
def raise_mmap_threshold() -> None:
    """Free one large block without touching its pages, after which glibc reuses smaller ones.

    Otherwise each temporary array faults in new pages, which can cost more than the arithmetic on it. Any
    program that frees so large an array has the same effect, but an import should not, so fits call this.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
