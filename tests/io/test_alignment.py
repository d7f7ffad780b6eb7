"""Log rows are aligned with their markers, or the run is rejected."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mne_perclearn import InputError
from mne_perclearn.io.markers._align import align_events
from mne_perclearn.io.markers._clocks import ANY_CODE, EventSequence

NO_CLOCK = 'columns.onset = ""'


def test_alignment_handles_lost_marker_extra_marker_and_drift(lab, bids_errors):
    simulated = lab.make_trials(60)
    simulated.loc[10:15, "category"] = "face"
    extra_onset = simulated["onset"][30] + 0.2
    lab.write_session(trials=simulated, lost=[12], extra=[(extra_onset, "S 21")])
    report = lab.convert_sources()
    run = report.table.iloc[0]
    assert (run["trials"], run["matched"], run["lost_rows"]) == (60, 59, [14])
    assert run["extra_onsets"] == pytest.approx([extra_onset])
    assert run["timing_error"] < 1e-3
    assert "no onset: 14" in str(report) and f"{extra_onset:g} s" in str(report)
    simulated.loc[12, "onset"] = np.nan
    pd.testing.assert_frame_equal(
        lab.convert_and_read()[list(simulated)], simulated, check_dtype=False
    )
    assert bids_errors(lab.bids) == []


def test_response_after_lost_marker_is_not_reassigned(lab):
    simulated = lab.make_trials()
    simulated.loc[11, ["choice", "response_time"]] = np.nan
    lab.write_session(trials=simulated, lost=[12])
    trials = lab.convert_and_read('columns = { choice = "", response_time = "" }')
    assert (
        trials["choice"].fillna("").tolist() == simulated["choice"].fillna("").tolist()
    )
    assert trials.index[trials["response_time"].isna()].tolist() == [11, 12]


def test_late_response_does_not_fill_logged_miss(lab):
    simulated = lab.make_trials()
    simulated.loc[5, ["choice", "response_time"]] = np.nan
    lab.write_session(trials=simulated, extra=[(simulated["onset"][5] + 1.4, "R  1")])
    assert (
        lab.convert_and_read()
        .loc[5, ["choice", "response_time", "correct"]]
        .isna()
        .all()
    )


def test_alignment_without_clock_requires_unique_match(lab):
    simulated = lab.make_trials()
    simulated.loc[9:15, "category"] = [
        "car",
        "face",
        "face",
        "face",
        "car",
        "face",
        "car",
    ]
    lab.write_session(trials=simulated, lost=[11])
    with pytest.raises(InputError, match=r"ambiguous from row 1[2-4] .*`onset`"):
        lab.convert_sources(NO_CLOCK)
    assert not lab.bids.exists()
    lab.write_session(trials=simulated, lost=[14])
    trials = lab.convert_and_read(NO_CLOCK)
    np.testing.assert_allclose(
        trials["onset"], simulated["onset"].mask(simulated.index == 14)
    )
    assert trials["item"].tolist() == simulated["item"].tolist()


def test_periodic_timing_and_codes_are_ambiguous(lab):
    simulated = lab.make_trials().assign(onset=2.0 * np.arange(1, 41), category="face")
    lab.write_session(trials=simulated, lost=[0])
    with pytest.raises(InputError, match=r"ambiguous from row \d+ .* marker at"):
        lab.convert_sources("events.stimulus = [11]")


@pytest.mark.parametrize("clock", ["", NO_CLOCK])
@pytest.mark.parametrize("same_order", [False, True])
def test_wrong_log_error_names_both_files(lab, clock, same_order):
    simulated, other = lab.write_session(), lab.make_trials(seed=1)
    if same_order:
        other["category"] = simulated["category"]
    lab.write_file("S01_d1.csv", other)
    with pytest.raises(InputError, match=r"S01_d1\.vhdr and .*S01_d1\.csv: "):
        lab.convert_sources(clock)


def test_onset_in_milliseconds_raises_with_hint(lab):
    simulated = lab.write_session()
    lab.write_file("S01_d1.csv", simulated.assign(onset=1000 * simulated["onset"]))
    with pytest.raises(InputError, match="milliseconds"):
        lab.convert_sources()
    trials = lab.convert_and_read('columns.onset = "onset / 1000"')
    np.testing.assert_allclose(trials["onset"], simulated["onset"])


@pytest.mark.parametrize("recorded", [False, True])
def test_practice_rows_with_or_without_markers(lab, recorded):
    simulated = lab.write_session(lost=[] if recorded else range(6))
    trials = lab.convert_and_read('trials.select = "item >= 106"')
    np.testing.assert_allclose(trials["onset"], simulated["onset"][6:])
    assert trials["trial"].tolist() == list(range(1, 35))


def test_paused_recording_aligns_with_per_block_logs(lab):
    simulated = lab.make_trials(60)
    pause = (simulated["onset"][19] + 1.2, "New Segment,")
    lab.write_recording("S01_d1", [*lab.make_markers(simulated, lost=[7, 50]), pause])
    log = simulated.assign(onset=simulated["onset"] + 31.7 * (simulated.index >= 20))
    lab.write_file("S01_d1_a.csv", log[:40])
    lab.write_file(
        "S01_d1_b.csv", log[40:].assign(onset=log["onset"] - log["onset"][39])
    )
    trials = lab.convert_and_read('convert.logs = "S{subject}_d{session}_*.csv"')
    expected = simulated["onset"].mask(simulated.index.isin([7, 50]))
    np.testing.assert_allclose(trials["onset"], expected)


def test_feedback_onset_is_mapped_to_recording_clock(lab):
    simulated = lab.write_session(lost=[2])
    log = simulated.assign(
        onset=simulated["onset"] + 50, feedback_onset=simulated["onset"] + 51
    )
    lab.write_file("S01_d1.csv", log)
    np.testing.assert_allclose(
        lab.convert_and_read()["feedback_onset"], simulated["onset"] + 1
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('columns = { category = "item", choice = "" }', "Map them with `category`"),
        ('columns.onset = "response_time"', r"decreases \d+ times"),
        ('columns = { onset = "", feedback_onset = "item" }', "needs `onset`"),
        ('convert.logs = "S{subject}.csv"', r"No file .* matches.*'S01_d1\.csv'"),
        ('convert.logs = "S{subjekt}.csv"', r"has \{subjekt\}"),
        ('convert.participants = "people.csv"', r"people\.csv: there is no such file"),
    ],
)
def test_invalid_log_settings_raise(lab, text, message):
    lab.write_session()
    with pytest.raises(InputError, match=message):
        lab.convert_sources(text)
    assert not lab.bids.exists()


def simulate_sequences(
    seed, trial_count, jitter, order, lost, extra_count, break_count
):
    """Return rows, markers, and each row's true marker (-1 if it was lost)."""
    rng = np.random.default_rng(seed)
    t = np.cumsum(1.5 + jitter * rng.random(trial_count))
    codes = {
        "random": rng.integers(0, 2, trial_count),
        "blocks": np.arange(trial_count) // rng.choice([1, 5, 25]) % 2,
        "none": np.full(trial_count, ANY_CODE),
    }[order]
    m = t * rng.uniform(0.99, 1.01) + rng.uniform(-0.008, 0.008, trial_count)
    after = rng.integers(0, trial_count - 1, extra_count)
    breaks = rng.integers(1, trial_count, break_count)
    after = after[~np.isin(after + 1, breaks)]
    lag = rng.uniform(0.1, 1.3, len(after))
    row_clock, marker_clock = np.zeros((2, trial_count), int)
    for index in breaks:
        if rng.random() < 0.5:
            marker_clock[index:] += 1
            m[index:] += rng.uniform(0, 9)
        else:
            row_clock[index:] += 1
            t[index:] -= t[index] - rng.random()
    lost_count = rng.integers(1, trial_count // 2 + 1)
    lost_indices = {
        "few": rng.integers(0, trial_count, 3),
        "many": rng.integers(0, trial_count, lost_count),
        "first": np.arange(lost_count),
        "last": np.arange(trial_count - lost_count, trial_count),
        "burst": np.arange(lost_count) + rng.integers(0, trial_count - lost_count),
    }[lost]
    kept = np.setdiff1d(np.arange(trial_count), lost_indices)
    source = np.r_[kept, after]
    times = m[source] + np.r_[np.zeros(len(kept)), lag]
    by_time = np.argsort(times)
    marker_codes = np.r_[codes[kept], rng.choice(codes, len(after))][by_time]
    expected = np.full(trial_count, -1)
    expected[kept] = np.argsort(by_time)[: len(kept)]
    markers = EventSequence(
        times[by_time], marker_codes, marker_clock[source][by_time], times
    )
    return EventSequence(t, codes, row_clock, np.arange(trial_count)), markers, expected


SEEDS = st.integers(0, 2**32 - 1)


@settings(max_examples=400)
@given(
    SEEDS,
    st.sampled_from([6, 12, 30, 100, 300]),
    st.sampled_from([0, 0.03, 0.2, 1]),
    st.sampled_from(["random", "blocks", "none"]),
    st.sampled_from(["few", "many", "first", "last", "burst"]),
    st.sampled_from([0, 1, 3, 25]),
    st.sampled_from([0, 0, 1, 3]),
)
@example(5393, 6, 1.0, "none", "few", 25, 0)
def test_alignment_never_pairs_wrong_marker(
    seed, trial_count, jitter, order, lost, extra_count, break_count
):
    rows, markers, expected = simulate_sequences(
        seed, trial_count, jitter, order, lost, extra_count, break_count
    )
    try:
        actual = align_events(rows, markers, 0.05).marker
    except InputError:
        return
    # A short segment does not determine its offset and drift, so it stays unmatched.
    assert (
        (actual == expected) | ((actual == -1) & (break_count > 0 or trial_count < 30))
    ).all()


@settings(max_examples=100)
@given(
    SEEDS,
    st.sampled_from([60, 300]),
    st.sampled_from([(0, "random"), (1, "random"), (1, "blocks"), (1, "none")]),
    st.sampled_from(["few", "many", "first", "last", "burst"]),
    st.integers(0, 3),
)
def test_typical_marker_losses_are_aligned(
    seed, trial_count, design, lost, extra_count
):
    rows, markers, expected = simulate_sequences(
        seed, trial_count, *design, lost, extra_count, 0
    )
    np.testing.assert_array_equal(align_events(rows, markers, 0.05).marker, expected)
