"""The contract of EOGCalibrationRegressor."""

import mne
import numpy as np
import pytest
from mne.decoding import Vectorizer
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mne_perclearn import (
    EOGCalibrationRegressor,
    InputError,
    read_eog_calibration,
    simulation,
)


@pytest.fixture
def fitted_regressor(eye_calibration):
    return EOGCalibrationRegressor().fit(eye_calibration)


@pytest.fixture
def task_epochs(make_raw):
    return mne.make_fixed_length_epochs(make_raw(seconds=20), 0.5, preload=True)


def make_blink_calibration(n_channels):
    data = np.random.default_rng(0).normal(size=(n_channels, 200))
    raw = mne.io.RawArray(data, mne.create_info(n_channels, 100.0, "eeg"))
    return raw.set_annotations(mne.Annotations(0, 2, "blink"))


# A calibration fixes the number of channels, so each check gets one that fits its data.
N_FEATURES = {
    "check_estimators_overwrite_params": 2,
    "check_estimators_fit_returns_self": 2,
    "check_readonly_memmap_input": 2,
    "check_fit_idempotent": 2,
    "check_fit_check_is_fitted": 2,
    "check_n_features_in": 2,
    "check_n_features_in_after_fitting": 4,
    "check_positive_only_tag_during_fit": 4,
    "check_estimators_dtypes": 5,
    "check_dtype_object": 10,
    "check_fit2d_1sample": 10,
}
EXPECTED_FAILURES = {
    "check_fit2d_1feature": "A channel count that differs from the calibration's "
    "raises, but the message does not match the check's pattern."
}


