"""The thresholds of an ordinal model, as a table and as a section of the summary."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from ogive.model.display import Paragraph, Section, TextTable, format_number
from ogive.model.estimate import Label, Thresholds

MAX_PRINTED_THRESHOLDS = 20


def tabulate_thresholds(thresholds: Thresholds, classes: Sequence[Label]) -> pl.DataFrame:
    """Return a row for each threshold, with a term such as `Low|Medium`. What is undefined is null."""
    coef, uncertainty = thresholds.coef, thresholds.uncertainty
    se, p, low, high = (
        np.full(len(coef), np.nan) if uncertainty is None else getattr(uncertainty, name)[:, 0]
        for name in ("se", "p", "low", "high")
    )
    terms = [f"{lower}|{upper}" for lower, upper in pairwise(classes)]
    z = coef / np.where(se > 0, se, np.nan)
    columns = {"term": terms, "coef": coef, "se": se, "z": z, "p": p, "low": low, "high": high}
    return pl.DataFrame(columns, nan_to_null=True)


def build_threshold_section(thresholds: Thresholds, classes: Sequence[Label], link_name: str) -> Section:
    """Return the caption and the table of the thresholds, or of evenly spaced ones if there are many."""
    table, caption = tabulate_thresholds(thresholds, classes), "Thresholds"
    if len(table) > MAX_PRINTED_THRESHOLDS:
        caption = f"{MAX_PRINTED_THRESHOLDS} of the {len(table):,} thresholds"
        table = table[np.linspace(0, len(table) - 1, MAX_PRINTED_THRESHOLDS).round().astype(int)]
    keys = ["coef", "se", "low", "high"] if thresholds.uncertainty else ["coef"]
    rows = [[term, *map(format_number, values)] for term, *values in table.select("term", *keys).rows()]
    return [
        Paragraph(f"{caption}, where {link_name} P(class <= j) = threshold j - the sum of the terms:"),
        TextTable(["threshold", *keys], rows),
    ]
