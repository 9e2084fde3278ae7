"""Rendering of results as terminal text and as HTML."""

from ogive.model.display.formatting import convert_to_records, escape_formulas, format_number, format_weight
from ogive.model.display.layout import (
    Displayable,
    Paragraph,
    Section,
    TextTable,
    escape_html,
    render_text,
)
from ogive.model.display.terminal import TERMINAL_WIDTH, escape_controls, measure_width, truncate_text

__all__ = [
    "TERMINAL_WIDTH",
    "Displayable",
    "Paragraph",
    "Section",
    "TextTable",
    "convert_to_records",
    "escape_controls",
    "escape_formulas",
    "escape_html",
    "format_number",
    "format_weight",
    "measure_width",
    "render_text",
    "truncate_text",
]
