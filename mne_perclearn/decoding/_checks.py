"""Input validation shared by the cross-validated analyses."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._errors import InputError, UnsupportedError
from .._inputs import as_epochs
from ._az import MIN_PER_CLASS
from ._design import Array
from ._discriminator import split_pipeline
from ._windows import Windows, read_windows

MAX_TRIALS = 20_000


def prepare_windows(estimator: Any, X: Any) -> Windows:
    """Return the window means of ``X``, after the transformers of a pipeline.

    The transformers are fitted once on all trials, without labels to prevent leakage.
    """
    transformers, model = split_pipeline(estimator)
    X = as_epochs(X)
    for step in transformers:
        try:
            X = clone(step).fit_transform(X, None)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{type(step).__name__} failed without labels: {error} A step that "
                "learns from labels must be refitted in every fold, as scikit-learn's "
                "cross_val_score does."
            ) from error
    windows = read_windows(X, model)
    if (n_trials := windows.means.shape[1]) > MAX_TRIALS:
        raise InputError(f"{n_trials:,} trials exceed the limit of {MAX_TRIALS:,}.")
    return windows


def check_class_counts(positive: Array, context: str = "") -> None:
    """Raise if a class has fewer than ``MIN_PER_CLASS`` trials."""
    counts = np.bincount(positive, minlength=2)
    if counts.min() < MIN_PER_CLASS:
        raise UnsupportedError(
            f"Too few trials{context}: the classes have {counts[0]} and {counts[1]}, "
            f"and cross-validation needs at least {MIN_PER_CLASS} of each."
        )


def encode_sets(labels: Any, n_trials: int, name: str) -> tuple[Array, Array]:
    """Return each trial's set index, and the set labels in order of appearance."""
    values = np.zeros(n_trials, int) if labels is None else np.asarray(labels)
    if values.shape != (n_trials,) or pd.isna(values).any():
        raise InputError(f"{name} needs a label for each of the {n_trials} epochs.")
    return pd.factorize(values)
