"""Each trial's amplitude of a component, comparable across a subject's sessions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold

from .._errors import InputError, UnsupportedError
from .._inputs import as_binary
from ._az import MIN_PER_CLASS, compute_az
from ._checks import check_class_counts, encode_sets, prepare_windows
from ._design import Array
from ._folds import project_leave_one_out
from ._newton import fit_filter

_N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class ComponentAmplitudes:
    """The result of :func:`component_amplitudes`.

    Attributes
    ----------
    amplitudes : ndarray, shape (n_epochs,)
        Each trial's held-out amplitude.
    peak_times : ndarray, shape (n_epochs,)
        The centre of the window from which it was taken.
    """

    amplitudes: Array
    peak_times: Array


def component_amplitudes(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sessions: ArrayLike | None = None,
    *,
    nested: bool = True,
    random_state: Any = None,
) -> ComponentAmplitudes:
    """Compute each trial's amplitude at a component's peak.

    Each session is split into five folds. For each fold, the training trials select
    each session's peak window and fit one filter for all sessions, on one scale. So all
    amplitudes are held out, and a gain is distinguishable from a noise reduction.

    Parameters
    ----------
    estimator : SlidingLogisticDiscriminator | sklearn.pipeline.Pipeline
        Its ``tmin`` and ``tmax`` are the component's range.
    X : mne.Epochs | array-like, shape (n_epochs, n_channels, n_times)
        All sessions of one subject.
    y : array-like, shape (n_epochs,)
        Labels of two classes. A trial labelled NaN is projected, but not fitted.
    sessions : array-like, shape (n_epochs,) | None
        Each trial's session. One with fewer than five trials of a class gets NaN.
    nested : bool
        If false, follow Diaz et al.: each session has its own filter, and its peak is
        selected on all its trials, which inflates the separation.
    random_state : int | numpy.random.Generator | None
        The seed of the folds.

    Returns
    -------
    ComponentAmplitudes
        The amplitudes, and their peak times.
    """
    windows = prepare_windows(estimator, X)
    labels, n_trials = np.asarray(y), windows.means.shape[1]
    if labels.shape != (n_trials,):
        raise InputError(f"X has {n_trials} epochs, but y has shape {labels.shape}.")
    labeled, positive = ~pd.isna(labels), np.zeros(n_trials, bool)
    positive[labeled] = as_binary(labels[labeled].tolist())[1]
    check_class_counts(positive[labeled])
    codes, names = encode_sets(sessions, n_trials, "sessions")
    session_masks = [
        trials
        for trials in (codes == code for code in range(len(names)))
        if np.bincount(positive[trials & labeled], minlength=2).min() >= MIN_PER_CLASS
    ]
    if not session_masks:
        raise UnsupportedError(
            f"Too few trials: no session has {MIN_PER_CLASS} of each class."
        )
    amplitudes, peak_times = np.full((2, n_trials), np.nan)

    if not nested:
        for trials in session_masks:
            train = trials & labeled
            designs = windows.make_designs(train)
            held_out = project_leave_one_out(designs, positive[train])
            peak = compute_az(held_out, positive[train]).argmax()
            centred = windows.means[peak, trials] - windows.means[peak, train].mean(0)
            amplitudes[trials] = centred @ fit_filter(designs[peak], positive[train])
            amplitudes[train], peak_times[trials] = held_out[peak], windows.times[peak]
        return ComponentAmplitudes(amplitudes, peak_times)

    included, rng = np.any(session_masks, axis=0), np.random.default_rng(random_state)
    # Unlabelled trials are never fitted, so they get random folds. The other strata
    # have at least MIN_PER_CLASS trials, which is one for each fold.
    folds = rng.permutation(n_trials) % _N_FOLDS
    fitted = np.flatnonzero(included & labeled)
    cv = StratifiedKFold(_N_FOLDS, shuffle=True, random_state=int(rng.integers(2**32)))
    for fold, (_, rows) in enumerate(cv.split(fitted, (2 * codes + positive)[fitted])):
        folds[fitted[rows]] = fold
    for fold in range(_N_FOLDS):
        train, test = included & labeled & (folds != fold), included & (folds == fold)
        peak_means = np.zeros(windows.means.shape[1:])
        for trials in session_masks:
            rows = trials & train
            held_out = project_leave_one_out(windows.make_designs(rows), positive[rows])
            peak = compute_az(held_out, positive[rows]).argmax()
            means = windows.means[peak]
            peak_means[trials] = means[trials] - means[rows].mean(axis=0)
            peak_times[trials & test] = windows.times[peak]
        (design,) = replace(windows, means=peak_means[None, train]).make_designs()
        amplitudes[test] = peak_means[test] @ fit_filter(design, positive[train])
    return ComponentAmplitudes(amplitudes, peak_times)
