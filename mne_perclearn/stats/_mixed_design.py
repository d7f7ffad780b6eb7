"""Reduce formulas and a table to a mixed model's sufficient statistics."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray
from scipy.linalg.lapack import dgeqrf

from .._errors import InputError, UnsupportedError
from ._formula import Columns, build_columns, find_variables, parse_formula
from ._mixed_likelihood import ModelRows


class MixedModelDesign(NamedTuple):
    """The input of a fit, from which reduced models are derived without the table."""

    rows: ModelRows
    family: str
    fixed_names: list[str]
    random_names: list[str]
    response_moments: tuple[float, float]  # identifies the response in comparisons


def make_design(
    formula: str,
    re_formula: str | None,
    data: pd.DataFrame,
    groups: str | ArrayLike,
    family: str,
    namespace: Mapping[str, Any],
) -> MixedModelDesign:
    """Evaluate the formulas on the complete rows, then validate and reduce them."""
    if family not in ("gaussian", "binomial"):
        raise InputError(f"family must be 'gaussian' or 'binomial', not {family!r}.")
    labels = _get_group_labels(data, groups)
    (response, X, Z), complete = _evaluate_formulas(
        formula, re_formula or "1", data, labels, namespace
    )
    group, group_labels = pd.factorize(labels[complete], sort=True)
    fixed_names, random_names = list(X), list(Z)
    y = _get_response(response, family)
    table = np.array([*Z.values(), *X.values(), y])
    n_random, n_groups = len(random_names), len(group_labels)

    if not np.isfinite(table).all():
        raise InputError(f"A variable of {formula!r} or {re_formula!r} is infinite.")
    if n_random == 0:
        raise InputError("re_formula has no terms; '1' gives random intercepts.")
    if n_groups < 2:
        raise UnsupportedError(
            "A mixed model needs at least two groups, such as subjects, but the "
            f"complete rows have {n_groups}."
        )
    if len(y) <= n_groups * n_random:
        raise UnsupportedError(
            f"{len(y)} observations cannot identify {n_groups * n_random} random "
            f"effects ({n_random} for each of {n_groups} groups). Use fewer random "
            "terms."
        )
    if y.min() == y.max():
        raise UnsupportedError(f"The response of {formula!r} is always {y[0]:g}.")

    reduce_rows = _pool_trials if family == "binomial" else _rotate_groups
    table, count, edges = reduce_rows(table, group, n_random)
    table = np.ascontiguousarray(table)
    rows = ModelRows(table[n_random:-1], table[:n_random], table[-1], count, edges)
    return MixedModelDesign(rows, family, fixed_names, random_names, (y.mean(), y @ y))


def _get_group_labels(data: pd.DataFrame, groups: str | ArrayLike) -> np.ndarray:
    if isinstance(groups, str):
        if groups not in data:
            raise InputError(f"groups={groups!r} is not among {list(data.columns)}.")
        return np.asarray(data[groups])
    if np.shape(groups) != (len(data),):
        raise InputError(
            f"groups must name a column or have a label for each of {len(data)} rows, "
            f"but its shape is {np.shape(groups)}."
        )
    return np.asarray(groups)


def _evaluate_formulas(
    formula: str,
    re_formula: str,
    data: pd.DataFrame,
    labels: np.ndarray,
    namespace: Mapping[str, Any],
) -> tuple[list[Columns], np.ndarray]:
    """Return the response, fixed and random columns, and the mask of their rows."""
    response, fixed = parse_formula(formula)
    random_response, random = parse_formula(re_formula)
    if not response or random_response:
        raise InputError(
            "formula needs a response, as in 'y ~ x', and re_formula none, as in '~x'; "
            f"got {formula!r} and {re_formula!r}."
        )
    expressions = chain(*response, *fixed, *random)
    names = set().union(*map(find_variables, expressions))
    columns = {name: data[name].array for name in names if name in data}
    # Rows are dropped first, so that center(x) and a factor's levels ignore them.
    complete = ~pd.isna(labels)
    for column in columns.values():
        complete &= ~pd.isna(column)
    n_rows = int(complete.sum())
    if n_rows == 0:
        raise UnsupportedError(f"No row has all the variables of {formula!r}.")
    variables = {name: _convert_column(c[complete]) for name, c in columns.items()}
    sides = response, fixed, random
    return [
        build_columns(side, variables, namespace, n_rows) for side in sides
    ], complete


def _convert_column(values: ExtensionArray) -> np.ndarray | pd.Categorical:
    """Return numbers as an array, and text as a categorical without unused levels."""
    if isinstance(values, pd.Categorical):
        return values.remove_unused_categories()
    array = np.asarray(values)
    if array.dtype == object:
        array = pd.Series(array).infer_objects().to_numpy()
    return pd.Categorical(array) if array.dtype == object else array


def _get_response(columns: Columns, family: str) -> np.ndarray:
    names = list(columns)
    is_boolean = len(names) == 2 and names[1].endswith("[True]")
    if len(names) > 1 and not is_boolean:
        raise InputError(f"The response must be one numeric column, not {names[:5]}.")
    y = columns[names[-1]]
    if family == "binomial" and not ((y == 0) | (y == 1)).all():
        raise InputError(f"A binomial response is 0 or 1, but {names[0]!r} is not.")
    return y


def _pool_trials(
    table: np.ndarray, group: np.ndarray, n_random: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge each group's trials with equal predictors into binomial counts."""
    distinct = {column.tobytes(): column for column in table[:-1]}
    order = np.lexsort([*distinct.values(), group])
    table, group = table.take(order, axis=1), group[order]
    differs = (table[:-1, 1:] != table[:-1, :-1]).any(axis=0) | (np.diff(group) != 0)
    starts = np.flatnonzero(np.append(True, differs))
    pooled = table[:, starts]
    pooled[-1] = np.add.reduceat(table[-1], starts)
    count = np.diff(starts, append=len(group)).astype(float)
    return pooled, count, np.searchsorted(group[starts], np.arange(group[-1] + 2))


def _rotate_groups(
    table: np.ndarray, group: np.ndarray, n_random: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rotate each group so that only its first rows have nonzero random terms.

    The Gaussian likelihood is invariant to rotation. The remaining rows of all groups
    are reduced to one triangular factor.
    """
    sizes, width = np.bincount(group), len(table)
    table = table.take(np.argsort(group, kind="stable"), axis=1)
    triangles = np.zeros((len(sizes), width, width))
    for triangle, size, end in zip(triangles, sizes, np.cumsum(sizes), strict=True):
        triangle[:size] = dgeqrf(table[:, end - size : end].T)[0][:width]
    triangles = np.triu(triangles)
    between = triangles[:, :n_random].reshape(-1, width)
    within = np.linalg.qr(triangles[:, n_random:].reshape(-1, width), mode="r")
    rotated = np.vstack([between, within]).T
    # Rotated rows are no longer observations, so only count.sum() is defined.
    count = np.zeros(rotated.shape[1])
    count[0] = len(group)
    return rotated, count, n_random * np.arange(len(sizes) + 1)
