"""Queries on long-format tables whose optional columns may be absent or empty."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ._errors import UnsupportedError


def has_values(table: pd.DataFrame, column: str) -> bool:
    """Return whether ``column`` exists and has at least one value."""
    return column in table and bool(table[column].notna().any())


def require_columns(trials: pd.DataFrame, *columns: str) -> None:
    """Raise `UnsupportedError` unless each of ``columns`` has values."""
    for name in columns:
        if not has_values(trials, name):
            label = "accuracy" if name == "correct" else name.replace("_", " ")
            raise UnsupportedError(f"the trials have no {label}")


def list_factors(table: pd.DataFrame, *columns: str) -> list[str]:
    """List those of ``columns`` that have two levels or more."""
    return [name for name in columns if name in table and table[name].nunique() > 1]


def split_cells(
    table: pd.DataFrame, *factors: str
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield the levels and rows of each cell of those ``factors`` that have values."""
    names = [name for name in factors if has_values(table, name)]
    for cell, rows in table.groupby(names, observed=True) if names else [((), table)]:
        yield dict(zip(names, cell, strict=True)), rows
