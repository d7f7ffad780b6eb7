"""Misses and invalid response times are counted, and change no finding."""

import numpy as np
import pandas as pd
import pytest

from mne_perclearn import io


def simulate_trials(subject_count=6, trial_count=100):
    """Accuracy is 80% throughout, and response times fall by 10% per session."""
    rng = np.random.default_rng(0)
    levels = [range(1, subject_count + 1), [1, 2, 3], range(trial_count)]
    index = pd.MultiIndex.from_product(levels, names=["subject", "session", "item"])
    trials = index.to_frame(index=False)
    is_face, is_correct = rng.random((2, len(trials))) < [[0.5], [0.8]]
    log_times = rng.normal(-0.4 - 0.1 * trials["session"], 0.2)
    return trials.assign(
        category=np.where(is_face, "face", "car"),
        choice=np.where(is_face == is_correct, "face", "car"),
        correct=is_correct.astype(int),
        response_time=np.exp(log_times).round(3),
    )


def read_derived_trials(dataset):
    paths = sorted(dataset.root.rglob("*desc-trials_beh.tsv"))
    return pd.concat(map(io.read_table, paths), ignore_index=True)


@pytest.mark.parametrize("has_choice", [True, False])
def test_decrease_in_misses_is_not_reported_as_learning(convert_table, has_choice):
    trials = simulate_trials()
    is_miss = trials["item"] < trials["session"].map({1: 30, 2: 15, 3: 2})
    trials.loc[is_miss, ["choice", "correct", "response_time"]] = [None, 0, 0]
    dataset = convert_table(trials if has_choice else trials.drop(columns="choice"))
    dataset.run_pipeline()
    trend = dataset.read_tests().loc[("accuracy", "session")]
    assert trend["lower"] < 0 < trend["upper"]
    assert "Accuracy rose" not in dataset.read_report_text()
    assert f"all {len(trials)} 0 {is_miss.sum()}" in dataset.read_report_text().replace(
        ",", ""
    )


def test_learning_model_does_not_treat_a_miss_as_an_error(analyze_table):
    trials = simulate_trials(subject_count=1).drop(columns="choice")
    is_miss = trials["item"] % 7 == 0
    trials.loc[is_miss, ["correct", "response_time"]] = [0, 2.0]
    trials["reward"] = trials["correct"]
    results = analyze_table(trials, trials={"infer_choice": True})
    delta = results.tables["learningtrials"]["delta"]
    assert delta.isna().tolist() == is_miss.tolist()


def test_invalid_times_are_counted_and_their_choices_retained(convert_table):
    trials = simulate_trials()
    reasons = pd.Series("", trials.index)
    for rows, time, reason in (
        ("subject == 1 and session == 3 and item < 60", 9999, "missing-value code"),
        ("subject == 2 and item == 5", -3, "not positive"),
        ("session == 3 and item > 95", 1.5, "timeout"),
        ("subject == 3 and session == 1 and item == 7", 1.5, "timeout"),
        ("subject == 4 and session == 3 and item == 9", 1175, "over 5 robust SDs"),
    ):
        index = trials.query(rows).index
        trials.loc[index, "response_time"], reasons[index] = time, reason
    dataset = convert_table(trials)
    dataset.run_pipeline()
    assert dataset.read_tests().loc[("response_time", "session"), "upper"] < 0
    derived = read_derived_trials(dataset)
    dropped = derived["response_time_dropped"].fillna("").str.split(" from").str[0]
    assert dropped.tolist() == reasons.tolist()
    expected = trials["response_time"].where(reasons == "")
    np.testing.assert_allclose(derived["response_time"], expected)
    assert derived["correct"].tolist() == trials["correct"].tolist()
    assert (
        "missing-value code, 60; timeout, 25; not positive, 3; over"
        in dataset.read_report_text()
    )


@pytest.mark.parametrize("clock_step", [0.001, 1 / 60, 0.1])
def test_quantized_times_below_a_deadline_are_valid(analyze_table, clock_step):
    trials = simulate_trials(subject_count=1, trial_count=300)
    trials["response_time"] = (
        trials["response_time"] / clock_step
    ).round() * clock_step
    results = analyze_table(trials[trials["response_time"] <= 0.75])
    assert results.tables["trials"]["response_time"].notna().all()


def test_zero_mad_removes_only_extreme_times(analyze_table):
    trials = simulate_trials(subject_count=1)
    times = np.resize([0.5, 0.4, 0.5, 0.6, 0.5], len(trials))
    times[7] = 20
    results = analyze_table(trials.assign(response_time=times))
    is_missing = results.tables["trials"]["response_time"].isna()
    assert np.flatnonzero(is_missing).tolist() == [7]


def test_invalid_time_has_no_response_epoch(raw_dataset):
    def change_first_time(events):
        row = events.index[events["response_time"] != "n/a"][0]
        events.loc[row, "response_time"] = "-0.2"
        return events

    raw_dataset.edit_table("sub-01/ses-1/eeg/*facecar_events.tsv", change_first_time)
    contrasts = {"side": {"by": "category == 'face'", "lock": "response"}}
    settings = {"analysis": {"contrasts": contrasts, "n_permutations": 0}}
    raw_dataset.run_pipeline(
        None, "participant", participant_label="01", settings=settings
    )
    trials = raw_dataset.read_table("sub-01*desc-trials_beh.tsv")
    invalid = trials[trials["response_time_dropped"] == "not positive"]
    assert invalid["response_dropped"].tolist() == ["no response time"]
