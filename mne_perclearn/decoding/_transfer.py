"""Transfer: each session's or condition's filters, tested on every other."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError, UnsupportedError
from ._az import compute_az
from ._checks import check_class_counts, encode_sets, prepare_windows
from ._folds import project_leave_one_out
from ._newton import fit_filter
from ._parallel import map_parallel
from ._results import Transfer


def cross_val_transfer(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sets: ArrayLike,
    *,
    n_jobs: int | None = None,
    within_az: Mapping[Any, ArrayLike] | None = None,
) -> Transfer:
    """Train on each session or condition, and test on every other.

    If learning only strengthens a pattern, Az between sessions is about as high as
    within them. If the pattern changes, Az decreases in both directions.

    Parameters
    ----------
    estimator : SlidingLogisticDiscriminator | sklearn.pipeline.Pipeline
        As for :func:`cross_val_discriminate`.
    X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
        The trials of all sets.
    y : array-like, shape (n_epochs,)
        Labels of two classes, at least five of each in each set.
    sets : array-like, shape (n_epochs,)
        Each trial's session or condition.
    n_jobs : int | None
        The number of threads that share the windows.
    within_az : mapping | None
        Maps labels in ``sets`` to held-out Az curves of shape (n_windows,), computed on
        the same trials and windows. Each replaces that set's leave-one-out.

    Returns
    -------
    Transfer
        Az for each pair of sets in each window.
    """
    windows = prepare_windows(estimator, X)
    _, positive = windows.encode_labels(y)
    codes, names = encode_sets(sets, len(positive), "sets")
    if len(names) < 2:
        raise UnsupportedError("Transfer needs two sessions or conditions in sets.")
    masks = [codes == code for code in range(len(names))]
    for trials, name in zip(masks, names, strict=True):
        check_class_counts(positive[trials], f" in {name}")
    curves = {key: np.asarray(az, float) for key, az in (within_az or {}).items()}
    for key, curve in curves.items():
        if key not in names.tolist():
            raise InputError(f"within_az has {key!r}, but sets has {names.tolist()}.")
        if curve.shape != windows.times.shape or not np.all(abs(curve - 0.5) <= 0.5):
            raise InputError(
                f"within_az[{key!r}] must have {len(windows.times)} values from 0 to "
                f"1, one per window; its shape is {curve.shape}."
            )

    az = np.empty((len(names), len(names), len(windows.times)))
    for index, (trials, name) in enumerate(zip(masks, names.tolist(), strict=True)):
        designs, labels = windows.make_designs(trials), positive[trials]
        filters = map_parallel(partial(fit_filter, y=labels), designs, n_jobs)
        amplitudes = np.einsum("wic,wc->wi", windows.means, filters)
        if name not in curves:
            amplitudes[:, trials] = project_leave_one_out(designs, labels, n_jobs)
        az[index] = [compute_az(amplitudes[:, test], positive[test]) for test in masks]
        az[index, index] = curves.get(name, az[index, index])
    return Transfer(windows.times, names, az)
