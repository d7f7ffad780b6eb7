"""Held-out discrimination in every window, with its permutation test."""

from functools import partial
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError
from ._checks import check_class_counts, encode_sets, prepare_windows
from ._design import Array, DesignMatrix
from ._folds import compute_held_out_az, compute_null_az, fit_held_out, make_folds
from ._null import compute_leave_one_out_null, compute_p_values, compute_threshold
from ._parallel import map_parallel
from ._results import Discrimination, Generalization
from ._shuffles import Shuffle, make_permutations

MAX_PERMUTATIONS = 100_000
MAX_NULL_CELLS = 100_000_000  # permutations × trials, and permutations × windows


def _check_test_parameters(n_permutations: Any, alpha: float, size: int) -> None:
    is_integer = isinstance(n_permutations, Integral)
    if not (is_integer and 0 <= n_permutations <= MAX_PERMUTATIONS):
        raise InputError(
            "n_permutations must be an integer from 0 to the limit of "
            f"{MAX_PERMUTATIONS:,}, not {n_permutations!r}."
        )
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, not {alpha!r}.")
    if int(n_permutations) * size > MAX_NULL_CELLS:
        raise InputError(
            f"n_permutations ({n_permutations:,}) × {size:,} trials or windows exceeds "
            f"the limit of {MAX_NULL_CELLS:,} values. Reduce n_permutations."
        )


@overload
def cross_val_discriminate(
    *args: Any, return_generalization: Literal[False] = False, **kwargs: Any
) -> Discrimination: ...
@overload
def cross_val_discriminate(
    *args: Any, return_generalization: Literal[True], **kwargs: Any
) -> tuple[Discrimination, Generalization]: ...
def cross_val_discriminate(  # type: ignore[misc]
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    n_permutations: int = 1000,
    alpha: float = 0.01,
    random_state: Any = None,
    shuffle: Shuffle = "streaks",
    n_jobs: int | None = None,
    return_generalization: bool = False,
) -> Discrimination | tuple[Discrimination, Generalization]:
    """Discriminate held-out trials in every window, and test the result by shuffling.

    Parameters
    ----------
    estimator : SlidingLogisticDiscriminator | sklearn.pipeline.Pipeline
        The settings; it is left unfitted. A pipeline must end with the discriminator.
        Its other steps are fitted once, on all trials and without labels.
    X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
        The trials, in the order of presentation.
    y : array-like, shape (n_epochs,)
        Labels of two classes, at least five of each. The last in sorted order scores
        positive.
    cv : int | splitter | iterable | None
        Leave-one-out by default, or as in scikit-learn. A trial in several test sets
        gets its mean amplitude, and a trial in none gets NaN.
    groups : array-like, shape (n_epochs,) | None
        Each trial's run. Labels are shuffled within runs, and ``cv`` receives them.
    n_permutations : int
        The number of shuffles; 0 skips the test.
    alpha : float
        The level of the thresholds.
    random_state : int | numpy.random.Generator | None
        The seed of the shuffles.
    shuffle : "streaks" | "free"
        ``"streaks"`` keeps the number of switches between labels, so that the test
        is valid when the classes are blocked and the signal drifts.
    n_jobs : int | None
        The number of threads that share the windows. The result does not depend on it.
    return_generalization : bool
        Whether to also test the same held-out fits in every other window.

    Returns
    -------
    discrimination : Discrimination
        The Az curve, the held-out amplitudes and the test.
    generalization : Generalization
        Only if ``return_generalization``: the result of :func:`cross_val_generalize`.

    Examples
    --------
    >>> from mne_perclearn import SlidingLogisticDiscriminator
    >>> rng = np.random.default_rng(0)
    >>> times, y = np.arange(50) / 100, rng.integers(2, size=80)
    >>> X = rng.normal(size=(80, 8, 50))
    >>> X[y == 1, 0, 28:33] += 1
    >>> model = SlidingLogisticDiscriminator(times=times)
    >>> result = cross_val_discriminate(model, X, y, random_state=0)
    >>> result.amplitudes.shape, result.null.shape
    ((80, 44), (1000, 44))
    >>> 0.3 in result.times[result.p_values_corrected <= 0.01]
    True
    """
    windows = prepare_windows(estimator, X)
    classes, positive = windows.encode_labels(y)
    check_class_counts(positive)
    _check_test_parameters(n_permutations, alpha, max(windows.means.shape[:2]))
    runs, _ = encode_sets(groups, len(positive), "groups")
    rng = np.random.default_rng(random_state)
    indices = make_permutations(positive, runs, n_permutations, shuffle, alpha, rng)
    labels = np.vstack([positive, positive[indices]])
    folds, designs = make_folds(cv, labels, groups), windows.make_designs()
    if return_generalization:
        # Centre each test window: a leave-one-out filter is biased against the class of
        # its held-out trial, so an offset between windows would leak that label.
        test_means = windows.means.transpose(1, 0, 2).copy()
        test_means -= windows.means.mean(axis=1)

    def evaluate_window(design: DesignMatrix) -> tuple[Array, Array | None]:
        coefs, az_row = fit_held_out(design, positive, folds), None
        if return_generalization:
            projected = test_means @ design.compute_filters(coefs)[:, :, None]
            az_row = compute_held_out_az(projected[:, :, 0].T, positive)
        return design.project_held_out(coefs), az_row

    evaluations = map_parallel(evaluate_window, designs, n_jobs)
    amplitudes, az_matrix = map(np.array, zip(*evaluations, strict=True))
    az = compute_held_out_az(amplitudes, positive)
    if not n_permutations:
        null = np.empty((0, len(az)))
    elif folds is None:
        null = compute_leave_one_out_null(designs, labels, az, alpha, n_jobs)
    else:
        null_az = partial(compute_null_az, labels=labels, folds=folds)
        null = np.transpose(map_parallel(null_az, designs, n_jobs))
    maxima = null.max(axis=1)
    result = Discrimination(
        times=windows.times,
        az=az,
        amplitudes=amplitudes.T,
        threshold=compute_threshold(null, alpha),
        p_values=compute_p_values(null, az),
        threshold_corrected=float(compute_threshold(maxima, alpha)),
        p_values_corrected=compute_p_values(maxima[:, None], az),
        null=null,
        permutations=indices,
        alpha=alpha,
        y=positive.astype(int),
        classes=classes,
    )
    if return_generalization:
        return result, Generalization(windows.times, az_matrix)
    return result


def cross_val_generalize(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Generalization:
    """Train in each window and test in every other, on held-out trials.

    A square in the matrix indicates a stable pattern, and a narrow diagonal a changing
    pattern. The diagonal is the curve of :func:`cross_val_discriminate`.

    Parameters
    ----------
    estimator, X, y, cv, groups, n_jobs
        As for :func:`cross_val_discriminate`.

    Returns
    -------
    Generalization
        Az for each pair of windows.
    """
    options: Any = dict(n_permutations=0, return_generalization=True, n_jobs=n_jobs)
    return cross_val_discriminate(estimator, X, y, cv=cv, groups=groups, **options)[1]
