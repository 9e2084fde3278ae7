"""Special functions, under SciPy's names."""

from .ops.elementwise import erf, expm1, log1p, logit
from .ops.elementwise import sigmoid as expit
from .ops.reductions import log_softmax, logsumexp, softmax

__all__ = ["erf", "expit", "expm1", "log1p", "log_softmax", "logit", "logsumexp", "softmax"]
