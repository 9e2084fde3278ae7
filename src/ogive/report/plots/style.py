"""The style that the plots share, and the escaping of labels."""

from typing import TYPE_CHECKING, Any

from ogive.errors import import_optional
from ogive.model.display import escape_controls, truncate_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_SIZE = (4.2, 3.5)
"""In inches; narrow enough that labels stay readable on a phone."""
# The first eight are Okabe and Ito's, which people with any common colour blindness can distinguish.
COLORS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#c9bd1f",
    "#7f4fc9",
    "#8c564b",
]
BLUE, RED = COLORS[:2]
GRAY = "#7a8591"
REFERENCE_LINE: dict[str, Any] = {"color": GRAY, "linewidth": 0.9, "linestyle": (0, (4, 3))}
"""The style of a reference line, such as the diagonal of a ROC curve."""
BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
"""The style of a confidence band."""


def format_label(text: object, max_width: int = 26) -> str:
    """Truncate and escape a name from the data. Matplotlib would typeset the text between two bare $."""
    return truncate_text(escape_controls(text), max_width).replace("$", r"\$")


def prepare_axes(
    ax: "Axes | None", x_label: str, y_label: str, size: tuple[float, float] = FIGURE_SIZE
) -> "Axes":
    """Style and label `ax`, or the axes of a new pyplot figure if it is None."""
    if ax is None:
        ax = (
            import_optional("matplotlib.pyplot", "plot")
            .figure(figsize=size, layout="constrained")
            .add_subplot()
        )
    ax.set_prop_cycle(color=COLORS)
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GRAY)
    ax.tick_params(color=GRAY, labelsize=9)
    ax.grid(color="#e8ebee")
    return ax


def add_legend(ax: "Axes", handles: list, labels: list[str], location: Any = "best") -> None:
    """Add a legend with explicit labels, since Matplotlib skips an implicit one that starts with `_`."""
    ax.legend(handles, labels, loc=location, fontsize=8 if len(labels) < 6 else 7, edgecolor="none")


def add_caption(ax: "Axes", text: str) -> None:
    """Add a small caption above the plot, which stays with it when it is copied."""
    ax.set_title(text, loc="right", fontsize=8, color="#59636e")
