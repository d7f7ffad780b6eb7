"""Filtering, against the Butterworth filter's gain applied to a spectrum."""

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mne_perclearn import InputError
from mne_perclearn.preprocessing import Cleaning, clean_session


def filter_by_fft(data, sfreq, highpass, lowpass):
    """Apply the squared gain of a second-order design to the mirrored signal."""
    periodic = np.hstack([data, data[:, -2:0:-1]])
    frequency = np.fft.rfftfreq(periodic.shape[1], 1 / sfreq)
    frequency[0] = 1e-12
    f, low, high = (np.tan(np.pi * x / sfreq) for x in (frequency, highpass, lowpass))
    if highpass and lowpass:
        ratio = (f**2 - low * high) / (f * (high - low))
    else:
        ratio = low / f if highpass else f / high
    return np.fft.irfft(np.fft.rfft(periodic) / (1 + ratio**4))[:, : data.shape[1]]


def extract_epochs(data, onsets, sfreq):
    return np.array([data[:, round(t * sfreq) :][:, : int(sfreq) + 1] for t in onsets])


def filter_session(raw, trials, **settings):
    cleaning = Cleaning(0, 1, reference="recorded", reject=0, **settings)
    return clean_session([(raw, trials)], cleaning)


@pytest.mark.parametrize(
    ("sfreq", "settings", "band"),
    [
        (500.0, {}, (0.1, 100)),
        (500.0, {"highpass": 0.5}, (0.5, 100)),
        (160.0, {}, (0.1, 0)),
        (200.0, {}, (0.1, 0)),
        (250.0, {"highpass": 0, "lowpass": 30}, (0, 30)),
    ],
)
def test_filter_matches_zero_phase_butterworth_including_edges(
    make_raw, make_trials, sfreq, settings, band
):
    data = make_raw(sfreq=sfreq).get_data()[:3] + 0.02  # an amplifier's offset
    raw, onsets = make_raw(data, sfreq=sfreq), [0, 1.5, 30, 58.9]
    epochs = filter_session(raw, make_trials(onsets), **settings).epochs["stimulus"]
    expected = extract_epochs(filter_by_fft(data, sfreq, *band), onsets, sfreq)
    np.testing.assert_allclose(epochs.get_data(), expected, rtol=0, atol=1e-8)
    assert epochs.info["highpass"] == band[0]
    assert epochs.info["lowpass"] == (band[1] or sfreq / 2)
    np.testing.assert_array_equal(raw.get_data(), data)


@pytest.mark.parametrize(
    ("name", "duration"),
    [
        ("EDGE boundary", 0),
        ("BAD boundary", 0),
        ("New Segment/", 0.01),
        ("boundary", 9),
    ],
)
def test_filter_and_epochs_do_not_cross_pauses(make_raw, make_trials, name, duration):
    data = make_raw().get_data()[:3]
    data[:, 3000:] += 0.05
    raw = make_raw(data).set_annotations(mne.Annotations(30, duration, name))
    session = filter_session(raw, make_trials([10, 28.99, 29.5, 30, 32]))
    assert session.dropped.to_numpy().tolist() == [
        ["1", 3, "stimulus", "crosses a pause"]
    ]
    filtered_segments = np.hstack(
        [filter_by_fft(x, 100, 0.1, 0) for x in np.hsplit(data, 2)]
    )
    np.testing.assert_allclose(
        session.epochs["stimulus"].get_data(),
        extract_epochs(filtered_segments, [10, 28.99, 30, 32], 100),
        rtol=0,
        atol=1e-8,
    )


def test_annotated_nan_gap_drops_only_overlapping_trials(make_raw, make_trials):
    data = make_raw().get_data()[:3]
    data[:, 3000:3200] = np.nan
    raw = make_raw(data).set_annotations(mne.Annotations(30, 2, "BAD_NAN"))
    session = filter_session(raw, make_trials([10, 29.5, 32]))
    assert session.dropped["reason"].tolist() == ["touches BAD_NAN"]
    after = filter_by_fft(data[:, 3200:], 100, 0.1, 0)[:, :101]
    np.testing.assert_allclose(
        session.epochs["stimulus"].get_data()[1], after, rtol=0, atol=1e-8
    )


@given(
    sfreq=st.sampled_from([100.0, 128.0, 256.0, 499.7, 1000.0]),
    first_samp=st.integers(0, 10**6),
    sample=st.integers(250, 900),
    has_meas_date=st.booleans(),
)
def test_impulse_at_marker_is_at_time_zero(sfreq, first_samp, sample, has_meas_date):
    data = np.random.default_rng(0).normal(0, 1e-7, (2, 3000))
    data[:, [sample, sample + 700, sample + 1400]] = 1e-4
    raw = mne.io.RawArray(data, mne.create_info(2, sfreq, "eeg"), first_samp)
    raw.set_meas_date(1e9 if has_meas_date else None)
    # Annotations count from the uncropped start, and onsets from the first sample.
    raw.annotations.append(raw.first_time + (sample + 1400) / sfreq, 0, "BAD_move")
    onsets = np.round((sample + np.array([0, 1400])) / sfreq, 4)
    trials = pd.DataFrame({"onset": onsets, "response_time": 700 / sfreq})
    session = clean_session(
        [(raw, trials)],
        Cleaning(-0.125, 0.2, reference="recorded", reject=0),
        locks=["stimulus", "response"],
    )
    assert "touches BAD_move" in session.dropped["reason"].tolist()
    for epochs in session.epochs.values():
        assert epochs.times[epochs.get_data()[0, 0].argmax()] == 0
        assert epochs.tmin <= -0.125 and epochs.tmax >= 0.2


def test_highpass_above_nyquist_raises(make_raw, make_trials):
    with pytest.raises(InputError, match="less than the Nyquist"):
        filter_session(make_raw(), make_trials(), highpass=60)