@parametrize_with_checks(
    [EOGCalibrationRegressor()], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_sklearn_estimator_checks(estimator, check):
    n_channels = N_FEATURES.get(check.func.__name__, 3)
    check(clone(estimator).set_params(calibration=make_blink_calibration(n_channels)))


@pytest.mark.parametrize("method", ["difference", "pca"])
def test_patterns_match_definitions(eye_calibration, method):
    data = eye_calibration.get_data()
    marked = {"blink": [data[:, 200:1700]]}
    for onset, name in zip(
        range(1700, 6500, 100), eye_calibration.annotations.description[1:], strict=True
    ):
        marked.setdefault(name, []).append(data[:, onset : onset + 100])
    samples = {name: np.hstack(parts) for name, parts in marked.items()}

    def compute_first_component(x):
        return np.linalg.svd(x - x.mean(axis=1)[:, None], full_matrices=False).U[:, 0]

    expected = [compute_first_component(samples["blink"])]
    for one, other in (("left", "right"), ("up", "down")):
        difference = samples[one].mean(axis=1) - samples[other].mean(axis=1)
        first = compute_first_component(np.hstack([samples[one], samples[other]]))
        first *= np.sign(first @ difference)
        expected.append(first if method == "pca" else difference)
    expected[0] *= np.sign(expected[0][0])  # A blink is positive at Fp1.
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    fitted_regressor = EOGCalibrationRegressor(method=method).fit(eye_calibration)
    np.testing.assert_allclose(fitted_regressor.patterns_, expected, atol=1e-10)


def test_patterns_are_invariant_to_cropping_and_marker_format(
    fitted_regressor, eye_calibration
):
    names = {name: f"calibration/{name.upper()}" for name in ("blink", "left")}
    eye_calibration.annotations.rename(names)
    eye_calibration.annotations.duration[:] = 0.01  # as BrainVision writes a marker
    refitted = EOGCalibrationRegressor().fit(eye_calibration.crop(1.0))
    np.testing.assert_allclose(
        refitted.patterns_, fitted_regressor.patterns_, atol=1e-12
    )


def test_bad_spans_and_incomplete_pairs_are_ignored(eye_calibration):
    eye_calibration.annotations.delete(
        np.flatnonzero(eye_calibration.annotations.description == "down")
    )
    eye_calibration.annotations.append(17.0, 2.0, "BAD_move")
    clean = EOGCalibrationRegressor().fit(eye_calibration)
    eye_calibration[:, 1700:1900] = np.nan
    corrupted = EOGCalibrationRegressor().fit(eye_calibration)
    assert corrupted.kinds_ == ["blink", "horizontal"]
    np.testing.assert_array_equal(corrupted.patterns_, clean.patterns_)


def test_bad_span_does_not_end_marker(fitted_regressor, eye_calibration):
    eye_calibration.annotations.append(2.1, 0.01, "BAD_tick")
    refitted = EOGCalibrationRegressor().fit(eye_calibration)
    np.testing.assert_allclose(
        refitted.patterns_, fitted_regressor.patterns_, atol=1e-3
    )


def test_projection_is_identical_for_all_input_types(
    fitted_regressor, make_raw, task_epochs
):
    a = fitted_regressor.patterns_.T
    projection = np.eye(16) - a @ np.linalg.pinv(a)
    data = task_epochs.get_data()
    tolerances = {"rtol": 0, "atol": 1e-17}
    for inst in (make_raw(), task_epochs, task_epochs.average()):
        before = inst.get_data().copy()
        clean = fitted_regressor.apply(inst)
        assert type(clean) is type(inst)
        np.testing.assert_allclose(clean.get_data(), projection @ before, **tolerances)
        np.testing.assert_array_equal(inst.get_data(), before)
    np.testing.assert_allclose(
        fitted_regressor.transform(data), projection @ data, **tolerances
    )
    np.testing.assert_allclose(
        fitted_regressor.transform(data[..., 0]),
        data[..., 0] @ projection,
        **tolerances,
    )
    np.testing.assert_array_equal(data, task_epochs.get_data())
    assert fitted_regressor.apply(task_epochs, copy=False) is task_epochs
    np.testing.assert_allclose(task_epochs.get_data(), projection @ data, **tolerances)
    np.testing.assert_allclose(
        fitted_regressor.apply(task_epochs).get_data(), projection @ data, **tolerances
    )


def test_apply_accepts_unloaded_epochs(fitted_regressor, make_raw, task_epochs):
    lazy = mne.make_fixed_length_epochs(make_raw(seconds=20), 0.5)
    np.testing.assert_array_equal(
        fitted_regressor.apply(lazy).get_data(),
        fitted_regressor.apply(task_epochs).get_data(),
    )


def test_channels_are_matched_by_name(fitted_regressor, task_epochs):
    reordered = task_epochs.copy().reorder_channels(task_epochs.ch_names[::-1])
    np.testing.assert_allclose(
        fitted_regressor.apply(reordered).get_data()[:, ::-1],
        fitted_regressor.apply(task_epochs).get_data(),
        atol=1e-17,
    )


def test_uncalibrated_channel_is_marked_bad(eye_calibration, task_epochs):
    eye_calibration.info["bads"] = ["Fp1"]
    fitted_regressor = EOGCalibrationRegressor().fit(eye_calibration)
    with pytest.warns(RuntimeWarning, match="Marking Fp1 as bad"):
        assert fitted_regressor.apply(task_epochs).info["bads"] == ["Fp1"]
    assert task_epochs.info["bads"] == []
    assert not fitted_regressor.transform(task_epochs.get_data())[:, 0].any()


def test_fit_never_uses_task_data(fitted_regressor, eye_calibration, task_epochs):
    other = simulation.simulate_calibration("02", n_channels=16, sfreq=100.0)
    for task in (task_epochs, task_epochs.get_data(), other):
        refitted = EOGCalibrationRegressor(eye_calibration)
        refitted.fit_transform(task)
        np.testing.assert_array_equal(refitted.patterns_, fitted_regressor.patterns_)
    for task in (task_epochs, task_epochs.get_data(), None):
        with pytest.raises(InputError, match="never from task data"):
            EOGCalibrationRegressor().fit(task)


def test_pipeline_removes_gaze_confound(eye_calibration, task_epochs):
    y = np.arange(len(task_epochs)) % 2
    gaze = simulation.simulate_topographies(n_channels=16)["horizontal"].to_numpy()
    data = task_epochs.get_data() + 1e-5 * y[:, None, None] * gaze[:, None]
    task_epochs = mne.EpochsArray(
        data - data.mean(axis=1, keepdims=True), task_epochs.info
    )
    classify = [Vectorizer(), StandardScaler(), RidgeClassifier()]
    cleaner = EOGCalibrationRegressor(eye_calibration)
    unpack = FunctionTransformer(mne.BaseEpochs.get_data)
    on_epochs = cross_val_score(
        make_pipeline(cleaner, unpack, *classify), task_epochs, y
    )
    on_arrays = cross_val_score(
        make_pipeline(cleaner, *classify), task_epochs.get_data(), y
    )
    np.testing.assert_array_equal(on_epochs, on_arrays)
    assert on_epochs.mean() < 0.7
    assert (
        cross_val_score(make_pipeline(*classify), task_epochs.get_data(), y).mean()
        > 0.95
    )


def test_save_and_read_round_trip(eye_calibration, task_epochs, tmp_path):
    eye_calibration.info["bads"] = task_epochs.info["bads"] = ["Cz"]
    fitted_regressor = EOGCalibrationRegressor(method="pca").fit(eye_calibration)
    path = tmp_path / "eyes_proj.fif"
    fitted_regressor.save(path)
    loaded = read_eog_calibration(path)
    assert (loaded.method, loaded.kinds_) == ("pca", fitted_regressor.kinds_)
    np.testing.assert_allclose(loaded.patterns_, fitted_regressor.patterns_, atol=1e-7)
    np.testing.assert_allclose(
        clone(loaded).fit_transform(task_epochs).get_data(),
        fitted_regressor.apply(task_epochs).get_data(),
        atol=1e-11,
    )
    assert len(mne.read_proj(path)) == 3
    with pytest.raises(FileExistsError):
        fitted_regressor.save(path)
    fitted_regressor.save(path, overwrite=True)
    mne.write_proj(path, fitted_regressor.projs_, overwrite=True)
    with pytest.raises(InputError, match="not written by"):
        read_eog_calibration(path)


@pytest.mark.parametrize("positions", [True, False])
def test_plot_has_one_panel_per_pattern(eye_calibration, positions):
    if not positions:
        eye_calibration.set_montage(None)
    figure = EOGCalibrationRegressor().fit(eye_calibration).plot(show=False)
    titles = [axes.get_title() for axes in figure.axes if axes.get_title()]
    assert titles == ["Blink", "Horizontal", "Vertical"]


def test_invalid_input_raises(fitted_regressor, eye_calibration, make_raw, task_epochs):
    with pytest.raises(NotFittedError):
        EOGCalibrationRegressor().apply(task_epochs)
    with pytest.raises(InputError, match="method must be"):
        EOGCalibrationRegressor(method="ica").fit(eye_calibration)
    with pytest.raises(InputError, match="needs annotations"):
        EOGCalibrationRegressor().fit(make_raw())
    with pytest.raises(InputError, match="would zero all"):
        fitted_regressor.apply(task_epochs.copy().pick([0, 1, 2]))
    with pytest.raises(InputError, match="share no good channel"):
        fitted_regressor.apply(make_blink_calibration(8))
    with pytest.raises(InputError, match="expecting 16 features"):
        fitted_regressor.transform(np.ones((5, 15, 3)))
    eye_calibration["Cz", 500] = np.nan
    with pytest.raises(InputError, match="NaN"):
        EOGCalibrationRegressor().fit(eye_calibration)
