"""Public data, from a few lines of study file to a valid derivative."""

import re

import mne
import numpy as np
import pytest

from mne_perclearn import convert_to_bids, io


@pytest.fixture
def analyze_source(real_data, tmp_path, no_figures, dataset_class, bids_errors):
    def convert_and_run(directory, text):
        (tmp_path / "study.toml").write_text(text, "utf-8")
        convert_to_bids(
            real_data / directory, tmp_path / "bids", tmp_path / "study.toml"
        )
        dataset = dataset_class(tmp_path / "bids")
        dataset.run_pipeline()
        assert bids_errors(dataset.bids) == bids_errors(dataset.root) == []
        return dataset

    return convert_and_run


def find_peak(dataset, subject):
    curve = dataset.read_table(f"sub-{subject}_*desc-stimulus_decoding.tsv")
    return curve.loc[curve["az"].idxmax()], curve


def test_face_house_peaks_match_expected_values(analyze_source):
    dataset = analyze_source(
        "facehouse",
        """
        task = "facehouse"
        convert.recordings = "subject{subject}/session{session}/run{run}.vhdr"
        events.stimulus = { face = ["S  2"], house = ["S  1"] }
        preprocessing.reference = "recorded"
        analysis.n_permutations = 100
        """,
    )
    for subject, az, time in ("1", 0.60, 0.29), ("2", 0.70, 0.43), ("11", 0.69, 0.23):
        peak, _ = find_peak(dataset, subject)
        assert (peak["az"], peak["time"]) == pytest.approx((az, time), abs=0.021)


def test_motor_targets_are_decoded_with_trial_and_run_cv(analyze_source):
    dataset = analyze_source(
        "motor64",
        """
        task = "motor"
        convert.recordings = "S{subject}R{run}.edf"
        events.stimulus = { left = ["T1"], right = ["T2"] }
        analysis.n_permutations = 100
        """,
    )
    peak, curve = find_peak(dataset, "001")
    assert peak["az"] == pytest.approx(0.98, abs=0.02)
    assert peak["time"] == pytest.approx(0.32, abs=0.05)
    assert curve.query("time < -0.03")["az"].mean() == pytest.approx(0.5, abs=0.1)
    dataset.run_pipeline(
        None,
        "participant",
        participant_label="001",
        settings={"analysis": {"cv": "run"}},
    )
    run_peak, run_curve = find_peak(dataset, "001")
    assert run_peak["az"] > 0.9 and not np.allclose(run_curve["az"], curve["az"])


def test_attention_recording_is_aligned_with_its_log(analyze_source):
    dataset = analyze_source(
        "attention",
        """
        task = "attention"
        convert = { recordings = "eeglab_{subject}.set", logs = "log.csv" }
        events = { stimulus = ["square"], response = ["rt"] }
        columns.category = "position"
        analysis.n_permutations = 100
        """,
    )
    trials = dataset.read_table("sub-*desc-trials_beh.tsv")
    assert len(trials) == 80 and trials["response_time"].count() == 74
    assert not dataset.read_table("*desc-peaks_decoding.tsv")["leak"].any()
    (path,) = dataset.root.rglob("*stimulus_epo.fif")
    assert len(mne.read_epochs(path).ch_names) == 30


def test_rat_data_show_learning(analyze_source):
    dataset = analyze_source(
        "behavior",
        """
        task = "rat"
        convert.logs = "rat.csv"
        columns = { subject = "'1'", evidence = "s1 - s2", choice = "y" }
        values.choice = { positive = [2], negative = [1] }
        """,
    )
    assert dataset.read_tests().loc[("accuracy", "session"), "lower"] > 0
    fits = (
        dataset.read_table("*learningparams_beh.tsv")
        .groupby("kind")["log_evidence"]
        .first()
    )
    assert fits["curve"] - fits[["one_rate", "two_rates"]].max() > 10
    assert re.search(f"{fits.idxmax()}[^.]* won", dataset.read_report_text())
    assert "Accuracy rose with training" in dataset.read_report_text()


def test_four_short_series_do_not_separate_the_models(analyze_source):
    dataset = analyze_source(
        "behavior",
        """
        task = "numerosity"
        convert.logs = "numerosity.csv"
        columns = { subject = "subID", evidence = "ratio", choice = "resp" }
        values.choice = { positive = [1], negative = [0] }
        """,
    )
    for path in dataset.root.rglob("*learningparams_beh.tsv"):
        assert io.read_table(path)["converged"].all()
    assert "the data do not separate them" in dataset.read_report_text()
    assert "All 20 fits converged" in dataset.read_report_text()
