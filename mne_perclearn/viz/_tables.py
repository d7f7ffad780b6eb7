"""Column checks, level order and labels for the tables that figures take."""

import re
from typing import Any

import pandas as pd
from pandas.api.types import is_string_dtype

from .._errors import InputError


def require_columns(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the rows that have a value in all ``columns``; raise if there is none."""
    if missing := [name for name in columns if name not in table]:
        raise InputError(
            f"The table is missing the required columns {', '.join(missing)}. Its "
            f"columns are {', '.join(map(str, table.columns))}."
        )
    table = table.dropna(subset=list(columns))
    if table.empty:
        raise InputError(f"No row has a value in all of {', '.join(columns)}.")
    return table


def order_levels(column: pd.Series) -> pd.Series:
    """Return ``column`` as a categorical of the levels that occur, in plotting order.

    A categorical keeps its order. Other values are sorted, with "2" before "10".
    """
    ordered = column.astype("category").cat.remove_unused_categories()
    levels = ordered.cat.categories
    if isinstance(column.dtype, pd.CategoricalDtype) or not is_string_dtype(levels):
        return ordered
    return ordered.cat.reorder_categories(
        sorted(levels, key=lambda s: re.sub(r"\d+", lambda n: n[0].zfill(20), s))
    )


def sort_levels(column: pd.Series) -> list[Any]:
    """Return the levels that occur, in the order of `order_levels`."""
    return list(order_levels(column).cat.categories)


def format_heading(name: str) -> str:
    """Capitalize a column name and replace its underscores with spaces."""
    return name[:1].upper() + name[1:].replace("_", " ")
