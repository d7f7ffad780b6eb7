"""Reference fits with scikit-learn, and simulated trials with a known pattern."""

from types import SimpleNamespace

import mne
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut


def standardize_channels(x):
    x = x - x.mean(axis=0)
    return x / x.std()


def fit_weights(x, y, C=1.0):
    model = LogisticRegression(
        alpha=1 / C, solver="newton-cholesky", tol=1e-12, max_iter=500
    )
    return model.fit(x, y).coef_[0]


def compute_held_out(x, y, C=1.0, splits=None):
    x, total, count = standardize_channels(x), np.zeros(len(y)), np.zeros(len(y))
    for train, test in splits or LeaveOneOut().split(x):
        total[test] += x[test] @ fit_weights(x[train], y[train], C)
        count[test] += 1
    return total / np.where(count, count, np.nan)


@pytest.fixture(scope="session")
def sklearn_reference():
    return SimpleNamespace(
        standardize_channels=standardize_channels,
        fit_weights=fit_weights,
        compute_held_out=compute_held_out,
    )


@pytest.fixture(scope="session")
def make_epochs():
    """Correlated noise, with a pattern in the positive trials from 0.2 to 0.3 s."""

    def simulate_epochs(n=80, n_channels=12, size=1.0, seed=0, noise=1.0, pattern=None):
        rng, topography_rng = (
            np.random.default_rng(seed),
            np.random.default_rng(n_channels),
        )
        mixing = (
            np.eye(n_channels)
            + topography_rng.normal(size=(n_channels, n_channels)) / 4
        )
        pattern = topography_rng.normal(size=n_channels) if pattern is None else pattern
        times, y = np.arange(-10, 45) / 100, rng.permutation(n) % 2
        data = noise * mixing @ rng.normal(size=(n, n_channels, len(times)))
        data[y == 1] += size * np.outer(pattern, (times >= 0.2) & (times <= 0.3)) / 2
        data += 3 * np.outer(topography_rng.normal(size=n_channels), np.sin(20 * times))
        montage = mne.channels.make_standard_montage("biosemi64")
        info = mne.create_info(montage.ch_names[::2][:n_channels], 100.0, "eeg")
        return (
            mne.EpochsArray(1e-6 * data, info.set_montage(montage), tmin=-0.1),
            y,
            pattern,
        )

    return simulate_epochs
