"""Held-out fits: one for each trial, or for each fold of any scikit-learn splitter."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneOut, check_cv

from .._errors import InputError, UnsupportedError
from ._az import compute_az
from ._design import Array, DesignMatrix
from ._newton import fit_logistic
from ._null import compute_null_tolerance
from ._parallel import map_parallel
from ._solver import fit_leave_one_out, fit_permutations

MAX_SPLIT_CELLS = 250_000_000  # permutations × folds × trials


class Folds(NamedTuple):
    """Masks of the training and test trials, shaped (labelings, folds, trials)."""

    train: Array
    test: Array


def make_folds(cv: Any, labelings: Array, groups: Any) -> Folds | None:
    """Split the trials for each row of labels, on which stratification depends.

    Leave-one-out needs no folds, and returns None.
    """
    if cv is None or type(cv) is LeaveOneOut:
        return None
    splitter, n_trials = check_cv(cv, labelings[0], classifier=True), labelings.shape[1]
    trials = np.empty((n_trials, 1))
    with warnings.catch_warnings():
        # groups also restricts the permutations, so the splitter may ignore it.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        n_folds = splitter.get_n_splits(trials, labelings[0], groups)
        if labelings.size * n_folds > MAX_SPLIT_CELLS:
            raise InputError(
                f"(n_permutations + 1) × folds × trials = {labelings.size * n_folds:,} "
                f"exceeds the limit of {MAX_SPLIT_CELLS:,}. Reduce n_permutations."
            )
        train, test = np.zeros((2, len(labelings), n_folds, n_trials), bool)
        for row, y in enumerate(labelings):
            for fold, split in enumerate(splitter.split(trials, y, groups)):
                train[row, fold, split[0]] = test[row, fold, split[1]] = True
    if len(overlaps := np.flatnonzero((train & test).any(axis=(0, 2)))):
        raise InputError(
            f"cv has overlapping train and test indices in fold {overlaps[0]}."
        )
    if not _has_both_classes(labelings[0], train[0]).all():
        raise UnsupportedError("A training set of cv contains only one class.")
    if not _has_both_classes(labelings[0], test[0].any(axis=0)):
        raise UnsupportedError("The test sets of cv contain only one class.")
    return Folds(train, test)


def _has_both_classes(y: Array, trials: Array) -> Any:
    return (y & trials).any(axis=-1) & (~y & trials).any(axis=-1)


def fit_held_out(design: DesignMatrix, y: Array, folds: Folds | None) -> Array:
    """Return each trial's held-out coefficients; NaN if it is in no test set.

    A trial in several test sets gets the mean coefficients, hence the mean amplitude.
    """
    if folds is None:
        return fit_leave_one_out(design, y)
    fits = np.array([fit_logistic(design, y, train).coefs for train in folds.train[0]])
    with np.errstate(invalid="ignore"):
        return folds.test[0].T @ fits / folds.test[0].sum(axis=0)[:, None]


def compute_held_out_az(amplitudes: Array, y: Array) -> Array:
    """Return each row's Az over the tested trials, whose amplitudes are not NaN."""
    tested = ~np.isnan(amplitudes[0])
    return compute_az(amplitudes[:, tested], y[tested])


def compute_null_az(design: DesignMatrix, labels: Array, folds: Folds) -> Array:
    """Return the Az of each permutation: the rows of ``labels`` after the first."""
    tolerance = compute_null_tolerance(labels[0]) / 10
    labels, folds = labels[1:], Folds(folds.train[1:], folds.test[1:])
    total = np.zeros(labels.shape)
    for fold in range(folds.train.shape[1]):
        train, test = folds.train[:, fold], folds.test[:, fold]
        # For a single-class training set, the optimal filter is zero.
        rows = np.flatnonzero(_has_both_classes(labels, train))
        if len(rows):
            coefs = fit_permutations(design, labels[rows], train[rows], tolerance)
            total[rows] += design.project_trials(coefs) * test[rows]
    counts = folds.test.sum(axis=1)
    with np.errstate(invalid="ignore"):
        total /= counts
    if counts.all():
        return compute_az(total, labels)
    pairs = zip(total[:, None], labels, strict=True)
    return np.concatenate([compute_held_out_az(row, y) for row, y in pairs])


def project_leave_one_out(
    designs: list[DesignMatrix], y: Array, n_jobs: int | None = 1
) -> Array:
    """Return the leave-one-out amplitudes, shaped (windows, trials)."""

    def project_window(design: DesignMatrix) -> Array:
        return design.project_held_out(fit_leave_one_out(design, y))

    return np.array(map_parallel(project_window, designs, n_jobs))
