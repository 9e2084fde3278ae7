"""The errors and warnings that Ogive raises, and two checks that every layer uses."""

import dataclasses
import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class OgiveError(Exception):
    """Base of every error that Ogive raises deliberately."""


class InputError(OgiveError, ValueError):
    """The data or an option cannot be used as given."""


class SeparationError(InputError):
    """The classes are separated, so no maximum-likelihood estimate exists."""


class ModelFileError(OgiveError, ValueError):
    """A model file is damaged, or comes from a newer version."""


class FitError(OgiveError, RuntimeError):
    """A fit could not be completed."""


class MissingExtraError(OgiveError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class OgiveWarning(UserWarning):
    """The result is usable, subject to the condition in the message."""


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the `extra` to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module.partition(".")[0]}: run pip install ".[{extra}]" in your copy of Ogive.'
        ) from error


def validate_keywords(keywords: Iterable[str], options_class: Any) -> None:
    """Raise InputError for a keyword that is not a field of the dataclass `options_class`."""
    field_names = [field.name for field in dataclasses.fields(options_class)]
    for keyword in keywords:
        if keyword not in field_names:
            matches = difflib.get_close_matches(keyword, field_names, n=1)
            suggestion = f": did you mean {matches[0]}?" if matches else "."
            raise InputError(f"There is no option {keyword}{suggestion}")
