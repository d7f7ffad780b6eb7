"""Combined MEG and EEG: each channel type is scaled and cleaned separately."""

import mne
import numpy as np
import pytest

from mne_perclearn.preprocessing import Cleaning, clean_session

TYPES = ["eeg"] * 16 + ["mag"] * 20 + ["grad"] * 40 + ["eog", "stim"]
SCALE = np.array([{"mag": 1e-13, "grad": 4e-12}.get(kind, 1e-5) for kind in TYPES])
BLINK = np.random.default_rng(0).normal(size=len(TYPES)) * SCALE


def simulate_recording(seed, blinks=()):
    data = np.random.default_rng(seed).normal(size=(len(TYPES), 6000)) * SCALE[:, None]
    for onset in blinks:
        data[:, onset * 100 :][:, :30] += 20 * np.outer(BLINK, np.hanning(30))
    return mne.io.RawArray(data, mne.create_info(len(TYPES), 100.0, TYPES))


def test_channel_types_are_cleaned_separately(make_trials):
    raw = simulate_recording(1)
    raw[20, :] = raw.get_data([20]) * 10
    raw[40, :] = 0.0
    raw[25, 810] = 1e-11
    session = clean_session([(raw, make_trials())], Cleaning(0, 0.5, highpass=0))
    assert session.channels[["channel", "reason"]].to_numpy().tolist() == [
        ["20", "noisy"],
        ["40", "flat"],
    ]
    assert session.dropped["trial"].tolist() == [4]
    epochs = session.epochs["stimulus"]
    assert epochs.get_channel_types(unique=True) == ["eeg", "mag", "grad"]
    assert np.abs(epochs.get_data("eeg").sum(axis=1)).max() < 1e-18
    meg = epochs.copy().pick("meg")
    np.testing.assert_allclose(meg.get_data()[0], raw.get_data(meg.ch_names, 200, 251))


@pytest.mark.parametrize("types", [("eeg", "mag", "grad"), ("mag",)])
def test_blinks_are_removed_from_every_type(make_trials, types):
    calibration = simulate_recording(2, range(1, 59))
    calibration.set_annotations(mne.Annotations(0, 60, "blink"))
    cleaning = Cleaning(0, 0.5, channel_types=types)
    without_blinks, with_blinks = (
        clean_session(
            [(simulate_recording(1, blinks), make_trials())],
            cleaning,
            calibration=calibration,
        ).epochs["stimulus"]
        for blinks in ([], [4])
    )
    assert tuple(without_blinks.get_channel_types(unique=True)) == types
    for kind in types:
        residual = (with_blinks.get_data(kind) - without_blinks.get_data(kind))[
            1, :, 15
        ]
        artefact = 20 * BLINK[np.equal(TYPES, kind)]
        assert np.linalg.norm(residual) < 0.05 * np.linalg.norm(artefact)


def test_existing_projectors_are_applied(make_trials):
    raw = simulate_recording(1).pick("mag")
    raw.add_proj(mne.compute_proj_raw(raw, n_mag=2))
    session = clean_session([(raw, make_trials())], Cleaning(0, 0.5, highpass=0))
    epochs = session.epochs["stimulus"]
    assert epochs.info["projs"] == []
    np.testing.assert_allclose(
        epochs.get_data()[0], raw.apply_proj().get_data(None, 200, 251), atol=1e-22
    )


def test_bad_magnetometer_is_interpolated(make_trials):
    info = mne.create_info(60, 100.0, "mag")
    info["dev_head_t"] = mne.Transform("meg", "head")
    positions = mne.channels.make_standard_montage("easycap-M1").get_positions()[
        "ch_pos"
    ]
    outward = np.array(list(positions.values()))[:60]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    for channel, z in zip(info["chs"], outward, strict=True):
        x, y = np.linalg.svd(z[None]).Vh[1:]
        channel["loc"][:] = np.concatenate([0.12 * z + [0, 0, 0.04], x, y, z])
    # The radial field of a current dipole in a sphere.
    dipole, moment = np.array([0.01, 0.0, 0.04]), [0, 1e-15, 0]
    offset = 0.12 * outward - dipole
    field = (np.cross(moment, offset) * outward).sum(axis=1)
    field /= np.linalg.norm(offset, axis=1) ** 3
    raw = mne.io.RawArray(np.outer(field, np.sin(np.arange(6000))), info)
    pick = np.abs(field).argmax()
    expected = raw.get_data([pick], 200, 251)[0]
    raw[pick, :] = 0.0
    session = clean_session([(raw, make_trials())], Cleaning(0, 0.5, highpass=0))
    assert set(session.channels["action"]) == {"interpolated"}
    interpolated = session.epochs["stimulus"].get_data()[0, pick]
    assert np.linalg.norm(interpolated - expected) < 0.1 * np.linalg.norm(expected)
