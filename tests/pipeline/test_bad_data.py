"""Damaged recordings, exclusions, unsafe text and unsafe output directories."""

import json
import shutil

import mne
import numpy as np
import pytest
from click.testing import CliRunner

from mne_perclearn import InputError, convert_to_bids, io, read_trials, simulation
from mne_perclearn.cli import main


def invoke_cli(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def test_truncated_recording_is_named_and_other_sessions_finish(
    analyzed_dataset, reference_dataset
):
    path = next(analyzed_dataset.bids.glob("sub-02/ses-2/eeg/*facecar_eeg.eeg"))
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 48 * 24])
    status, output = invoke_cli("run", analyzed_dataset.bids)
    assert status == 1
    assert output.count("\n- ") == 1 and path.stem in output
    assert not list(analyzed_dataset.root.glob("sub-02/ses-2/eeg/*"))
    assert (
        "Missing from these results sub-02_ses-2" in analyzed_dataset.read_report_text()
    )
    assert analyzed_dataset.read_tests().loc[("accuracy", "session"), "n_subjects"] == 3
    path.write_bytes(content)
    assert invoke_cli("run", analyzed_dataset.bids)[0] == 0
    assert analyzed_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_unreadable_events_table_excludes_only_its_subject(analyzed_dataset):
    analyzed_dataset.edit_table(
        "sub-03/ses-1/eeg/*facecar_events.tsv", lambda t: t.drop(columns="onset")
    )
    with pytest.raises(InputError, match=r"sub-03: .*sub-03_ses-1"):
        analyzed_dataset.run_pipeline()
    assert analyzed_dataset.read_tests()["n_subjects"].max() == 2
    assert "sub-03 is missing" in analyzed_dataset.read_report_text()


def test_too_few_trials_give_one_error_and_no_curve(analyzed_dataset, tmp_path):
    expression = "subject == '01' and session == 1 and trial > 4"
    config = tmp_path / "study.toml"
    io.write_study(
        config,
        io.find_study(
            analyzed_dataset.bids,
            analyzed_dataset.make_config(trials={"exclude": expression}),
        ),
    )
    status, output = invoke_cli("run", analyzed_dataset.bids, "--config", config)
    assert status == 1 and output.count("\n- ") == 1
    assert "sub-01_ses-1" in output and "trials" in output
    assert not list(
        analyzed_dataset.root.glob("sub-01/ses-1/eeg/*desc-stimulus_decoding*")
    )


def test_excluded_trials_are_counted_and_still_fitted(
    analyzed_dataset, reference_dataset
):
    expression = "subject == '03' or (subject == '02' and session == 2) or trial == 9"
    analyzed_dataset.run_pipeline(settings={"trials": {"exclude": expression}})
    assert (
        "1 subject (160 trials), 1 session (80 trials) and 3 single trials"
        in analyzed_dataset.read_report_text()
    )
    assert set(analyzed_dataset.read_tests()["n_subjects"]) <= {1, 2}
    trials = analyzed_dataset.read_table("task-facecar_desc-trials_stats.tsv").query(
        "subject == '01'"
    )
    excluded_trials = trials[trials["trial"] == 9]
    assert excluded_trials["late"].isna().all() and excluded_trials["dv"].notna().all()
    name = "sub-01*learningtrials_beh.tsv"
    assert analyzed_dataset.read_table(name).equals(reference_dataset.read_table(name))


def test_amplitudes_are_joined_to_their_trials(tmp_path, no_figures, dataset_class):
    truth = simulation.simulate_facecar_study(
        tmp_path / "source", n_subjects=1, n_sessions=1, n_trials=160, sfreq=100
    )
    convert_to_bids(tmp_path / "source", tmp_path / "bids")
    dataset = dataset_class(tmp_path / "bids")
    # A 3 mV artefact on one channel causes the rejection of trial 5.
    path = next(dataset.bids.glob("sub-01/*/eeg/*facecar_eeg.vhdr"))
    raw = mne.io.read_raw(path, preload=True)
    sample = round((truth["onset"].iloc[4] + 0.3) * 100)
    raw[3, sample : sample + 10] = 3e-3
    raw.export(path, overwrite=True, verbose="error")
    settings = {"trials": {"exclude": "trial == 9"}, "analysis": {"n_permutations": 0}}
    dataset.run_pipeline(settings=settings)
    trials = dataset.read_table("task-facecar_desc-trials_stats.tsv")
    assert trials["stimulus_dropped"].iloc[[4, 8]].tolist() == [
        "gross artefact",
        "excluded",
    ]
    assert trials["late"].iloc[[4, 8]].isna().all() and trials["dv"].notna().all()
    residual = truth["true_late"] - truth.groupby("category")["true_late"].transform(
        "mean"
    )
    residual = residual.reset_index(drop=True)
    assert trials["late"].corr(residual) > 0.4
    assert abs(trials["late"].corr(residual.shift())) < 0.25


