"""The permutations, their thresholds and their p-values."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import binomtest, chisquare
from sklearn.model_selection import LeaveOneGroupOut

import mne_perclearn as pl
from mne_perclearn.decoding._shuffles import make_permutations


def discriminate_samples(X, y, C=1.0, **options):
    """Treat each sample as a window."""
    times = np.arange(X.shape[2]) / 100
    model = pl.SlidingLogisticDiscriminator(window=0, C=C, times=times)
    return pl.cross_val_discriminate(model, X, y, **{"random_state": 0, **options})


def count_switches(y):
    return np.count_nonzero(np.diff(y), axis=-1)


@pytest.mark.parametrize(
    ("n", "p", "positive_fraction", "C"),
    [
        (120, 24, 0.5, 1.0),
        (50, 70, 0.5, 1.0),
        (80, 12, 0.15, 1.0),
        (30, 8, 0.5, 1000.0),
    ],
)
def test_thresholds_match_exact_refits(n, p, positive_fraction, C):
    rng = np.random.default_rng(0)
    y = (rng.permutation(n) < positive_fraction * n).astype(int)
    X = rng.normal(size=(n, p, 4))
    X[y == 1, :3] += np.linspace(0, 1.2, 4)
    result = discriminate_samples(X, y, C, n_permutations=199, alpha=0.05)
    # The observed curve equals scikit-learn's refits (test_exact).
    exact = np.array(
        [
            discriminate_samples(X, y[order], C, n_permutations=0).az
            for order in result.permutations
        ]
    )
    for null, threshold, p_values in (
        (exact, result.threshold, result.p_values),
        (
            exact.max(1, keepdims=True),
            result.threshold_corrected,
            result.p_values_corrected,
        ),
    ):
        np.testing.assert_allclose(
            threshold, np.sort(null, axis=0)[-10].squeeze(), atol=1e-3
        )
        expected = ((null >= result.az).sum(axis=0) + 1) / 200
        np.testing.assert_array_equal(p_values <= 0.05, expected <= 0.05)
        np.testing.assert_array_equal(p_values <= 0.05, result.az > threshold)
        np.testing.assert_array_equal(
            p_values[expected <= 0.05], expected[expected <= 0.05]
        )
    np.testing.assert_allclose(result.chance, exact.mean(axis=0), atol=0.02)


def simulate_drift(rng, n=60, p=4, n_windows=1):
    return rng.normal(size=(n, p, n_windows)).cumsum(axis=0) / 2 + rng.normal(
        size=(n, p, n_windows)
    )


def test_p_values_are_calibrated_on_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 6, 400)), rng.permutation(50) % 2
    p = discriminate_samples(X, y, n_permutations=199, alpha=0.05).p_values
    for level in (0.05, 0.2, 0.5):
        assert binomtest(int((p <= level).sum()), len(p), level).pvalue > 0.01


def test_streak_permutations_control_false_positives_under_drift():
    X, y = (
        simulate_drift(np.random.default_rng(0), n_windows=200),
        np.arange(60) // 10 % 2,
    )
    rate = {
        shuffle: np.mean(
            discriminate_samples(X, y, n_permutations=99, shuffle=shuffle).p_values
            <= 0.05
        )
        for shuffle in ("streaks", "free")
    }
    assert rate["free"] > 0.3
    assert (
        binomtest(round(200 * rate["streaks"]), 200, 0.05, alternative="greater").pvalue
        > 0.01
    )


@given(
    labels=st.lists(st.booleans(), min_size=30, max_size=60), n_runs=st.integers(1, 3)
)
def test_permutations_preserve_counts_and_switches_per_run(labels, n_runs):
    y, runs = np.array(labels), np.arange(len(labels)) * n_runs // len(labels)
    try:
        orders = make_permutations(
            y, runs, 20, shuffle="streaks", alpha=0.5, rng=np.random.default_rng(0)
        )
    except pl.UnsupportedError:
        assume(False)
    assert (np.sort(orders) == np.arange(len(y))).all()
    assert (runs[orders] == runs).all()
    for run in range(n_runs):
        shuffled, original = y[orders][:, runs == run], y[runs == run]
        assert (count_switches(shuffled) == count_switches(original)).all()
        assert (shuffled[:, 0] == original[0]).all()


def test_streak_permutations_are_uniform():
    y = np.array([1, 1, 0, 1, 1, 0, 0, 0, 1], bool)
    orders = make_permutations(
        y, np.zeros(9), 9000, shuffle="streaks", alpha=0.5, rng=np.random.default_rng(0)
    )
    counts = Counter(map(bytes, y[orders]))
    assert len(counts) == 6 * 3
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_chance_reflects_class_imbalance_between_runs():
    rng = np.random.default_rng(0)
    y = np.r_[rng.permutation(50) < 10, rng.permutation(50) < 40].astype(int)
    runs = np.arange(100) // 50
    X = rng.normal(size=(100, 5, 1)) + 3 * runs[:, None, None]
    result = discriminate_samples(X, y, groups=runs, n_permutations=200)
    assert result.chance[0] > 0.65
    assert result.az[0] > 0.65
    assert result.p_values[0] > 0.05


@pytest.mark.parametrize("cv", [None, LeaveOneGroupOut()])
def test_null_depends_on_random_state_but_not_n_jobs(cv):
    rng = np.random.default_rng(0)
    X, y, runs = (
        rng.normal(size=(40, 5, 6)),
        rng.permutation(40) % 2,
        np.arange(40) // 10,
    )
    options = dict(cv=cv, groups=runs, n_permutations=100)
    serial, parallel = (
        discriminate_samples(X, y, n_jobs=n_jobs, **options) for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(serial.null, parallel.null)
    assert not np.array_equal(
        serial.null, discriminate_samples(X, y, random_state=1, **options).null
    )


def test_thresholds_with_zero_or_too_few_permutations():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3, 2)), rng.permutation(30) % 2
    skipped = discriminate_samples(X, y, n_permutations=0)
    assert skipped.null.shape == (0, 2)
    assert skipped.to_data_frame().drop(columns=["time", "az"]).isna().all(axis=None)
    for n in (1, 50):
        assert np.isinf(discriminate_samples(X, y, n_permutations=n).threshold).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.arange(40) // 20, {}, 'sorted by class.*shuffle="free"'),
        (np.arange(40) // 20, {"groups": np.arange(40) // 10}, "one class only"),
        (np.arange(40) % 10 == 0, {}, "Too few trials.*36 and 4"),
        (np.arange(40) % 3, {}, "Only binary"),
        (np.arange(30) % 2, {}, "40 epochs, but y has 30"),
        (np.arange(40) % 3 == 0, {"groups": [1, 2]}, "groups needs a label for each"),
        (np.arange(40) % 3 == 0, {"n_permutations": 10**9}, "limit of 100,000"),
        (np.arange(40) % 3 == 0, {"alpha": 5}, "alpha"),
        (np.arange(40) % 3 == 0, {"shuffle": "blocks"}, "streaks"),
        (np.arange(40) % 3 == 0, {"C": 0}, "C must"),
    ],
)
def test_invalid_arguments_raise(y, options, message):
    with pytest.raises(pl.InputError, match=message):
        discriminate_samples(
            np.random.default_rng(0).normal(size=(40, 3, 1)), y, **options
        )
