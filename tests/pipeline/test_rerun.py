"""A rerun recomputes only the steps whose inputs changed, and removes stale files."""

import errno
import hashlib
import json
import shutil
from pathlib import Path

import pytest

from mne_perclearn import InputError

EVENTS = "sub-02/ses-1/eeg/*task-facecar_events.tsv"


def compute_uncached_tables(dataset, tmp_path):
    dataset.run_pipeline(tmp_path / "uncached")
    return dataset.read_all_tables(tmp_path / "uncached")


def test_copied_derivative_is_up_to_date(analyzed_dataset):
    for path in analyzed_dataset.bids.rglob("*.*"):
        path.touch()
    assert analyzed_dataset.run_pipeline().done == []


def test_group_setting_reruns_no_participant_step(analyzed_dataset):
    result = analyzed_dataset.run_pipeline(settings={"analysis": {"between": "sex"}})
    assert {unit for _, unit, _ in result.done} == {"group"}
    assert ("accuracy", "session:group") in analyzed_dataset.read_tests().index


def test_reverting_settings_restores_the_tables(analyzed_dataset, reference_dataset):
    settings = {
        "analysis": {"C": 0.1, "contrasts": {"fast": {"by": "response_time < 0.65"}}}
    }
    steps = {
        step for step, _, _ in analyzed_dataset.run_pipeline(settings=settings).done
    }
    assert "category" in steps and not steps & {"epochs", "learning"}
    assert list(analyzed_dataset.root.rglob("*desc-fast_decoding.tsv"))
    analyzed_dataset.run_pipeline()
    assert analyzed_dataset.read_all_tables() == reference_dataset.read_all_tables()
    assert not list(analyzed_dataset.root.rglob("*desc-fast*"))


def test_edited_events_rerun_only_their_session(
    analyzed_dataset, reference_dataset, tmp_path
):
    def change_strength(events):
        events.loc[events["strength"].ne("n/a").idxmax(), "strength"] = "35"
        return events

    analyzed_dataset.edit_table(EVENTS, change_strength)
    units = {
        unit
        for step, unit, _ in analyzed_dataset.run_pipeline().done
        if step == "epochs"
    }
    assert units == {"sub-02_ses-1"}
    assert (
        analyzed_dataset.read_all_tables()
        == compute_uncached_tables(analyzed_dataset, tmp_path)
        != reference_dataset.read_all_tables()
    )


@pytest.mark.parametrize("name", ["stimulus_decoding.tsv", "stimulus_epo.fif"])
def test_truncated_output_is_recomputed(analyzed_dataset, reference_dataset, name):
    path = next(analyzed_dataset.root.glob(f"sub-01/ses-1/eeg/*{name}"))
    size = path.stat().st_size
    path.write_bytes(path.read_bytes()[: size // 2])
    analyzed_dataset.run_pipeline()
    assert path.stat().st_size == size
    assert analyzed_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_outputs_of_removed_subject_are_deleted(analyzed_dataset, tmp_path):
    shutil.rmtree(analyzed_dataset.bids / "sub-03")
    analyzed_dataset.run_pipeline()
    assert not list(analyzed_dataset.root.rglob("sub-03*"))
    assert analyzed_dataset.read_tests()["n_subjects"].max() == 2
    assert analyzed_dataset.read_all_tables() == compute_uncached_tables(
        analyzed_dataset, tmp_path
    )


def test_participant_and_group_levels_equal_one_run(raw_dataset, reference_dataset):
    with pytest.raises(InputError, match="Run the participant level first"):
        raw_dataset.run_pipeline(None, "group")
    raw_dataset.run_pipeline(None, "participant", participant_label=["sub-01", "03"])
    with pytest.raises(InputError, match="sub-02: the participant level has not run"):
        raw_dataset.run_pipeline(None, "group")
    assert "sub-02 is missing" in raw_dataset.read_report_text()
    raw_dataset.run_pipeline(None, "participant", participant_label="02")
    for path in raw_dataset.bids.glob("sub-*/*/eeg/*.eeg"):
        path.unlink()
    raw_dataset.run_pipeline(None, "group")
    assert raw_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_group_level_refuses_results_of_other_settings(analyzed_dataset):
    with pytest.raises(InputError, match="no participant results for these settings"):
        analyzed_dataset.run_pipeline(None, "group", settings={"analysis": {"C": 10}})


@pytest.mark.parametrize("write_count", [3, 40, 170])
def test_run_resumes_after_full_disk(
    raw_dataset, reference_dataset, monkeypatch, write_count
):
    write_text, remaining_writes = Path.write_text, iter(range(write_count))

    def write_until_full(path, text, **options):
        if next(remaining_writes, None) is None:
            write_text(path, text[: len(text) // 2], **options)
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_text(path, text, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_text", write_until_full)
        raw_dataset.run_pipeline()
    assert all(
        p.read_text("utf-8").endswith("}\n") for p in raw_dataset.root.rglob("*.json")
    )
    raw_dataset.run_pipeline()
    assert raw_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_cache_record_cannot_delete_outside_the_derivative(analyzed_dataset):
    (analyzed_dataset.bids / "notes.txt").write_text("keep")
    record_path = (
        analyzed_dataset.root / ".steps/task-facecar/sub-09/sub-09_trials.json"
    )
    record_path.parent.mkdir()
    external_path = (analyzed_dataset.bids / "notes.txt").as_posix()
    entry = [4, 0, hashlib.sha256(b"keep").hexdigest()]
    outputs = dict.fromkeys(["../../notes.txt", external_path], entry)
    record_path.write_text(json.dumps({"outputs": outputs}))
    analyzed_dataset.run_pipeline()
    assert (analyzed_dataset.bids / "notes.txt").exists() and not record_path.exists()
