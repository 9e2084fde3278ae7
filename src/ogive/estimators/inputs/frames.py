"""Data frames of any library that narwhals supports. Categorical columns become integer codes."""

import warnings
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ogive.encoders import CategoricalEncoder
from ogive.errors import InputError, OgiveWarning


@dataclass(frozen=True)
class CategoricalColumn:
    """A categorical column of X. A missing value is its last level."""

    index: int
    encoder: CategoricalEncoder
    drop_first: bool  # whether the first level is a reference level, without a coefficient

    @classmethod
    def fit(cls, frame: Any, index: int, weights: np.ndarray | None, drop_first: bool) -> CategoricalColumn:
        """Keep the levels that occur, in the column's declared order or else sorted."""
        name, values, codes = _factorize_column(frame, index)
        level_weights = np.bincount(codes.astype(np.intp) % len(values), weights, len(values))
        if not level_weights.any():
            raise InputError("X has no rows with a weight above zero.")
        return cls(index, CategoricalEncoder.from_weights(name, dict(zip(values, level_weights))), drop_first)

    @property
    def term_count(self) -> int:
        """The number of the column's coefficients."""
        return len(self.encoder.levels) - self.drop_first

    def encode(self, frame: Any) -> np.ndarray:
        """Return each row's level index, matched by value. An unseen level gets the number of levels."""
        _, values, codes = _factorize_column(frame, self.index)
        return self.encoder.label_encoder.encode(values)[codes]

    def compute_contribution(self, frame: Any, coef: np.ndarray) -> np.ndarray:
        """Compute the column's term of the linear predictor, given its rows of the coefficients."""
        indices, effects = self.encode(frame), np.pad(coef, ((int(self.drop_first), 0), (0, 0)))
        if unseen_count := np.count_nonzero(indices == len(effects)):
            message = f"has a level not seen in training in {unseen_count} rows, scored as the mean level."
            warnings.warn(f"{self.encoder.column} {message}", OgiveWarning, stacklevel=5)
        return np.vstack([effects, self.encoder.level_frequencies @ effects])[indices]


def _factorize_column(frame: Any, index: int) -> tuple[str, list[Any], np.ndarray]:
    """Return a column's name, its distinct values followed by None, and each row's index among them."""
    if nw.dependencies.is_pandas_like_dataframe(frame):
        array = frame.iloc[:, index].astype("category").array
        return str(frame.columns[index]), [*array.categories, None], array.codes
    column = nw.from_native(frame, eager_only=True)[:, index]
    values = column.cat.get_categories().to_list() if nw.is_ordered_categorical(column) else None
    if nw.dependencies.is_pyarrow_table(frame) and column.dtype == nw.Categorical:
        native = column.to_native()
        column = nw.from_native(native.cast(native.type.value_type), series_only=True).alias(column.name)
    values = values or sorted(column.drop_nulls().unique().to_list())
    codes = column.replace_strict(values, range(len(values)), default=-1, return_dtype=nw.Int32)
    return column.name, [*values, None], codes.fill_null(-1).to_numpy()


def convert_record_batch(X: Any) -> Any:
    """Wrap an Arrow record batch, whose column names narwhals does not read, in a table. Pass others on."""
    if hasattr(X, "__arrow_c_array__") and hasattr(X, "column_names"):
        return nw.from_arrow(X, backend="pyarrow").to_native()
    return X


def find_categorical_columns(X: Any) -> list[int]:
    """Return the indices of the categorical columns of a data frame, and none for any other X."""
    if isinstance(X, np.ndarray):
        return []
    if nw.dependencies.is_pandas_like_dataframe(X):  # Its narwhals schema is slow to build.
        return [index for index, dtype in enumerate(X.dtypes) if dtype.name == "category"]
    if not nw.dependencies.is_into_dataframe(X):
        return []
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    return [index for index, dtype in enumerate(dtypes) if isinstance(dtype, (nw.Categorical, nw.Enum))]


def convert_numeric_frame(X: Any) -> Any:
    """Return a pandas frame of NumPy numbers as an array, faster than scikit-learn does. Pass others on."""
    if not nw.dependencies.is_pandas_dataframe(X) or X.empty:
        return X
    dtypes = set(X.dtypes)
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return X.to_numpy(np.result_type(*dtypes)) if is_numeric else X


def drop_columns(frame: Any, indices: list[int]) -> Any:
    """Return the data frame without these columns, or an array of its length if no others remain."""
    if not nw.dependencies.is_into_dataframe(frame):
        raise InputError("The model was fitted on categorical columns, so X must be a data frame.")
    remaining = np.delete(np.arange(frame.shape[1]), indices).tolist()
    if not remaining:
        return np.empty((len(frame), 0))
    if nw.dependencies.is_pandas_like_dataframe(frame):  # faster than narwhals on few rows
        return frame.iloc[:, remaining]
    return nw.from_native(frame, eager_only=True)[:, remaining].to_native()
