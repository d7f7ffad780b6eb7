"""Generalisation across time, transfer across sessions, and trial amplitudes."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    TimeSeriesSplit,
)

import mne_perclearn as pl
from mne_perclearn.decoding import component_amplitudes, window_means

Discriminator = pl.SlidingLogisticDiscriminator


def concatenate_sessions(*parts):
    X = np.concatenate([epochs.get_data() for epochs, _, _ in parts])
    sessions = np.repeat(["mon", "tue"], [len(y) for _, y, _ in parts])
    return X, np.concatenate([y for _, y, _ in parts]), sessions, parts[0][0].times


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(3)])
def test_generalization_matches_refits(make_epochs, sklearn_reference, cv):
    epochs, y, _ = make_epochs(n=36)
    result = pl.cross_val_generalize(Discriminator(step=0.12), epochs, y, cv=cv)
    means = window_means(epochs, step=0.12).get_data()
    means -= means.mean(axis=0)
    for index, row in enumerate(result.az):
        x, projections = (
            sklearn_reference.standardize_channels(means[:, :, index]),
            np.empty((36, len(row))),
        )
        for train, test in cv.split(x):
            projections[test] = (
                sklearn_reference.fit_weights(x[train], y[train]) @ means[test]
            )
        np.testing.assert_allclose(
            row, [roc_auc_score(y, column) for column in projections.T]
        )
    table = result.to_data_frame().set_index(["train_time", "test_time"])["az"]
    assert table[0.24, 0.0] == result.az[2, 0]
    plotted = result.plot(show=False).axes[0].collections[0].get_array()
    np.testing.assert_allclose(plotted, result.az)


@pytest.mark.parametrize("cv", [None, 3, LeaveOneGroupOut(), TimeSeriesSplit(3)])
@pytest.mark.parametrize("n_permutations", [0, 30])
def test_return_generalization_matches_separate_calls(make_epochs, cv, n_permutations):
    epochs, y, _ = make_epochs(n=60)
    inputs = Discriminator(step=0.12), epochs, y
    folds = dict(cv=cv, groups=np.arange(60) // 20)
    options = dict(n_permutations=n_permutations, random_state=0, **folds)
    discrimination, generalization = pl.cross_val_discriminate(
        *inputs, return_generalization=True, n_jobs=2, **options
    )
    np.testing.assert_equal(
        vars(discrimination), vars(pl.cross_val_discriminate(*inputs, **options))
    )
    np.testing.assert_equal(
        vars(generalization), vars(pl.cross_val_generalize(*inputs, **folds))
    )
    np.testing.assert_allclose(np.diag(generalization.az), discrimination.az)


@pytest.mark.parametrize("labels", [[], ["tue"], ["tue", "mon"]])
def test_within_az_matches_leave_one_out(make_epochs, labels):
    X, y, sessions, times = concatenate_sessions(
        make_epochs(40), make_epochs(30, seed=1)
    )
    model = Discriminator(step=0.12, times=times)
    within_az = {
        label: pl.cross_val_discriminate(
            model, X[sessions == label], y[sessions == label], n_permutations=0
        ).az
        for label in labels
    }
    result = pl.cross_val_transfer(model, X, y, sessions, within_az=within_az)
    np.testing.assert_equal(
        vars(result), vars(pl.cross_val_transfer(model, X, y, sessions))
    )


def test_within_az_replaces_only_its_diagonal_entry(make_epochs):
    epochs, y, _ = make_epochs()
    inputs = Discriminator(tmin=0.24, tmax=0.25), epochs, y, np.repeat([7, 3], 40)
    expected = pl.cross_val_transfer(*inputs).az
    expected[1, 1] = [0.1, 0.2]
    result = pl.cross_val_transfer(*inputs, within_az={3: [0.1, 0.2]})
    np.testing.assert_array_equal(result.az, expected)


@pytest.mark.parametrize(
    ("within_az", "message"),
    [
        ({"3": [0.5, 0.5]}, r"has '3', but sets has \[7, 3\]"),
        ({3: [0.5]}, "must have 2 values"),
        ({3: [0.5, np.nan]}, "from 0 to 1"),
        ({3: [50, 60]}, "from 0 to 1"),
    ],
)
def test_invalid_within_az_raises(make_epochs, within_az, message):
    epochs, y, _ = make_epochs()
    model, sets = Discriminator(tmin=0.24, tmax=0.25), np.repeat([7, 3], 40)
    with pytest.raises(pl.InputError, match=message):
        pl.cross_val_transfer(model, epochs, y, sets, within_az=within_az)


def test_transfer_matches_refits(make_epochs, sklearn_reference):
    X, y, sessions, times = concatenate_sessions(
        make_epochs(n=40), make_epochs(n=30, seed=1)
    )
    model = Discriminator(window=0, tmin=0.25, tmax=0.25, times=times)
    result, x, first = (
        pl.cross_val_transfer(model, X, y, sessions),
        X[:, :, 35],
        sessions == "mon",
    )
    fit_weights = sklearn_reference.fit_weights(
        sklearn_reference.standardize_channels(x[first]), y[first]
    )
    assert result.az[0, 1, 0] == pytest.approx(
        roc_auc_score(y[~first], x[~first] @ fit_weights)
    )
    within_az = roc_auc_score(
        y[~first], sklearn_reference.compute_held_out(x[~first], y[~first])
    )
    assert result.az[1, 1, 0] == pytest.approx(within_az)
    titles = [panel.get_title() for panel in result.plot(show=False).axes]
    assert titles == ["Tested on mon", "Tested on tue"]


def test_transfer_distinguishes_pattern_change_from_gain(make_epochs):
    old, new = 2 * np.eye(12)[:2]
    losses = []
    for second_pattern in (2 * old, new):
        X, y, sessions, times = concatenate_sessions(
            make_epochs(300, pattern=old),
            make_epochs(300, seed=1, pattern=second_pattern),
        )
        model = Discriminator(tmin=0.25, tmax=0.25, times=times)
        az = pl.cross_val_transfer(model, X, y, sessions).az[:, :, 0]
        losses.append(np.diag(az) - np.diag(az[::-1]))
    assert np.abs(losses[0]).max() < 0.05
    assert losses[1].min() > 0.15


def test_nested_peak_selection_is_unbiased_on_noise(make_epochs):
    az = {True: [], False: []}
    for seed in range(14):
        epochs, y, _ = make_epochs(n=60, size=0, seed=seed)
        for nested, scores in az.items():
            result = component_amplitudes(
                Discriminator(step=0.02), epochs, y, nested=nested, random_state=seed
            )
            scores.append(roc_auc_score(y, result.amplitudes))
    assert ttest_1samp(az[False], 0.5, alternative="greater").pvalue < 1e-4
    assert ttest_1samp(az[True], 0.5, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(
    ("change", "distance", "spread"),
    [({"size": 0.64}, 1.6, 1.0), ({"noise": 0.6}, 1.0, 0.6)],
)
def test_amplitudes_distinguish_gain_from_noise_reduction(
    make_epochs, change, distance, spread
):
    baseline = {"n": 600, "size": 0.4}  # below the ceiling, where Az has no peak
    X, y, sessions, times = concatenate_sessions(
        make_epochs(**baseline), make_epochs(seed=1, **baseline | change)
    )
    model = Discriminator(step=0.05, tmin=0.1, tmax=0.4, times=times)
    result = component_amplitudes(model, X, y, sessions, random_state=0)
    assert set(result.peak_times) == {0.25}
    cells = np.array(
        [
            [result.amplitudes[(sessions == d) & (y == k)] for k in (0, 1)]
            for d in ("mon", "tue")
        ]
    )
    distances, spreads = (
        np.diff(cells.mean(axis=2))[:, 0],
        cells.std(axis=2).mean(axis=1),
    )
    assert distances[1] / distances[0] == pytest.approx(distance, rel=0.12)
    assert spreads[1] / spreads[0] == pytest.approx(spread, rel=0.12)


@pytest.mark.parametrize("nested", [True, False])
def test_unlabeled_trials_are_projected_and_small_sessions_are_nan(make_epochs, nested):
    X, y, sessions, times = concatenate_sessions(
        make_epochs(120, size=3), make_epochs(6, seed=1)
    )
    unlabeled = (np.arange(126) % 3 == 0) & (sessions == "mon")
    model = Discriminator(step=0.05, times=times)
    labels = np.where(unlabeled, np.nan, y)
    result = component_amplitudes(
        model, X, labels, sessions, nested=nested, random_state=0
    )
    assert roc_auc_score(y[unlabeled], result.amplitudes[unlabeled]) > 0.95
    np.testing.assert_array_equal(np.isnan(result.amplitudes), sessions == "tue")


@pytest.mark.parametrize("seed", range(5))
def test_nested_folds_support_minimal_strata(make_epochs, seed):
    # Five trials per class and one unlabelled trial; a session of two trials.
    epochs, _, _ = make_epochs(n=13)
    y = np.r_[np.arange(10) % 2, np.nan, 0, 1]
    sessions = np.repeat(["mon", "tue"], [11, 2])
    first, second = (
        component_amplitudes(
            Discriminator(step=0.12), epochs, y, sessions, random_state=random_state
        ).amplitudes
        for random_state in (seed, np.random.default_rng(seed))
    )
    np.testing.assert_array_equal(np.isfinite(first), sessions == "mon")
    np.testing.assert_array_equal(first, second)
