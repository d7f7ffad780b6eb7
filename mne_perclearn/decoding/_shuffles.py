"""Label permutations that preserve the streak count, to control for slow drift."""

from math import comb, prod
from typing import Literal

import numpy as np

from .._errors import InputError, UnsupportedError
from ._design import Array

type Shuffle = Literal["streaks", "free"]


def _count_streaks(y: Array) -> list[tuple[Array, int]]:
    """Return each class's trials and number of streaks, in order of appearance."""
    n_streaks = 1 + int(np.count_nonzero(y[1:] != y[:-1]))
    return [
        (np.flatnonzero(y == y[0]), (n_streaks + 1) // 2),
        (np.flatnonzero(y != y[0]), n_streaks // 2),
    ][:n_streaks]


def _permute_copies(values: Array, n_rows: int, rng: np.random.Generator) -> Array:
    return rng.permuted(np.tile(values, (n_rows, 1)), axis=1)


def _permute_streaks(y: Array, n_rows: int, rng: np.random.Generator) -> Array:
    """Split each class randomly into its original streak count, and interleave."""
    indices, sort_keys = [], []
    for rank, (trials, count) in enumerate(_count_streaks(y)):
        is_boundary = np.arange(len(trials) - 1) < count - 1
        boundaries = _permute_copies(is_boundary, n_rows, rng)
        streak = np.pad(boundaries, [(0, 0), (1, 0)]).cumsum(axis=1, dtype=np.uint16)
        indices.append(_permute_copies(trials.astype(np.int32), n_rows, rng))
        sort_keys.append(2 * streak + rank)
    order = np.argsort(np.hstack(sort_keys), axis=1, kind="stable")
    return np.take_along_axis(np.hstack(indices), order, axis=1)


def make_permutations(
    y: Array,
    groups: Array,
    n_rows: int,
    shuffle: Shuffle,
    alpha: float,
    rng: np.random.Generator,
) -> Array:
    """Return ``n_rows`` permutations of the indices of ``y``, within ``groups``."""
    if shuffle not in ("streaks", "free"):
        raise InputError(f'shuffle must be "streaks" or "free", not {shuffle!r}.')
    permutations = np.empty((n_rows, len(y)), np.int32)
    if not n_rows:
        return permutations
    indices = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    if all(len(set(y[trials])) == 1 for trials in indices):
        raise UnsupportedError(
            "Each run (group) has one class only, so class is confounded with run and "
            "y cannot be permuted within runs. n_permutations = 0 skips the test."
        )
    streaks = [pair for trials in indices for pair in _count_streaks(y[trials])]
    n_orderings = prod(comb(len(trials) - 1, count - 1) for trials, count in streaks)
    if shuffle == "streaks" and n_orderings < min(1 / alpha, 100):
        raise UnsupportedError(
            f"The trials are sorted by class or alternate strictly: only {n_orderings} "
            "ordering(s) of y have the same streak count, too few for a test. Pass "
            'the trials in the order of presentation, or set shuffle="free" if slow '
            "drift is not confounded with the classes."
        )
    for trials in indices:
        if shuffle == "free":
            permutations[:, trials] = _permute_copies(trials, n_rows, rng)
        else:
            permutations[:, trials] = trials[_permute_streaks(y[trials], n_rows, rng)]
    return permutations
