"""`ogive plot`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ogive import report
from ogive.cli.arguments import ModelPath
from ogive.cli.flags import annotate_flag
from ogive.cli.outputs import validate_outputs
from ogive.errors import InputError, import_optional
from ogive.files import replace_atomically
from ogive.model import load

PlotName = Literal[
    "effect", "odds-ratios", "roc", "precision-recall", "calibration", "decision-curve", "confusion"
]
Values = annotate_flag("at", Mapping[str, str] | None)
IMAGE_SUFFIXES = (".pdf", ".png", ".svg", ".tiff")
PRINT_DPI = 300


def run_plot(
    model: ModelPath,
    name: PlotName,
    /,
    *,
    out: Path,
    column: str | None = None,
    at: Values = None,  # type: ignore[valid-type]
    by: str | None = None,
    scale: Literal["probability", "odds_ratio"] | None = None,
    reference: str | None = None,
) -> None:
    """Draw one plot of a saved model.

    Parameters
    ----------
    name
        The plot. Those of scores use the model's last evaluation.
    out
        The .pdf, .png, .svg or .tiff file to write.
    column
        For an effect plot, the column on the horizontal axis.
    at
        For an effect plot, the values of other columns, as in age=60,sex=male.
    by
        For an effect plot, a category with a curve for each level.
    scale
        For an effect plot, what the vertical axis shows.
    reference
        For an effect plot of odds ratios, the value that they are relative to.
    """
    given = {"column": column, "at": at, "by": by, "scale": scale, "reference": reference}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if name == "effect" and column is None:
        raise InputError("An effect plot needs --column.")
    if name != "effect" and options:
        raise InputError(f"--{next(iter(options))} applies only to an effect plot.")
    if out.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"--out must end in one of {', '.join(IMAGE_SUFFIXES)}.")
    validate_outputs({"--out": out}, [model])
    import_optional("matplotlib", "plot").use("agg")
    figure = getattr(report, f"plot_{name.replace('-', '_')}")(load(model), **options).figure
    with replace_atomically(out) as temporary_path:
        figure.savefig(temporary_path, dpi=PRINT_DPI)
    import_optional("matplotlib.pyplot", "plot").close(figure)
