"""A trial without a response is a miss, regardless of its logged score."""

import numpy as np
import pandas as pd
import pytest

LOG_STUDY = 'convert.logs = "S{subject}.csv"\n'
IS_MISS = np.arange(120) % 10 == 3


@pytest.fixture
def scored_log(lab):
    trials = lab.make_trials(len(IS_MISS)).drop(columns="item")
    return trials.assign(correct=(trials["category"] == trials["choice"]).astype(int))


def add_misses(scored_log, time):
    return scored_log.assign(
        choice=scored_log["choice"].mask(IS_MISS),
        correct=scored_log["correct"].mask(IS_MISS, 0),
        response_time=scored_log["response_time"].mask(IS_MISS, time),
    )


@pytest.mark.parametrize("is_converted", [False, True])
@pytest.mark.parametrize("has_choice", [False, True])
@pytest.mark.parametrize(
    "time",
    [np.nan, 0, -3, 9999, 1.5, 1.5 + np.arange(120) / 1e4],
    ids=["blank", "zero", "negative", "sentinel", "timeout", "timeout with jitter"],
)
def test_a_miss_scored_0_has_no_outcome(
    lab, read_external_trials, scored_log, time, has_choice, is_converted
):
    table, study = add_misses(scored_log, time), ""
    if not has_choice:
        table, study = table.drop(columns="choice"), "trials.infer_choice = true"
    if is_converted:
        lab.write_file("S1.csv", table)
        trials = lab.convert_and_read(study, LOG_STUDY)
    else:
        trials = read_external_trials(table, study)
    for name in ("correct", "response_time"):
        np.testing.assert_array_equal(trials[name], scored_log[name].mask(IS_MISS))
    assert trials["choice"].fillna("").tolist() == list(
        scored_log["choice"].mask(IS_MISS, "")
    )


def test_run_of_only_misses_has_no_outcomes(read_external_trials, scored_log):
    missed = scored_log.assign(choice=None, correct=0, response_time=None)
    files = {
        f"sub-1/beh/sub-1_task-fc_run-{run}_beh.tsv": table
        for run, table in enumerate([scored_log, missed], 1)
    }
    assert read_external_trials(files).groupby("run")["correct"].count().tolist() == [
        len(scored_log),
        0,
    ]


def test_late_marker_does_not_fill_timeout(lab, scored_log):
    lab.write_recording(
        "S01_d1",
        lab.make_markers(add_misses(scored_log, 1.3).fillna({"choice": "car"})),
    )
    lab.write_file("S01_d1.csv", add_misses(scored_log, 1.2))
    trials = lab.convert_and_read()
    assert trials["choice"].isna().tolist() == IS_MISS.tolist()
    assert trials["correct"].isna().tolist() == IS_MISS.tolist()


@pytest.mark.parametrize(
    "untimed", ["session == 2", "correct == 0", "correct == 1", "index % 3 == 0"]
)
def test_unlogged_times_are_not_misses(read_external_trials, scored_log, untimed):
    table = scored_log.drop(columns="choice").assign(session=1 + scored_log.index // 60)
    table.loc[table.query(untimed).index, "response_time"] = np.nan
    files = {
        f"sub-1/ses-{n}/beh/sub-1_ses-{n}_task-fc_beh.tsv": rows.drop(columns="session")
        for n, rows in table.groupby("session")
    }
    trials = read_external_trials(files, "trials.infer_choice = true")
    assert trials["correct"].tolist() == scored_log["correct"].tolist()
    assert trials["choice"].tolist() == scored_log["choice"].tolist()


@pytest.mark.parametrize("time", [np.nan, 1.5, 9999])
def test_withholding_is_a_choice_in_go_no_go(read_external_trials, scored_log, time):
    times = scored_log["response_time"].where(scored_log["choice"] == "face")
    table = scored_log.drop(columns="choice").assign(response_time=times.fillna(time))
    assert (
        read_external_trials(table)["correct"].tolist()
        == scored_log["correct"].tolist()
    )
    trials = read_external_trials(table, 'trials.no_response = "car"')
    pd.testing.assert_frame_equal(
        trials[list(scored_log)],
        scored_log.assign(response_time=times),
        check_dtype=False,
    )
