"""The sparse LDL' factorisation of matrices that share a pattern, and its solves and selected inverse."""

from numba import uint64

from ogive.backends.cpu.compilation import Array, kernel
from ogive.backends.cpu.kernels.simd import LANES, broadcast, load, multiply, multiply_add, store

type Pattern = tuple[Array, Array, Array]
"""The lower triangle by columns, with its fill-in: each column's first entry, which is on the diagonal; each
entry's row; and the symmetric table of the entry at each row and column."""


@kernel
def factorize_ldl(pattern: Pattern, matrix: Array, reciprocals: Array) -> None:
    """Replace the entries of `matrix` below the diagonal by those of -L, and its diagonal by D.

    `reciprocals` receives -1 / D.
    """
    indptr, rows, entry_table = pattern
    for j in range(uint64(len(reciprocals))):
        diagonal, stop = uint64(indptr[j]), uint64(indptr[j + uint64(1)])
        for lane in range(LANES):
            reciprocals[j, lane] = -1.0 / matrix[diagonal, lane]
        reciprocal = load(reciprocals, LANES * j)
        for entry in range(diagonal + uint64(1), stop):
            multiplier, row = multiply(load(matrix, LANES * entry), reciprocal), rows[entry]
            for other in range(entry, stop):
                target = LANES * entry_table[row, rows[other]]
                store(
                    matrix,
                    target,
                    multiply_add(multiplier, load(matrix, LANES * other), load(matrix, target)),
                )
            store(matrix, LANES * entry, multiplier)


@kernel
def solve_ldl(pattern: Pattern, factor: Array, reciprocals: Array, vector: Array) -> None:
    """Replace `vector` by its product with the inverse of the matrix that `factorize_ldl` factorised."""
    indptr, rows, _ = pattern
    for j in range(len(reciprocals)):
        value = load(vector, LANES * j)
        for entry in range(indptr[j] + 1, indptr[j + 1]):
            target = LANES * rows[uint64(entry)]
            store(vector, target, multiply_add(load(factor, LANES * entry), value, load(vector, target)))
    for j in range(len(reciprocals) - 1, -1, -1):
        value = multiply(multiply(load(vector, LANES * j), load(reciprocals, LANES * j)), broadcast(-1.0))
        for entry in range(indptr[j] + 1, indptr[j + 1]):
            value = multiply_add(
                load(factor, LANES * entry), load(vector, LANES * rows[uint64(entry)]), value
            )
        store(vector, LANES * j, value)


@kernel
def invert_on_pattern(pattern: Pattern, factor: Array, reciprocals: Array, inverse: Array) -> None:
    """Fill the zeroed `inverse` with the entries of the inverse on the pattern, by Takahashi's recurrence."""
    indptr, rows, entry_table = pattern
    for j in range(len(reciprocals) - 1, -1, -1):
        first, stop = uint64(indptr[j] + 1), uint64(indptr[j + 1])
        for entry in range(first, stop):
            multiplier, row = load(factor, LANES * entry), rows[entry]
            total = multiply_add(multiplier, load(inverse, LANES * indptr[row]), load(inverse, LANES * entry))
            for other in range(entry + uint64(1), stop):
                value, target = load(inverse, LANES * entry_table[row, rows[other]]), LANES * other
                total = multiply_add(load(factor, target), value, total)
                store(inverse, target, multiply_add(multiplier, value, load(inverse, target)))
            store(inverse, LANES * entry, total)
        total = multiply(load(reciprocals, LANES * j), broadcast(-1.0))
        for entry in range(first, stop):
            total = multiply_add(load(factor, LANES * entry), load(inverse, LANES * entry), total)
        store(inverse, LANES * indptr[j], total)
