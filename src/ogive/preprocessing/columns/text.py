"""Free text as TF-IDF weights of n-grams."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ogive.io import MAX_VOCABULARY, Batch, check_polars_threads
from ogive.preprocessing.columns.ngrams import UNSPACED_SCRIPTS, WORD, count_ngrams
from ogive.preprocessing.design import CsrMatrix

_MAX_COUNTED_NGRAMS = 10 * MAX_VOCABULARY


@dataclass(frozen=True)
class DocumentCounts:
    """The document frequency of each n-gram. The counts of batches add up."""

    document_count: float
    grams: pl.DataFrame

    @classmethod
    def from_batch(cls, batch: Batch, column: str, observation_counts: np.ndarray) -> DocumentCounts:
        """The counts of a batch whose rows each stand for `observation_counts` documents."""
        distinct, counts = batch.parse_column(count_ngrams, column)
        weights = (
            np.repeat(observation_counts, np.diff(counts.indptr)) if np.any(observation_counts != 1) else None
        )
        totals = np.bincount(counts.indices, weights, distinct.height).astype(float)
        return cls(float(observation_counts.sum()), distinct.with_columns(count=totals).filter(totals > 0))

    def __add__(self, other: DocumentCounts) -> DocumentCounts:
        grams = pl.concat([self.grams, other.grams]).group_by("family", "gram").agg(pl.col("count").sum())
        if grams.height > 2 * _MAX_COUNTED_NGRAMS:
            grams = _select_most_frequent(grams, _MAX_COUNTED_NGRAMS)
        return DocumentCounts(self.document_count + other.document_count, grams)


def _select_most_frequent(grams: pl.DataFrame, count: int) -> pl.DataFrame:
    """The `count` most frequent of `grams`, in their order. The last in alphabetical order win ties."""
    if grams.height <= count:
        return grams
    frequencies = grams["count"].to_numpy()
    minimum = np.partition(frequencies, -count)[-count]
    is_kept = frequencies > minimum
    tied = np.flatnonzero(frequencies == minimum)
    is_kept[tied[grams["gram"].gather(tied).arg_sort().to_numpy()[is_kept.sum() - count :]]] = True
    return grams.filter(is_kept)


@dataclass(frozen=True)
class TextVariable:
    """A column of documents, with its TF-IDF vocabulary."""

    column: str
    vocabulary: list[str]
    idf: list[float]

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        if len(self.vocabulary) != len(self.idf) or min(self.idf, default=1) <= 0:
            raise ValueError("a vocabulary does not match its weights")

    @classmethod
    def fit(cls, column: str, counts: DocumentCounts) -> TextVariable:
        """Keep every word, and the other n-grams that more than one document has."""
        grams = counts.grams.filter((pl.col("count") > 1) | (pl.col("family") == WORD))
        # In the order of `NgramCounts`, so that encoded rows have sorted indices.
        grams = _select_most_frequent(grams, MAX_VOCABULARY).sort("family", "gram")
        idf = 1 + np.log((1 + counts.document_count) / (1 + grams["count"].to_numpy()))
        return cls(column, grams["gram"].to_list(), idf.tolist())

    @cached_property
    def _arrays(self) -> tuple[pl.Series, np.ndarray]:
        return pl.Series("gram", self.vocabulary, dtype=pl.String), np.array(self.idf)

    @property
    def feature_count(self) -> int:
        """The number of terms."""
        return len(self.vocabulary)

    @property
    def names(self) -> list[str]:
        """The term name of each n-gram, without spaces between unspaced characters."""
        grams = self._arrays[0].str.replace_all(f"([{UNSPACED_SCRIPTS}]) ", "$1")
        return (f"{self.column}[" + grams + "]").to_list()

    def encode(self, batch: Batch) -> CsrMatrix:
        """Each document as (1 + log count) * idf, scaled to unit length. Unknown n-grams are ignored."""
        check_polars_threads()
        distinct, counts = batch.parse_column(count_ngrams, self.column)
        vocabulary, idf = self._arrays
        matches = distinct.with_row_index().join(vocabulary.to_frame().with_row_index("term"), on="gram")
        term_indices = np.full(distinct.height, -1, dtype=np.int32)
        term_indices[matches["index"].to_numpy()] = matches["term"].to_numpy()
        matrix = counts.map_columns(term_indices, len(idf))
        values = np.log(matrix.values, dtype=float)
        values += 1
        values *= idf[matrix.indices]
        values /= np.repeat(np.sqrt(matrix.sum_rows(values**2)), np.diff(matrix.indptr))
        return matrix._replace(values=values)