def test_session_numbers_are_unaffected_by_a_missing_session(convert_table):
    trials = simulation.simulate_trials(6, 3, 100)
    trials = trials.query("not (subject == '02' and session == '2')")
    dataset = convert_table(
        trials[["subject", "session", "category", "strength", "choice"]].replace(
            {"session": {"3": "10"}}
        )
    )
    dataset.run_pipeline()
    table = dataset.read_table("task-test_desc-trials_stats.tsv").query(
        "subject == '02'"
    )
    assert table["session_number"].unique().tolist() == [1, 10]
    assert dataset.read_tests().loc[("accuracy", "session"), "n_subjects"] == 6


def test_labels_are_escaped_in_reports_and_tables(convert_table, monkeypatch):
    monkeypatch.undo()
    names = {"face": "<script>alert(1)</script>", "car": "=1+1 $x^{$ ../a"}
    trials = simulation.simulate_trials(2, 2, 40)
    trials = trials[["subject", "session", "category", "strength", "choice"]].replace(
        names
    )
    dataset = convert_table(
        trials.assign(condition=np.resize(["<b>", "@a"], len(trials)))
    )
    dataset.run_pipeline()
    for page in dataset.root.glob("docs/*.html"):
        assert "<script>alert" not in page.read_text("utf-8")
    assert set(dataset.read_table("task-test_desc-trials_stats.tsv")["category"]) == {
        *names.values()
    }
    assert all("\t=" not in text for text in dataset.read_all_tables().values())
    assert set(read_trials(dataset.bids)["category"]) == {*names.values()}


@pytest.mark.parametrize("relative_path", [".", "..", "sub-01/results"])
def test_raw_dataset_is_refused_as_output_directory(raw_dataset, relative_path):
    before = sorted(raw_dataset.bids.parent.rglob("*"))
    with pytest.raises(InputError, match="mix results with the raw data"):
        raw_dataset.run_pipeline(raw_dataset.bids / relative_path)
    assert sorted(raw_dataset.bids.parent.rglob("*")) == before


def test_output_directory_with_foreign_content_is_refused(analyzed_dataset, tmp_path):
    output_directory = tmp_path / "other"
    output_directory.mkdir()
    (output_directory / "README").write_text("mine")
    with pytest.raises(InputError, match="already holds README"):
        analyzed_dataset.run_pipeline(output_directory)
    description = {"DatasetType": "derivative", "GeneratedBy": [{"Name": "fMRIPrep"}]}
    (output_directory / "dataset_description.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="a derivative of fMRIPrep"):
        analyzed_dataset.run_pipeline(output_directory)
    assert (output_directory / "README").read_text() == "mine"
    second_bids = shutil.copytree(analyzed_dataset.bids, tmp_path / "second")
    status, output = invoke_cli("run", second_bids, analyzed_dataset.root)
    assert status == 1 and "holds the results of" in output


def test_invalid_cli_arguments_give_one_error(raw_dataset, tmp_path):
    for arguments, expected_text in [
        (["run", tmp_path / "absent"], "does not exist"),
        (
            ["run", raw_dataset.bids, "--participant-label", "01", "77"],
            "no subject '77'",
        ),
        (["run", raw_dataset.bids, "--n-jobs", "0"], "n_jobs"),
        (["convert", tmp_path, tmp_path / "out"], "perclearn.toml"),
        (["demo", raw_dataset.bids.parent], "not from this demo"),
    ]:
        status, output = invoke_cli(*arguments)
        assert status != 0 and expected_text in output and output.count("Error") == 1
