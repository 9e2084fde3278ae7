"""The odds-ratio table of a paper: its numbers, and their layout in four formats."""

from ogive.postestimation.odds_ratios.formats import TableFormat, format_odds_ratios, write_odds_ratios
from ogive.postestimation.odds_ratios.table import tabulate_odds_ratios

__all__ = ["TableFormat", "format_odds_ratios", "tabulate_odds_ratios", "write_odds_ratios"]
