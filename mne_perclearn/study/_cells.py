"""Parse table cells as numbers in any locale's format."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from .._errors import InputError
from .._files import MISSING
from .._labels import to_label

MISSING_CELLS = frozenset(
    ["", MISSING, "N/A", "NA", "None", "NONE", "NULL", "NaN", "nan", "#N/A", "<NA>"]
)
NULL_WORDS = frozenset(
    [*map(str.casefold, MISSING_CELLS), "-", "--", "–", "—", ".", "?", "[]", "missing"]
)
"""Missing only in numeric columns and ``choice``: ``none`` can be a condition."""

NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_DECIMAL_COMMA = re.compile(
    r"[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+),[0-9]+(?:[eE][+-]?[0-9]+)?"
)
_COMMA_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_DOT_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+")
_SPACE_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?")
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")


def to_numbers(column: pd.Series) -> pd.Series:
    """Convert a column to floats, or raise naming its first non-numeric cell."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    numbers = []
    for line, value in column.fillna("").items():
        if NUMBER.fullmatch(cell := to_label(value).strip()):
            numbers.append(float(cell))
        elif cell.casefold() in NULL_WORDS:
            numbers.append(np.nan)
        else:
            raise InputError(
                f"column {column.name!r} must be numeric, but row {line} has "
                f"{cell[:40]!r}. Use a number such as 1234.5, or an empty cell."
            )
    return pd.Series(numbers, index=column.index, name=column.name, dtype=float)


def find_decimal_mark(columns: Collection[Sequence[str]], separator: str) -> str:
    """Return the table's decimal mark, or an empty string if it is ambiguous."""
    cells = {cell.strip().replace("−", "-") for cell in set().union(*columns)}
    commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    if not all(map(_COMMA_GROUPED.fullmatch, commas)):
        return ","
    points = (x for x in cells if "." in x and not _DOT_GROUPED.fullmatch(x))
    if any(NUMBER.fullmatch(cell) or _COMMA_GROUPED.fullmatch(cell) for cell in points):
        return "."
    return "," if commas and separator == ";" else ""


def parse_column(cells: Sequence[str], blank: frozenset[str], mark: str) -> np.ndarray:
    """Return numbers if every cell is numeric; identifiers such as 007 stay text."""
    codes, raw = pd.factorize(np.array(cells, dtype=object))
    distinct = [None if (cell := text.strip()) in blank else cell for text in raw]
    filled = [cell for cell in distinct if cell and cell.casefold() not in NULL_WORDS]
    normalized = {cell: cell for cell in filled}
    if mark == "," or not all(map(NUMBER.fullmatch, filled)):
        grouped = mark == "," and any("." not in cell for cell in filled)
        normalized = {cell: _normalize_number(cell, mark, grouped) for cell in filled}
    if (
        (filled or not any(distinct))
        and all(map(NUMBER.fullmatch, normalized.values()))
        and not any(map(_IDENTIFIER.fullmatch, filled))
    ):
        numbers = np.array([float(normalized.get(x or "", "nan")) for x in distinct])
        is_integer = all(text.lstrip("+-").isdigit() for text in normalized.values())
        dtype = int if is_integer and np.isfinite(numbers).all() else float
        return numbers.astype(dtype)[codes]
    if len(filled) == 1 and "None" in list(raw):
        # With only one other label, "None" is a category, as in a detection task.
        distinct[list(raw).index("None")] = "None"
    texts = [normalized.get(cell, cell) if cell else np.nan for cell in distinct]
    return np.array(texts, dtype=object)[codes]


def _normalize_number(cell: str, mark: str, grouped: bool) -> str:
    """Convert a number to Python syntax, and return other text unchanged."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if _SPACE_GROUPED.fullmatch(text):
        text = re.sub(r"[^-+0-9.,]", "", text)
    if mark == "," and (
        _DECIMAL_COMMA.fullmatch(text) or (grouped and _DOT_GROUPED.fullmatch(text))
    ):
        text = text.replace(".", "").replace(",", ".")
    elif mark == "." and _COMMA_GROUPED.fullmatch(text):
        text = text.replace(",", "")
    # NFKC would also turn 10² into 102.
    is_number = NUMBER.fullmatch(text) and not re.search("[²³¹⁰-₉]", cell)
    return text if is_number else cell
