"""The residual of each simulated eye artefact after cleaning.

Amplitude is the largest value at any channel. The root mean square over channels is
a stricter measure; validation/preprocessing_choices.py gives both.
"""

import mne
import numpy as np
import pytest
from scipy.linalg import orth

from mne_perclearn import EOGCalibrationRegressor, InputError, simulation
from mne_perclearn.preprocessing import Cleaning, clean_session

KINDS = ["blink", "horizontal", "vertical"]


def compute_residuals(make_trials, fields, bads=(), eye_calibration=None, **settings):
    """Add each field to a separate trial, and return the fraction that remains."""
    noise = np.random.default_rng(0).normal(0, 1e-5, (len(fields), 1000))
    added = np.zeros_like(noise)
    onsets = 2 * np.arange(1, fields.shape[1] + 1)
    added[:, onsets * 100] = fields * 1e-5
    cleaning = Cleaning(0, 0.5, highpass=0, reject=0, **settings)
    epochs = []
    for data in (noise, noise + added):
        info = mne.create_info(list(fields.index), 100.0, "eeg")
        raw = mne.io.RawArray(data, info.set_montage("easycap-M1"))
        raw.info["bads"] = list(bads)
        runs = [(raw, make_trials(onsets))]
        session = clean_session(runs, cleaning, calibration=eye_calibration)
        epochs.append(session.epochs["stimulus"].get_data()[:, :, 0])
    residuals = np.abs(epochs[1] - epochs[0]).max(axis=1)
    return residuals / np.abs((fields - fields.mean()).to_numpy() * 1e-5).max(axis=0)


@pytest.mark.parametrize("method", ["difference", "pca"])
@pytest.mark.parametrize(
    ("subject", "n_channels", "task_bads", "calibration_bads"),
    [
        ("01", 32, [], []),
        ("02", 32, ["Fp1"], []),
        ("03", 32, [], ["Fp2"]),
        ("04", 64, ["Fz"], ["F7"]),
    ],
)
def test_artefact_residual_is_below_5_percent(
    make_trials, method, subject, n_channels, task_bads, calibration_bads
):
    eye_calibration = simulation.simulate_calibration(
        subject, n_channels=n_channels, sfreq=100.0
    )
    eye_calibration.info["bads"] = calibration_bads
    fields = simulation.simulate_topographies(subject, n_channels=n_channels)
    fields = fields[[*KINDS, "late"]] + 0.3  # in some other reference
    residuals = compute_residuals(
        make_trials, fields, task_bads, eye_calibration, eye_method=method
    )
    assert residuals[:3].max() < 0.05
    assert residuals[3] > 0.6


@pytest.mark.parametrize("reference", ["recorded", "Cz", ["T7", "T8"]])
def test_artefacts_are_removed_for_other_references(reference):
    trials = simulation.simulate_trials(1, 1, 20)
    eye_calibration = simulation.simulate_calibration(sfreq=100.0)
    cleaning = Cleaning(-0.1, 2.5, reference=reference, reject=0)

    def measure_artefacts(eye_calibration):
        with_eyes, without_eyes = (
            clean_session(
                [(simulation.simulate_raw(trials, sfreq=100.0, eyes=eyes), trials)],
                cleaning,
                calibration=eye_calibration,
            ).epochs["stimulus"]
            for eyes in (True, False)
        )
        return np.abs(with_eyes.get_data() - without_eyes.get_data()).max()

    assert measure_artefacts(eye_calibration) < 0.05 * measure_artefacts(None)


def test_cleaning_equals_joint_projection(make_raw, make_trials, eye_calibration):
    raw = make_raw()
    cleaning = Cleaning(0, 0.5, highpass=0)
    session = clean_session(
        [(raw, make_trials())], cleaning, calibration=eye_calibration
    )
    basis = orth(np.column_stack([*session.eyes.patterns_, np.ones(16)]))
    x = raw.get_data()[:, 200:251]
    np.testing.assert_allclose(
        session.epochs["stimulus"].get_data()[0], x - basis @ basis.T @ x, atol=1e-14
    )


