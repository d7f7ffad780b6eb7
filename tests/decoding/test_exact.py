"""Held-out amplitudes against refits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    RepeatedStratifiedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

import mne_perclearn as pl
from mne_perclearn.decoding._az import compute_az

Discriminator = pl.SlidingLogisticDiscriminator


def simulate_trials(n, p, positive_fraction=0.5, size=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.permutation(n) < round(positive_fraction * n)).astype(int)
    x = rng.normal(size=(n, p)) * rng.uniform(0.3, 2, p)
    return x + size * np.outer(y, rng.normal(size=p)), y


def compute_amplitudes(x, y, C=1.0, **options):
    model = Discriminator(C=C)
    return pl.cross_val_discriminate(
        model, x, y, n_permutations=0, **options
    ).amplitudes


@pytest.mark.parametrize(
    ("n", "p", "positive_fraction", "size", "C"),
    [
        (120, 32, 0.5, 0.3, 1.0),
        (40, 90, 0.5, 0.3, 1.0),
        (100, 20, 0.15, 0.5, 1.0),
        (60, 25, 0.5, 0.5, 1000.0),
        (40, 60, 0.15, 0.5, 1000.0),
        (50, 4, 0.5, 4.0, 1000.0),
        (60, 10, 0.5, 0.0, 0.01),
    ],
)
def test_leave_one_out_matches_refits(
    sklearn_reference, n, p, positive_fraction, size, C
):
    x, y = simulate_trials(n, p, positive_fraction, size)
    result = pl.cross_val_discriminate(Discriminator(C=C), x, y, n_permutations=0)
    expected = sklearn_reference.compute_held_out(x, y, C)
    np.testing.assert_allclose(result.amplitudes[:, 0], expected, atol=1e-5, rtol=0)
    assert result.az[0] == pytest.approx(roc_auc_score(y, expected))


@given(
    n=st.integers(12, 30),
    p=st.integers(1, 40),
    log_c=st.integers(-3, 3),
    outlier=st.sampled_from([1, 30]),
    seed=st.integers(0, 10_000),
)
def test_leave_one_out_matches_refits_for_any_shape(
    sklearn_reference, n, p, log_c, outlier, seed
):
    x, y = simulate_trials(n, p, seed=seed)
    x[0] *= outlier
    actual, expected = (
        compute_amplitudes(x, y, 10.0**log_c),
        sklearn_reference.compute_held_out(x, y, 10.0**log_c),
    )
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("C", [30.0, 1000.0])
def test_nearly_separable_data_match_refits(sklearn_reference, p, C):
    for seed in range(10):
        x, y = simulate_trials(24, p, size=2.5, seed=seed)
        x *= np.random.default_rng(seed).lognormal(0, 0.8, (24, 1))
        expected = sklearn_reference.compute_held_out(x, y, C)
        np.testing.assert_allclose(
            compute_amplitudes(x, y, C)[:, 0], expected, atol=1e-5, rtol=0
        )


def test_low_rank_float32_data_match_refits(sklearn_reference):
    x, y = simulate_trials(70, 16)
    null_space = np.column_stack(
        [np.ones(16), np.random.default_rng(1).normal(size=(16, 3))]
    )
    x -= x @ null_space @ np.linalg.pinv(null_space)
    x[:, 5] = 0
    x = (1e-5 * x).astype(np.float32)
    expected = sklearn_reference.compute_held_out(x.astype(float), y)
    np.testing.assert_allclose(
        compute_amplitudes(x, y)[:, 0], expected, atol=1e-5, rtol=0
    )


def test_constant_window_is_at_chance():
    y = simulate_trials(30, 1)[1]
    result = pl.cross_val_discriminate(Discriminator(), np.full((30, 4), 0.1), y)
    assert (result.az[0], result.p_values[0]) == (0.5, 1)


@pytest.mark.parametrize(
    "cv",
    [
        KFold(4),
        LeaveOneGroupOut(),
        TimeSeriesSplit(3),
        RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splitters_and_permutations_match_refits(sklearn_reference, cv):
    (x, y), runs = simulate_trials(60, 8), np.arange(60) // 20
    result = pl.cross_val_discriminate(
        Discriminator(), x, y, cv=cv, groups=runs, n_permutations=12, random_state=0
    )
    for order, az in zip(
        [np.arange(60), *result.permutations],
        [*result.az, *result.null[:, 0]],
        strict=True,
    ):
        expected = sklearn_reference.compute_held_out(
            x, y[order], splits=list(cv.split(x, y[order], runs))
        )
        tested = ~np.isnan(expected)
        assert az == pytest.approx(roc_auc_score(y[order][tested], expected[tested]))
    expected = sklearn_reference.compute_held_out(
        x, y, splits=list(cv.split(x, y, runs))
    )
    np.testing.assert_allclose(result.amplitudes[:, 0], expected, atol=1e-7)


def test_cv_accepts_integer_or_iterable():
    x, y = simulate_trials(40, 5)
    from_integer = compute_amplitudes(x, y, cv=4)
    np.testing.assert_array_equal(
        from_integer, compute_amplitudes(x, y, cv=StratifiedKFold(4).split(x, y))
    )
    with pytest.raises(
        pl.InputError, match="overlapping train and test indices in fold 0"
    ):
        compute_amplitudes(x, y, cv=[(np.arange(40), np.arange(10))])
    with pytest.raises(
        pl.UnsupportedError, match="training set of cv contains only one class"
    ):
        compute_amplitudes(x, y, cv=LeaveOneGroupOut(), groups=y)


@given(
    values=st.lists(
        st.sampled_from([-2.5, -1, -0.0, 0.0, 0.1, 7]), min_size=8, max_size=40
    ),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 100),
)
def test_tied_amplitudes_count_half(values, dtype, seed):
    y = np.random.default_rng(seed).permutation(len(values)) % 3 == 0
    assert compute_az(np.array(values, dtype), y)[0] == pytest.approx(
        roc_auc_score(y, values)
    )
