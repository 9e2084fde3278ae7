"""Escaping, measuring and wrapping of text for a terminal."""

import textwrap
import unicodedata

TERMINAL_WIDTH = 80
# Control characters, line separators, bidirectional overrides and surrogates.
_UNSAFE_RANGES = [(0, 0x20), (0x7F, 0xA0), (0x2028, 0x202F), (0x2066, 0x206A), (0xD800, 0xE000)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for bounds in _UNSAFE_RANGES for code in range(*bounds)}


def escape_controls(text: object) -> str:
    """Replace each character that a terminal would interpret with an escape such as `\\n`."""
    return str(text).translate(_ESCAPES)


def measure_width(text: str) -> int:
    """Return the display width of `text`: 2 for an East Asian wide character, 0 for a combining one."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def truncate_text(text: str, max_width: int) -> str:
    """Elide the middle of `text` to fit `max_width`, since term names tend to differ at their ends."""
    truncated, length = text, min(len(text), max_width)
    while measure_width(truncated) > max_width:
        length -= 1
        truncated = f"{text[: length // 2]}…{text[len(text) - (length + 1) // 2 :]}"
    return truncated


def wrap_text(text: str, prefix: str = "") -> str:
    """Escape `text` and wrap it to the terminal width, with a hanging indent after `prefix`."""
    text = escape_controls(text)
    # textwrap counts characters, not display width, so the limit is lowered until wide characters fit.
    for limit in range(TERMINAL_WIDTH, TERMINAL_WIDTH // 2 - 1, -2):
        lines = textwrap.wrap(
            text, limit, initial_indent=prefix, subsequent_indent=" " * len(prefix), break_on_hyphens=False
        )
        if all(measure_width(line) <= TERMINAL_WIDTH for line in lines):
            break
    return "\n".join(lines)
