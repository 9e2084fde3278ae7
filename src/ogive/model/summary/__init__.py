"""The summary of a fit: its coefficient table and the sentences around it."""

from ogive.model.summary.from_model import summarize_model
from ogive.model.summary.groups import tabulate_group_effects
from ogive.model.summary.summary import Summary

__all__ = ["tabulate_group_effects", "Summary", "summarize_model"]