def _copy_with_reference(raw, reference):
    raw = raw.copy()
    if reference == "direct":
        raw.set_eeg_reference("average")
    elif reference == "projector":
        raw.set_eeg_reference("average", projection=True)
    elif reference == "unflagged":
        raw.apply_function(lambda x: x - x.mean(axis=0), channel_wise=False)
    elif reference == "Cz":
        raw.set_eeg_reference(["Cz"])
    return raw


@pytest.mark.parametrize(
    "task_reference", ["recorded", "direct", "projector", "unflagged", "Cz"]
)
@pytest.mark.parametrize(
    "calibration_reference", ["recorded", "direct", "projector", "unflagged"]
)
def test_artefacts_are_removed_for_any_reference_combination(
    task_reference, calibration_reference
):
    trials = simulation.simulate_trials(1, 1, 10)
    with_eyes, without_eyes = (
        simulation.simulate_raw(trials, sfreq=50.0, eyes=eyes) for eyes in (True, False)
    )
    artefacts = mne.io.RawArray(
        with_eyes.get_data() - without_eyes.get_data(), without_eyes.info
    )
    artefacts.info["bads"] = ["F3"]
    eye_calibration = _copy_with_reference(
        simulation.simulate_calibration(sfreq=50.0), calibration_reference
    )
    clean = (
        EOGCalibrationRegressor()
        .fit(eye_calibration)
        .apply(_copy_with_reference(artefacts, task_reference))
    )
    before = _copy_with_reference(artefacts, "direct").drop_channels("F3").get_data()
    after = clean.drop_channels("F3").get_data()
    assert np.abs(after).max() < 0.05 * np.abs(before).max()


def test_task_blinks_substitute_for_calibration():
    trials = simulation.simulate_trials(1, 1, 60)
    raw = simulation.simulate_raw(trials, sfreq=100.0)
    raw[5, 3000:3020] = 3e-3  # a movement
    session = clean_session([(raw, trials)], Cleaning(0, 1, blinks_from_task=True))
    assert session.eyes.kinds_ == ["blink"]
    expected = simulation.simulate_topographies()["blink"]
    assert np.corrcoef(session.eyes.patterns_[0], expected)[0, 1] > np.sqrt(1 - 0.05**2)


def test_blinks_from_task_without_blinks_or_frontal_channels(make_raw, make_trials):
    cleaning = Cleaning(0, 1, blinks_from_task=True)
    with pytest.warns(RuntimeWarning, match="none was removed"):
        assert clean_session([(make_raw(), make_trials())], cleaning).eyes is None
    with pytest.raises(InputError, match="near the eyes"):
        clean_session([(make_raw().pick(range(2, 16)), make_trials())], cleaning)


def test_real_blinks_are_detected_and_removed(real_data, make_trials):
    paths = sorted((real_data / "motor64").rglob("*.edf"))[:2]
    raws = [mne.io.read_raw(path, preload=True, verbose="error") for path in paths]
    runs = [(raw, make_trials(range(2, 120), str(i))) for i, raw in enumerate(raws)]
    uncorrected, corrected = (
        clean_session(runs, Cleaning(0, 1, reject=0, blinks_from_task=blinks))
        for blinks in (False, True)
    )
    peak = np.abs(corrected.eyes.patterns_[0]).argmax()
    assert raws[0].ch_names[peak].startswith("Fp")
    before, after = (
        np.quantile(np.ptp(s.epochs["stimulus"].get_data("Fpz."), axis=2), 0.9)
        for s in (uncorrected, corrected)
    )
    assert after < before / 3


def test_calibration_flags_noisy_but_not_ocular_channels(
    make_raw, make_trials, eye_calibration
):
    runs = [(make_raw(), make_trials())]
    assert clean_session(
        runs, Cleaning(0, 1), calibration=eye_calibration
    ).channels.empty
    eye_calibration["P4", :] = eye_calibration.get_data("P4") * 10
    before = eye_calibration.get_data()
    session = clean_session(runs, Cleaning(0, 1), calibration=eye_calibration)
    assert session.channels.to_numpy().tolist() == [
        ["calibration", "P4", "noisy", "interpolated"]
    ]
    np.testing.assert_array_equal(eye_calibration.get_data(), before)
