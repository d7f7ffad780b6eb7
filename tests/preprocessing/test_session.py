"""Trial rejection and bad channel handling in clean_session."""

import mne
import numpy as np
import pytest

from mne_perclearn import InputError
from mne_perclearn.preprocessing import Cleaning, clean_session, find_bad_channels

CLEANING = Cleaning(-0.1, 0.5)
UNFILTERED = {"highpass": 0, "lowpass": 0}


def test_metadata_stays_aligned_after_drops(make_raw, make_trials):
    onsets = [0, 2, 4, 6, 8, 10, np.nan, 14, 14, 18, 20, 59.9]
    raw = make_raw()
    for trial, onset in enumerate(onsets[:6], 1):
        raw[0, round(onset * 100)] = trial * 1e-6
    raw[10, 820] = 1e-3
    trials = make_trials(onsets).sample(frac=1, random_state=0)
    cleaning = Cleaning(-0.1, 0.5, reference="recorded", **UNFILTERED)
    session = clean_session([(raw, trials)], cleaning)
    assert dict(session.dropped[["trial", "reason"]].to_numpy()) == {
        1: "reaches beyond the recording",
        5: "gross artefact",
        7: "no stimulus time",
        8: "shares its sample with another trial",
        9: "shares its sample with another trial",
        12: "reaches beyond the recording",
    }
    epochs = session.epochs["stimulus"]
    assert epochs.metadata["trial"].tolist() == [2, 3, 4, 6, 10, 11]
    np.testing.assert_allclose(epochs.get_data()[:4, 0, 10] * 1e6, [2, 3, 4, 6])


def test_trial_at_first_sample_is_kept(make_raw, make_trials):
    session = clean_session([(make_raw(), make_trials([0, 2]))], Cleaning(0, 0.5))
    assert session.epochs["stimulus"].events[:, 0].tolist() == [0, 200]


def test_locks_have_separate_events_and_drops(make_raw, make_trials):
    trials = make_trials([2, 6, 10], response_time=[0.5, np.nan, 0.7])
    session = clean_session(
        [(make_raw(), trials)], CLEANING, locks=["stimulus", "response", "feedback"]
    )
    assert list(session.epochs) == ["stimulus", "response"]
    assert session.epochs["response"].events[:, 0].tolist() == [250, 1070]
    assert session.dropped.to_numpy().tolist() == [
        ["1", 2, "response", "no response time"]
    ]


@pytest.mark.parametrize("reference", ["average", "Cz", ["T7", "T8"]])
def test_reference_and_interpolation_match_mne(make_raw, make_trials, reference):
    raw, trials = make_raw(), make_trials()
    raw.info["bads"] = ["Fz"]
    cleaning = Cleaning(-0.1, 0.5, reference=reference, **UNFILTERED)
    actual = clean_session([(raw, trials)], cleaning).epochs["stimulus"]
    raw.set_eeg_reference(reference if reference != "Cz" else ["Cz"])
    raw.interpolate_bads()
    expected = mne.Epochs(raw, actual.events, tmin=-0.1, tmax=0.5, baseline=None)
    # MNE fits the head's centre by iteration, and we in closed form.
    np.testing.assert_allclose(
        actual.get_data(), expected.get_data(), rtol=0, atol=1e-8
    )
    assert actual.info["bads"] == actual.info["projs"] == []
    assert actual.info["custom_ref_applied"]


@pytest.mark.parametrize("positions", [True, False])
def test_bad_channels_differ_by_run_and_calibration(
    make_raw, make_trials, eye_calibration, positions
):
    def clean_runs(corrupt):
        raws = [make_raw(seed=seed, positions=positions) for seed in (1, 2)]
        calibration_copy = eye_calibration.copy()
        for raw, name in zip(
            [*raws, calibration_copy], ["Fz", "Oz", "Fp1"], strict=True
        ):
            raw.info["bads"] = [name]
            if corrupt:
                raw[name, :] = np.nan
        if corrupt:
            raws[0]["Fp1", :] = raws[0].get_data("Fp1") * -2
            raws[1].reorder_channels(raws[1].ch_names[::-1])
            calibration_copy.reorder_channels(sorted(calibration_copy.ch_names))
        runs = zip(raws, [make_trials(run="1"), make_trials(run="2")], strict=True)
        return clean_session(runs, CLEANING, calibration=calibration_copy)

    baseline, corrupted = clean_runs(False), clean_runs(True)
    action = "interpolated" if positions else "left out"
    assert corrupted.channels.to_numpy().tolist() == [
        ["1", "Fz", "marked", action],
        ["2", "Oz", "marked", action],
        ["calibration", "Fp1", "marked", action],
    ]
    epochs = corrupted.epochs["stimulus"]
    assert len(epochs.ch_names) == (16 if positions else 13)
    assert epochs.metadata["run"].tolist() == ["1"] * 28 + ["2"] * 28
    # Neither a bad channel's values nor the channels' order affects the result.
    np.testing.assert_allclose(
        epochs.get_data(), baseline.epochs["stimulus"].get_data(), rtol=0, atol=1e-14
    )


