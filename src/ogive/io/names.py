"""Matching of the column names and labels that users type, and their quoting in messages."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from ogive.errors import InputError

_INVISIBLE = re.compile(r"[\x00\u200b\u2060\ufeff]|\x1b\[[\d;]*m")
_TYPOGRAPHIC = str.maketrans("‘’“”–—−", "''\"\"---")
_ZERO_FRACTION = re.compile(r"([+-]?\d+)\.0*")


def clean_text(text: str) -> str:
    """Remove the padding, invisible characters and enclosing single quotes of a name or label."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == "'" else text


def normalize_label(label: str) -> str:
    """Return a key that ignores the case, spacing and final full stop of a label."""
    key = clean_text(label)
    if not key.isascii():
        key = unicodedata.normalize("NFKC", key).translate(_TYPOGRAPHIC)
    if integer := _ZERO_FRACTION.fullmatch(key):
        return integer[1]
    return key.casefold().removesuffix(".") or key


def normalize_name(name: str) -> str:
    """Return a key under which `Bill Length` and `bill_length` are the same column."""
    return re.sub(r"[\s_]+", "", normalize_label(name))


def make_unique_names(cells: list[str]) -> list[str]:
    """Return clean, distinct column names: a blank one is `column_3`, and a second `age` is `age_2`."""
    names = [clean_text(cell) or f"column_{number}" for number, cell in enumerate(cells, 1)]
    # polars reads a name that starts with ^ and ends with $ as a regular expression.
    names = [f"'{name}'" if name[0] + name[-1] == "^$" else name for name in names]
    taken, counts = set(names), Counter[str]()
    for index, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            names[index] = f"{name}_{counts[name]}"
            taken.add(names[index])
    return names


def unquote_name(name: str) -> str:
    """Return a column's name in its source, without the quotes that `make_unique_names` may have added."""
    return name[1:-1] if re.fullmatch(r"'\^.*\$'", name) else name


class ColumnIndex:
    """Looks up a column by its exact name, or else by `normalize_name`.

    Names that only their exact spelling tells apart in `training_columns` must match exactly.
    """

    def __init__(self, columns: Iterable[str], training_columns: Sequence[str] = ()) -> None:
        self.columns = dict.fromkeys(columns)
        self._training_columns = training_columns
        self._by_key: dict[str, list[str]] = {}

    def get(self, name: str) -> str | None:
        """Return the column for `name`, if there is exactly one."""
        if name in self.columns:
            return name
        if not self._by_key:
            for column in self.columns:
                self._by_key.setdefault(normalize_name(column), []).append(column)
            key_counts = Counter(map(normalize_name, self._training_columns))
            self._by_key |= {key: [] for key, count in key_counts.items() if count > 1}
        matches = self._by_key.get(normalize_name(name), [])
        return matches[0] if len(matches) == 1 else None

    def find(self, name: str) -> str:
        """Return the column for `name`, or raise an `InputError` that suggests the nearest."""
        if (column := self.get(name)) is None:
            hint = format_suggestion(name, list(self.columns))
            raise InputError(f"There is no column {quote_value(name)}; {hint}")
        return column


def format_suggestion(name: str, choices: Sequence[str]) -> str:
    """Return the end of a sentence that offers the choice nearest to `name`, or else lists the choices."""
    by_key = {normalize_name(choice)[:100]: choice for choice in choices}
    if nearest := difflib.get_close_matches(normalize_name(name)[:100], by_key, n=1):
        return f"did you mean {quote_value(by_key[nearest[0]])}?"
    return f"the choices are {format_list(choices, max_count=12)}." if choices else "there are no choices."


def quote_value(value: object) -> str:
    """Quote a user's name or value for a message, truncated and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_list(values: Iterable[object], max_count: int = 6) -> str:
    """Format `values` as a phrase: 'a', 'b' and 3 more."""
    values = list(values)
    parts = [quote_value(value) for value in values[:max_count]]
    if len(values) > max_count:
        parts.append(f"{len(values) - max_count:,} more")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Format a count as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
