"""Starting points for the Newton loop. None of them decides convergence."""

from collections.abc import Iterator
from typing import Protocol

from ogive.linalg import Array
from ogive.optimize.initializers import (
    adaptive_dual_ascent,
    dual_ascent,
    row_space,
    single_precision,
    subsample,
)
from ogive.optimize.objective import PenalizedLoss


class Initializer(Protocol):
    """A module that finds good coefficients for one kind of problem."""

    def applies_to(self, objective: PenalizedLoss) -> bool:
        """Return whether it can handle `objective`, and is likely to save time."""

    def generate_starts(self, objective: PenalizedLoss, rtol: float) -> Iterator[Array]:
        """Yield ever better coefficients, for a fit that must end within the relative gap `rtol`.

        A rough fit takes a ridge solver's first result unchecked, so that must be predicted to meet `rtol`.
        """


RIDGE_SOLVERS: tuple[Initializer, ...] = (row_space, dual_ascent, adaptive_dual_ascent)
"""These usually reach the optimum by themselves, so they take precedence over a given start."""
COLD_RIDGE_SOLVERS: tuple[Initializer, ...] = (single_precision,)
"""These too usually reach the optimum, but a given start saves more time."""
COLD_STARTS: tuple[Initializer, ...] = (subsample,)
"""These are used when no start is given."""
