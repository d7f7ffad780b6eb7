"""Magnetometers, gradiometers and EEG together, from FIF files to the report."""

import mne
import numpy as np
import pytest

from mne_perclearn import convert_to_bids, run_pipeline

TYPES = ["mag"] * 10 + ["grad"] * 10 + ["eeg"] * 6 + ["stim"]
SCALES = {"mag": 1e-13, "grad": 1e-12, "eeg": 1e-5, "stim": 0}


def simulate_recording():
    """Simulate noise, with a category effect in one magnetometer at 0.3 s."""
    rng = np.random.default_rng(0)
    samples, codes = 200 + 160 * np.arange(60), 1 + rng.permutation(60) % 2
    data = rng.normal(size=(len(TYPES), samples[-1] + 300))
    data[3, samples[codes == 2, None] + np.arange(28, 33)] += 2
    data *= np.array([SCALES[kind] for kind in TYPES])[:, None]
    data[-1, samples] = codes
    names = [f"MEG {n:04}" for n in range(20)] + ["Fz", "Cz", "Pz", "Oz", "C3", "C4"]
    info = mne.create_info([*names, "STI 014"], 100.0, TYPES)
    return mne.io.RawArray(data, info, first_samp=777)


def test_effect_in_channel_type_of_smallest_scale_is_decoded(
    tmp_path, dataset_class, bids_errors
):
    (tmp_path / "source").mkdir()
    simulate_recording().save(tmp_path / "source" / "S1_raw.fif")
    study = {
        "task": "meg",
        "convert": {"recordings": "S{subject}_raw.fif", "line_freq": 50},
        "events": {"stimulus": {"car": [1], "face": [2]}},
        "analysis": {"n_permutations": 100, "step": 0.05},
    }
    convert_to_bids(tmp_path / "source", tmp_path / "bids", study)
    run_pipeline(tmp_path / "bids")
    dataset = dataset_class(tmp_path / "bids")
    curve = dataset.read_table("sub-*/meg/*desc-stimulus_decoding.tsv").set_index(
        "time"
    )
    assert curve["az"].idxmax() == pytest.approx(0.3) and curve["az"].max() > 0.9
    (path,) = dataset.root.glob("sub-*/meg/*stimulusforward_ave.fif")
    (forward,) = mne.read_evokeds(path)
    assert forward.get_channel_types() == TYPES[:-1]
    assert np.abs(forward.crop(0.3, 0.3).get_data("mag")).argmax() == 3
    assert bids_errors(dataset.bids) == bids_errors(dataset.root) == []
