"""Normalize and compare labels, column names and boolean words."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

TRUE_WORDS = ["1", "true", "yes", "y", "correct", "win", "wahr", "vrai"]
FALSE_WORDS = ["0", "false", "no", "n", "incorrect", "wrong", "error", "loss"]
FALSE_WORDS += ["falsch", "faux"]
BOOLEAN_WORDS = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
"""The numeric value of each word that a binary column may contain."""


def to_label(value: Any) -> str:
    """Convert a value to a string; an integral float has no decimal point."""
    is_integer = isinstance(value, float) and value.is_integer()
    if is_integer or isinstance(value, bool | np.bool_):
        return str(int(value))
    return str(value)


def to_labels(column: pd.Series) -> pd.Series:
    """Apply `to_label` to a column, preserving missing values."""
    codes, values = pd.factorize(column)
    labels = np.array([*map(to_label, values), np.nan], dtype=object)
    return pd.Series(labels[codes], index=column.index, name=column.name, dtype=object)


def normalize_label(label: str) -> str:
    """Return a comparison key that ignores letter case and leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", label.casefold())


def find_label(label: str, labels: Iterable[str]) -> str | None:
    """Return the match of ``label``, which may have a prefix such as ``sub-``."""
    return _find_match(re.sub(r"^(sub|ses|run)-", "", label), labels, normalize_label)


def make_natural_key(label: str) -> list[Any]:
    """Return a sort key that orders ``run2`` before ``run10``."""
    parts = re.split(r"([0-9]+)", label)
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)]


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_name(name: str, names: Iterable[str]) -> str | None:
    """Return the exact match of ``name``, else its only normalized match."""
    return _find_match(name, names, normalize_name)


def _find_match(text: str, texts: Iterable[str], normalize: Callable) -> str | None:
    if text in (texts := list(texts)):
        return text
    key = normalize(text)
    matches = [other for other in texts if normalize(other) == key]
    return matches[0] if len(matches) == 1 else None


def suggest_name(name: str, names: Iterable[str]) -> str:
    """Return a hint with the closest match of ``name``, or else all ``names``."""
    by_key = {other.casefold(): other for other in names}
    if matches := difflib.get_close_matches(name.casefold(), by_key, n=1):
        return f"Did you mean {by_key[matches[0]]!r}?"
    return f"Valid names: {format_items(by_key.values(), 30)}."


def format_items(items: Iterable[Any], limit: int = 8) -> str:
    """Format the first ``limit`` items for a message."""
    words = [repr(str(x)[:60]) if isinstance(x, str) else str(x) for x in items]
    suffix = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + suffix if words else "none"
