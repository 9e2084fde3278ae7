"""Generated problems, each of which stands for a kind that the real data lacks."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from .registry import Problem, register


def _draw_labels(rng, predictor, spread=2.0, shift=-0.5):
    log_odds = (predictor - predictor.mean()) / predictor.std() * spread + shift
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(np.int64)


def _draw_correlated(rng, row_count, column_count, decay):
    basis, _ = np.linalg.qr(rng.standard_normal((column_count, column_count)))
    mixing = basis * np.arange(1, column_count + 1) ** -decay
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    return rng.standard_normal((row_count, column_count)) @ mixing.T


@register("generated")
def make_small(rng):
    X = _draw_correlated(rng, 600, 12, 0.6)
    return Problem(X, _draw_labels(rng, X @ rng.standard_normal(12)))


@register("generated")
def make_easy(rng):
    """Independent columns of one scale, which every solver fits in a few passes."""
    X = rng.standard_normal((1_000_000, 50))
    return Problem(X, _draw_labels(rng, X @ rng.standard_normal(50)))


@register("generated")
def make_tall(rng):
    X = _draw_correlated(rng, 500_000, 100, 0.8)
    return Problem(X, _draw_labels(rng, X @ rng.standard_normal(100)))


@register("generated")
def make_unscaled(rng):
    """Columns in very different units, rare indicators and rare events."""
    X = _draw_correlated(rng, 500_000, 40, 0.5)
    X[:, 30:] = X[:, 30:] > np.linspace(0, 3.5, 10)
    y = _draw_labels(rng, X @ rng.standard_normal(40), shift=-4)
    X[:, :30] = (X[:, :30] + rng.uniform(0, 20, 30)) * np.logspace(-2, 4, 30)
    return Problem(X, y)


@register("generated")
def make_embeddings(rng):
    X = _draw_correlated(rng, 30_000, 768, 0.6)
    return Problem(X, _draw_labels(rng, X @ rng.standard_normal(768), spread=4))


@register("generated")
def make_square_noise(rng):
    """Thousands of independent columns, where a Hessian is not worth its cost."""
    X = rng.standard_normal((8000, 3000))
    return Problem(X, _draw_labels(rng, X @ rng.standard_normal(3000)), C=0.01)


@register("generated")
def make_text(rng):
    """TF-IDF of documents whose words follow Zipf's law."""
    row_count, column_count, length = 150_000, 100_000, 80
    cdf = np.cumsum(1 / np.arange(3, column_count + 3) ** 1.05)
    words = rng.permutation(column_count)[np.searchsorted(cdf, rng.random(row_count * length) * cdf[-1])]
    row_starts = np.arange(0, len(words) + 1, length)
    X = sp.csr_matrix((np.ones(len(words)), words, row_starts), shape=(row_count, column_count))
    X.sum_duplicates()
    X.data *= (np.log((1 + row_count) / (1 + np.bincount(X.indices, minlength=column_count))) + 1)[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    coef = rng.standard_normal(column_count) * (rng.random(column_count) < 0.1)
    return Problem(X, _draw_labels(rng, X @ coef, spread=4), C=10.0)


@register("generated")
def make_wide_l1(rng):
    """Each column is correlated with its neighbours, like genes along a chromosome."""
    X = rng.standard_normal((500, 20_000))
    for j in range(1, X.shape[1]):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    return Problem(X, _draw_labels(rng, X[:, ::500] @ rng.standard_normal(40), spread=4), C=0.2, l1_ratio=1.0)


@register("generated")
def make_cells(rng):
    """Log-normalised counts like single-cell data, in 50 nearly separable classes."""
    row_count, column_count, class_count = 2000, 3000, 50
    y = rng.integers(class_count, size=row_count)
    shape = class_count, column_count
    markers = rng.standard_normal(shape) * (rng.random(shape) < 0.05)
    rates = rng.lognormal(-3.3, 1.5, column_count) * np.exp(1.2 * markers)
    counts = rng.poisson(rates[y] * rng.lognormal(0, 0.5, (row_count, 1)))
    return Problem(sp.csr_matrix(np.log1p(counts * 1e4 / counts.sum(axis=1, keepdims=True))), y)


@register("generated")
def make_linear_probe(rng):
    """Unit-length float32 embeddings in 1,000 classes."""
    row_count, column_count, class_count = 10_000, 512, 1000
    y = np.arange(row_count) % class_count
    scales = np.arange(1, column_count + 1)[:, None] ** -0.5
    mixing = rng.standard_normal((column_count, column_count)) * scales
    centers = 0.5 * rng.standard_normal((class_count, column_count))
    X = (centers[y] + rng.standard_normal((row_count, column_count))) @ mixing
    return Problem((X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y, C=10.0)
