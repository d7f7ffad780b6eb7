"""The ground truth of the simulated EEG can be recovered from the signals."""

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from mne_perclearn import InputError, simulation
from mne_perclearn.simulation import simulate_raw, simulate_topographies


@pytest.fixture(scope="module")
def session_trials():
    return simulation.simulate_trials(1, 1, 1500)


def test_topographies_peak_at_expected_channels():
    mean = sum(simulate_topographies(str(i), n_channels=64) for i in range(8)) / 8
    peak = mean.abs().idxmax()
    assert peak["early"] in ("P8", "PO8", "P6", "PO10") and mean["early"]["P8"] < 0
    assert peak["late"] in ("Pz", "CPz", "P1", "P2")
    assert peak["blink"].startswith("Fp")
    assert mean["horizontal"]["F7"] > 0.3 > -0.3 > mean["horizontal"]["F8"]
    assert mean["vertical"]["Fp1"] > 0 > mean["vertical"]["Oz"]


@pytest.mark.parametrize(
    ("name", "lock"),
    [("early", "stimulus"), ("late", "stimulus"), ("feedback", "feedback")],
)
def test_components_match_true_topography_latency_and_amplitude(
    session_trials, name, lock
):
    epochs = simulation.simulate_epochs(session_trials, n_channels=16, lock=lock)
    design = epochs.metadata[["true_early", "true_late", "true_feedback"]].assign(
        intercept=1
    )
    weights = np.linalg.pinv(design)[design.columns.get_loc(f"true_{name}")]
    response = np.tensordot(weights, epochs.get_data() * 1e6, 1)
    topography = simulate_topographies(n_channels=16)[name].to_numpy()
    time_course = topography @ response / (topography @ topography)
    latency = session_trials[f"true_{name}_latency"].mean()
    assert epochs.times[time_course.argmax()] == pytest.approx(latency, abs=0.025)
    # Jitter in latency flattens the mean peak to about 0.92 of the true amplitude.
    assert time_course.max() == pytest.approx(0.92, abs=0.08)
    assert np.corrcoef(response[:, time_course.argmax()], topography)[0, 1] > 0.95


def test_background_is_pink_with_alpha_peak_and_spatially_correlated(session_trials):
    # One late trial leaves minutes of background before it.
    raw = simulate_raw(session_trials.iloc[[100]], eyes=False).set_eeg_reference()
    frequency, power = signal.welch(raw.get_data(), 250.0, nperseg=1000)
    power = power.mean(axis=0)
    outside_alpha = (abs(frequency - 4) <= 2) | (abs(frequency - 17) <= 3)
    line = np.polyfit(np.log(frequency[outside_alpha]), np.log(power[outside_alpha]), 1)
    assert line[0] == pytest.approx(-1, abs=0.1)
    assert power[frequency == 10] > 2 * np.exp(np.polyval(line, np.log(10)))
    assert np.sqrt(raw.get_data().var(axis=1).mean()) == pytest.approx(6e-6, rel=0.1)
    r = pd.DataFrame(raw.get_data().T, columns=raw.ch_names).corr()
    assert r["Cz"]["FC1"] > 0.4 > r["Cz"]["PO9"]


def test_eyes_option_adds_only_blinks_and_saccades(session_trials):
    with_eyes, without_eyes = (
        simulate_raw(session_trials[:100], sfreq=100.0, eyes=eyes).set_eeg_reference()
        for eyes in (True, False)
    )
    added = (with_eyes.get_data() - without_eyes.get_data()) * 1e6
    topographies = simulate_topographies()[
        ["blink", "horizontal", "vertical"]
    ].to_numpy()
    sources = np.linalg.lstsq(topographies, added)[0]
    np.testing.assert_allclose(topographies @ sources, added, atol=1e-3)
    _, blinks = signal.find_peaks(sources[0], height=50, width=0)
    assert 5 < len(blinks["widths"]) / (without_eyes.times[-1] / 60) < 20
    assert np.median(blinks["peak_heights"]) == pytest.approx(160, rel=0.1)
    assert 0.1 < np.median(blinks["widths"]) / 100 < 0.2
    for gaze in sources[1:]:
        moving = np.abs(np.diff(gaze)) > 0.01
        assert 0.005 < moving.mean() < 0.05 and gaze.std() > 5


def test_calibration_saccades_match_markers():
    raw = simulation.simulate_calibration().set_eeg_reference()
    epochs = mne.Epochs(raw, tmin=0.3, tmax=0.9, baseline=None)
    topographies = simulate_topographies()
    for first, second, name, amplitude in [
        ("left", "right", "horizontal", 180e-6),
        ("up", "down", "vertical", 140e-6),
    ]:
        difference = (
            epochs[first].average().data - epochs[second].average().data
        ).mean(1)
        np.testing.assert_allclose(
            difference, amplitude * topographies[name], atol=5e-6
        )


def test_epochs_keep_row_order_and_are_independent_of_other_sessions():
    table = simulation.simulate_trials(2, 2, 6)
    shuffled = table.sample(frac=1, random_state=0)
    ordered, mixed, last_session = (
        simulation.simulate_epochs(rows, n_channels=8)
        for rows in (table, shuffled, table[-6:])
    )
    np.testing.assert_array_equal(mixed.get_data(), ordered.get_data()[shuffled.index])
    np.testing.assert_array_equal(last_session.get_data(), ordered.get_data()[-6:])
    pd.testing.assert_frame_equal(
        mixed.metadata.reset_index(drop=True), shuffled.reset_index(drop=True)
    )


def test_study_files_match_simulated_recording(tmp_path):
    options = {"n_channels": 8, "sfreq": 100.0}
    study = {"n_subjects": 2, "n_sessions": 1, "n_trials": 12, **options}
    truth = simulation.simulate_facecar_study(tmp_path / "one", **study)
    rows = truth[truth["subject"] == "02"]
    raw = mne.io.read_raw(tmp_path / "one/eeg/S02_day1.vhdr")
    np.testing.assert_allclose(
        raw.get_data(), simulate_raw(rows, **options).get_data(), rtol=0, atol=1.01e-7
    )
    faces = raw.annotations.onset[raw.annotations.description == "Stimulus/S 11"]
    np.testing.assert_allclose(faces, rows["onset"][rows["category"] == "face"])
    log = pd.read_csv(next(tmp_path.glob("one/logs/S02_day1_*.csv")))
    assert log["image"].tolist() == rows["category"].tolist()
    np.testing.assert_allclose(
        log["key_resp.rt"] / 1000, rows["response_time"], atol=0.0051
    )

    simulation.simulate_facecar_study(tmp_path / "two", n_jobs=2, **study)
    for path in tmp_path.glob("one/**/*.*"):
        parallel_path = tmp_path / "two" / path.relative_to(tmp_path / "one")
        assert path.read_bytes() == parallel_path.read_bytes()
    with pytest.raises(InputError, match="source_dir is not empty"):
        simulation.simulate_facecar_study(tmp_path / "one", **study)


def test_invalid_recording_parameters_raise(session_trials):
    for options in ({"n_channels": 128}, {"sfreq": 1e6}, {"sfreq": 0.0}):
        with pytest.raises(InputError):
            simulate_raw(session_trials[:3], **options)
    with pytest.raises(InputError, match="one session of one subject"):
        simulate_raw(simulation.simulate_trials(2, 1, 3))