def test_noisy_and_flat_channels_are_detected_per_run(make_raw, make_trials):
    runs = [(make_raw(seed=run), make_trials(run=str(run))) for run in range(1, 7)]
    for raw, _ in (runs[1], runs[4]):
        raw["P3", :] = raw.get_data("P3") * 10
    runs[0][0]["C4", :] = 0.01
    session = clean_session(runs, CLEANING)
    assert session.channels.to_numpy().tolist() == [
        ["1", "C4", "flat", "interpolated"],
        ["2", "P3", "noisy", "interpolated"],
        ["5", "P3", "noisy", "interpolated"],
    ]
    assert session.dropped.empty
    assert session.epochs["stimulus"].get_data("P3").std(axis=(1, 2)).max() < 2e-5


def test_real_blinks_are_not_flagged_as_noise(real_data):
    for path in sorted((real_data / "motor64").rglob("*.edf")):
        raw = mne.io.read_raw(path, preload=True, verbose="error")
        assert find_bad_channels(raw, raw.annotations.onset, Cleaning(-0.1, 1)) == {}
    raw[30, :] = raw.get_data([30]) * 10
    assert find_bad_channels(raw, [], Cleaning(-0.1, 1)) == {raw.ch_names[30]: "noisy"}


def test_missing_and_dropped_channels_are_excluded(make_raw, make_trials):
    runs = [
        (make_raw(), make_trials(run="1")),
        (make_raw().drop_channels("Pz"), make_trials(run="2")),
    ]
    session = clean_session(runs, CLEANING, drop_channels=["Oz"])
    assert session.channels.to_numpy().tolist() == [
        ["2", "Pz", "not recorded", "left out"],
        ["all", "Oz", "bad in another session", "left out"],
    ]
    data = session.epochs["stimulus"].get_data()
    assert data.shape[1] == 14
    assert np.abs(data.sum(axis=1)).max() < 1e-18


def test_flat_channel_is_valid_as_reference(make_raw, make_trials):
    raw = make_raw()
    raw["T7", :] = 0.0
    cleaning = Cleaning(-0.1, 0.5, reference=["T7", "T8"])
    assert clean_session([(raw, make_trials())], cleaning).channels.empty


def test_cleaning_is_invariant_to_unit(make_raw, make_trials, eye_calibration):
    raw = make_raw()
    raw["P3", :] = raw.get_data("P3") * 10
    raw[0, 810] = 1e-2
    volts, microvolts = (
        clean_session(
            [(make_raw(raw.get_data() * unit), make_trials())],
            CLEANING,
            calibration=eye_calibration,
        ).epochs["stimulus"]
        for unit in (1, 1e6)
    )
    assert len(volts) == 27
    np.testing.assert_allclose(volts.get_data() * 1e6, microvolts.get_data(), atol=1e-8)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("sample", [5, 210])
def test_nonfinite_error_names_run_and_channel(make_raw, make_trials, value, sample):
    raw = make_raw()
    raw["Pz", sample] = value
    with pytest.raises(InputError, match=r"Run 7 has NaN .* in Pz\."):
        clean_session([(raw, make_trials(run="7"))], CLEANING)


def test_invalid_sessions_raise(make_raw, make_trials):
    run, bad_cz = (make_raw(), make_trials()), make_raw()
    bad_cz.info["bads"] = ["Cz"]
    for runs, settings, message in [
        ([], {}, "no run"),
        ([run, (make_raw(sfreq=128.0), make_trials())], {}, "one rate"),
        ([run], {"reference": "M1"}, "M1, which the recording lacks"),
        ([(bad_cz, run[1])], {"reference": "Cz"}, "reference channel Cz is bad"),
        ([(make_raw(np.zeros((4, 6000))), run[1])], {}, "Every channel of run 1"),
        ([(make_raw().pick("Cz"), run[1])], {}, "only good EEG channel"),
        ([run], {"channel_types": ["mag"]}, "no mag channel"),
    ]:
        with pytest.raises(InputError, match=message):
            clean_session(runs, Cleaning(-0.1, 0.5, **settings))
    with pytest.raises(InputError, match="locks must be a subset"):
        clean_session([run], CLEANING, locks=["cue"])


@pytest.mark.parametrize(
    "settings",
    [
        {"tmax": -1},
        {"tmin": np.nan},
        {"highpass": 200},
        {"highpass": -1},
        {"lowpass": np.nan},
        {"reject": 1e-4},
        {"reference": []},
        {"channel_types": "eeg"},
        {"eye_method": "ica"},
    ],
)
def test_invalid_settings_raise(settings):
    with pytest.raises(InputError):
        Cleaning(**{"tmin": -0.1, "tmax": 1.0} | settings)
