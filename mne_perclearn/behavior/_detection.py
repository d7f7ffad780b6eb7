"""Model-free performance measures: d′, criterion and staircase threshold."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .._errors import InputError, UnsupportedError


def signal_detection(category: ArrayLike, choice: ArrayLike) -> dict[str, float]:
    """Return sensitivity and bias under equal-variance signal detection theory.

    Half a trial is added to each of the four counts, so that a perfect score stays
    finite.

    Parameters
    ----------
    category, choice : array-like, shape (n_trials,)
        1 for the positive category and 0 for the other. Trials with NaN are skipped.

    Returns
    -------
    measures : dict
        ``d_prime``, and ``criterion``, which is positive for a bias against the
        positive category.

    Examples
    --------
    >>> measures = signal_detection([1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0, 0, 0])
    >>> round(measures["d_prime"], 2), round(measures["criterion"], 2)
    (1.81, -0.38)
    """
    shown, chosen = _stack_complete_trials(category, choice)
    if not np.isin([shown, chosen], (0, 1)).all():
        raise InputError("category and choice must be coded as 1, 0 or NaN.")
    n = np.bincount(shown.astype(int), minlength=2)
    if not n.all():
        raise UnsupportedError(f"d′ needs responses to both categories; got {n}.")
    false_alarm, hit = ndtri((np.bincount(shown.astype(int), chosen) + 0.5) / (n + 1))
    return dict(
        d_prime=float(hit - false_alarm), criterion=float(-(hit + false_alarm) / 2)
    )


def staircase_threshold(level: ArrayLike) -> float:
    """Return the level to which a staircase converged.

    That is the geometric mean over the second half of its trials, which is valid for
    any rule. Interleaved staircases with one target accuracy may be pooled.

    Parameters
    ----------
    level : array-like, shape (n_trials,)
        The unsigned levels in presented order. Zero and NaN are skipped.

    Returns
    -------
    threshold : float
        In the levels' units.

    Examples
    --------
    >>> round(staircase_threshold([32, 16, 8, 2]), 6)
    4.0
    """
    (levels,) = _stack_complete_trials(level)
    if not levels.any() or levels.min() < 0:
        raise UnsupportedError("level must be unsigned, and not all 0.")
    levels = levels[levels > 0]
    return float(np.exp(np.log(levels[len(levels) // 2 :]).mean()))


def is_staircase(level: ArrayLike, correct: ArrayLike, tracks: ArrayLike) -> bool:
    """Return whether levels increase after errors and decrease after correct trials.

    Parameters
    ----------
    level : array-like, shape (n_trials,)
        The unsigned levels in presented order.
    correct : array-like, shape (n_trials,)
        1 for a correct response, 0 for an error, NaN for a miss.
    tracks : array-like of int, shape (n_trials,)
        The index of each trial's candidate staircase.

    Returns
    -------
    adaptive : bool
        Whether over 85% of the increases and of the decreases follow that rule, with
        at least five of each.
    """
    level, correct, tracks = (np.asarray(v, float) for v in (level, correct, tracks))
    order = np.argsort(tracks, kind="stable")
    change = np.where(np.diff(tracks[order]) == 0, np.diff(level[order]), np.nan)
    change, was_correct = _stack_complete_trials(change, correct[order][:-1])
    is_consistent = (change < 0) == (was_correct == 1)
    directions = is_consistent[change > 0], is_consistent[change < 0]
    # Shuffled levels mostly increase after correct trials, which are the majority.
    return all(len(steps) >= 5 and steps.mean() > 0.85 for steps in directions)


def compute_trend_z(x: np.ndarray, n_positive: np.ndarray, n: np.ndarray) -> float:
    """Return the Cochran–Armitage trend z-score of positive choices over ``x``."""
    proportion, centred = n_positive.sum() / n.sum(), x - x @ n / n.sum()
    se = np.sqrt(proportion * (1 - proportion) * n @ centred**2)
    return float((n_positive - proportion * n) @ centred / se) if se else 0.0


def _stack_complete_trials(*columns: ArrayLike) -> np.ndarray:
    """Return the columns as rows of floats, dropping trials with any NaN."""
    try:
        values = np.array(columns, dtype=float).reshape(len(columns), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"Each input needs one number per trial: {error}") from None
    return values[:, ~np.isnan(values).any(axis=0)]
