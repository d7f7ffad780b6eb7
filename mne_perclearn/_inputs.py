"""Convert and validate the ``X`` and ``y`` arguments of estimators."""

from typing import Any

import mne
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ._errors import InputError, UnsupportedError


def as_epochs(X: Any) -> Any:
    """Concatenate a list of ``Epochs``; return any other ``X`` unchanged.

    scikit-learn's splitters index ``Epochs`` one at a time and return a list.
    """
    if not (isinstance(X, list | tuple) and X and isinstance(X[0], mne.BaseEpochs)):
        return X
    first = X[0]
    for epochs in X:
        if not (
            isinstance(epochs, mne.BaseEpochs)
            and epochs.ch_names == first.ch_names
            and epochs.info["bads"] == first.info["bads"]
            and np.array_equal(epochs.times, first.times)
        ):
            raise InputError(
                "Epochs in a list must have the same channels, bad channels and times."
            )
    # Not mne.concatenate_epochs, which applies the baseline again and is far slower.
    data = np.concatenate([epochs.get_data(verbose="error") for epochs in X])
    events = np.concatenate([epochs.events for epochs in X])
    if len(np.unique(events[:, 0])) < len(events):
        events[:, 0] = np.arange(len(events))  # MNE requires unique event samples
    metadata = [epochs.metadata for epochs in X if epochs.metadata is not None]
    return mne.EpochsArray(
        data,
        first.info,
        events,
        first.tmin,
        {name: code for epochs in X for name, code in epochs.event_id.items()},
        metadata=pd.concat(metadata) if len(metadata) == len(X) else None,
        proj=False,
        on_missing="ignore",
        verbose="error",
    ).shift_time(first.tmin, relative=False)


def as_binary(y: ArrayLike) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the two classes in sorted order, and a mask of the positive (last) one."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if n_missing := int(pd.isna(labels).sum()):
        raise InputError(f"y is missing (NaN) for {n_missing} trials; exclude them.")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError("Input y contains infinity; labels must be finite.")
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported, but y has {len(classes)} "
            "classes. Select the trials of two classes."
        )
    if len(classes) < 2:
        raise UnsupportedError(
            f"Two classes are needed, but y has {len(classes)} class: "
            f"{classes.tolist()}."
        )
    return classes, codes == 1
