"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ogive.model import Model, load

DataPaths = Annotated[
    list[str],
    Parameter(
        help="A table: one or more files, a directory, a glob, or - for standard input.", json_list=False
    ),
]
ModelPath = Annotated[Path, Parameter(help="A model that `ogive fit --out` saved.")]
JsonFlag = Annotated[bool, Parameter(help="Print one JSON object instead of text.")]
ReportPath = Annotated[Path | None, Parameter(help="Write a self-contained HTML page with the plots.")]
Threshold = Annotated[
    float | None, Parameter(help="Predict the positive class above this probability, overriding the model's.")
]


def get_source(paths: list[str]) -> str | list[str]:
    """Return `paths` in the form that the library takes as `data`."""
    return paths[0] if len(paths) == 1 else paths


def is_rereadable(paths: list[str]) -> bool:
    """Whether every path can be read twice, which a pipe cannot."""
    return not any(path == "-" or Path(path).is_fifo() or Path(path).is_char_device() for path in paths)


def load_model(path: Path, threshold: float | None) -> Model:
    """Load a model, overriding its threshold if `threshold` is given."""
    return load(path) if threshold is None else load(path).with_threshold(threshold)
