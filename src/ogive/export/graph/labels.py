"""The model's rules for matching a label to a level, as tables that need no Unicode library."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ogive.export.graph.nodes import LabelInput
from ogive.io import MISSING_LABELS, normalize_label

WHITESPACE_CHARACTERS = "\t\n\r\xa0\u2002\u2003\u2009\u202f\u3000"
"""The characters that count as a space."""
INVISIBLE_CHARACTERS = "\u200b\u2060\ufeff"
_VARIANT_CHARACTERS = "‘’“”–—−ßς"  # Forms of other characters that no change of case produces.
INTEGER_PATTERN = re.compile(r"[+-]?\d+")
"""A key that a label also matches if it has a zero fraction."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class LabelRules:
    """Tables from spellings to level indices. The first table that has a label gives its index.

    A label is *cleaned* by collapsing whitespace and removing padding and enclosing single quotes. It is then
    *folded* by `replacements` and conversion to lower case. A missing value is the empty label.
    """

    verbatim: dict[str, int]
    cleaned: dict[str, int]
    """The missing-value markers of `na_values`, and the levels that only their exact spelling identifies."""
    keys: dict[str, int]
    """By the folded label, without a final full stop."""
    numbers: dict[float, int]
    """By the value of a label that is a number."""
    aliases: dict[str, int]
    """By the folded label: the usual missing-value markers."""
    unseen_index: int
    replacements: dict[str, str]
    """The folded form of each non-ASCII spelling of the keys' characters, longest first."""

    @classmethod
    def from_input(cls, node: LabelInput) -> Self:
        """Tabulate the label encoder of the node's variable."""
        encoder, unseen_index = node.variable.label_encoder, len(node.variable.levels)
        by_key = encoder.indices_by_key.items()
        keys = {key: index for key, index in by_key if isinstance(key, str)}
        # A database prints a date with a time if the type of its column is a timestamp.
        keys = {f"{key} 00:00:00": index for key, index in keys.items() if _DATE.fullmatch(key)} | keys
        aliases = dict.fromkeys(sorted(MISSING_LABELS), unseen_index + 1) if node.separates_missing else {}
        aliases |= {alias: encoder.indices[label] for alias, label in node.variable.missing_aliases.items()}
        blank_index = keys.get("", aliases.get("", unseen_index))
        markers = dict.fromkeys(node.markers.texts, blank_index)
        ambiguous = {
            label: index for label, index in encoder.indices.items() if keys[normalize_label(label)] != index
        }
        numbers = {key: index for key, index in by_key if isinstance(key, float)}
        return cls(
            verbatim=encoder.indices | markers,
            cleaned=ambiguous | markers,
            keys=keys,
            numbers=numbers | dict.fromkeys(node.markers.numbers, blank_index),
            aliases=aliases,
            unseen_index=unseen_index,
            replacements=_find_replacements(encoder.indices, "\n".join(keys)),
        )


def _find_replacements(labels: Iterable[str], keys: str) -> dict[str, str]:
    """Return the upper-case, decomposed and typographic spellings of the characters of `labels`."""
    characters = set(keys + _VARIANT_CHARACTERS).union(*labels)
    spellings = {case for text in characters for case in (text, text.lower(), text.upper(), text.title())}
    decomposed = (unicodedata.normalize("NFD", text) for text in spellings)
    spellings |= {text for text in decomposed if any(map(unicodedata.combining, text))}
    folded = {text: normalize_label(text) for text in sorted(spellings, key=lambda text: (-len(text), text))}
    return {
        text: key
        for text, key in folded.items()
        if not text.isascii() and text != key and key and key in keys
    }
