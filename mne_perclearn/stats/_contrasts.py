"""Adapt formulaic's contrasts to statsmodels' coefficient names and arguments."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import C, ContrastsRegistry


def make_categorical(
    data: Any, contrast: Any = None, levels: Iterable[Hashable] | None = None
) -> FactorValues:
    """Mark ``data`` as categorical; this is a formula's ``C``."""
    if levels is None and isinstance(data, np.ndarray) and data.dtype.kind in "biufM":
        levels = [False, True] if data.dtype == bool else np.unique(data)
    elif levels is None:
        levels = pd.Categorical(data).categories.tolist()
    levels = list(levels)
    codes = pd.Index(levels).get_indexer(data)
    if (codes < 0).any():
        raise ValueError(f"a value is missing or is not among the levels {levels}")
    # repr gives "np.int64(2)" for a column of integers, as in the released names.
    labels = [level if isinstance(level, str) else repr(level) for level in levels]
    values = pd.Categorical.from_codes(codes, labels)
    if callable(contrast):
        contrast = contrast()
    if isinstance(contrast, ContrastsRegistry.sum):
        return FactorValues(
            values, kind="categorical", spans_intercept=True, encoder=_encode_sum
        )
    if isinstance(contrast, ContrastsRegistry.treatment):
        if contrast.base in levels:
            contrast = ContrastsRegistry.treatment(labels[levels.index(contrast.base)])
        elif contrast.base in range(-len(levels), len(levels)):
            contrast = ContrastsRegistry.treatment(labels[int(contrast.base)])
        elif contrast.base is None:
            contrast = None
    return C(values, contrast)


def _encode_sum(values: Any, reduced_rank: bool, **_: Any) -> FactorValues:
    """Return sum-coded columns; at full rank, formulaic would return indicators."""
    matrix = ContrastsRegistry.sum().get_coding_matrix(list(values.categories))
    columns = {f"S.{label}": matrix[label].to_numpy()[values.codes] for label in matrix}
    if not reduced_rank:
        columns = {"mean": np.ones(len(values))} | columns
    return FactorValues(columns, kind="categorical")
