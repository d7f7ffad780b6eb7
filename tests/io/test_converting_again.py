"""Dry runs, incremental conversion, anonymization and interruptions."""

import json
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from mne_perclearn import InputError, convert_to_bids, read_trials
from mne_perclearn.io import find_study

PARTICIPANTS = 'convert.participants = "people.csv"\n'
ANONYMIZE = "convert.anonymize = true\n"
WITH_RUN = """
convert.recordings = "S{subject}_d{session}_r{run}.vhdr"
convert.logs = "S{subject}_d{session}_r{run}.csv"
"""
WITHOUT_RUN = WITH_RUN.replace("{run}", "1")


def get_statuses(report):
    return report.table["status"].tolist()


def test_dry_run_reports_without_writing(lab):
    lab.write_session(lost=[3])
    dry = lab.convert_sources(dry_run=True)
    assert get_statuses(dry) == ["to convert"] and not lab.bids.exists()
    real = lab.convert_sources()
    pd.testing.assert_frame_equal(
        *(r.table.drop(columns="status") for r in (dry, real))
    )
    lab.write_session("S02_d1")
    before = lab.hash_files(lab.bids)
    assert get_statuses(lab.convert_sources(dry_run=True)) == [
        "unchanged",
        "to convert",
    ]
    assert lab.hash_files(lab.bids) == before


def test_incremental_conversion_preserves_manual_edits(lab, bids_errors):
    lab.write_session()
    lab.write_file("people.csv", "subject,age,group\n1,20,a\n2,30,b\n")
    lab.convert_sources(PARTICIPANTS)

    lab.replace_text("participants.tsv", "\t20\t", "\t21\t")
    lab.replace_text("*_eeg.json", '"EEGReference": "n/a"', '"EEGReference": "FCz"')
    lab.replace_text("*channels.tsv", "good", "bad")
    lab.replace_text("*events.tsv", "\t100\n", "\t999\n")
    lab.replace_text("dataset_description.json", '"Name": "fc"', '"Name": "Mine"')
    lab.replace_text("README", "fc", "My words")
    lab.replace_text(
        "perclearn.toml", 'task = "fc"', 'task = "fc"\n[analysis]\nC = 2.0'
    )
    before = lab.hash_files(lab.bids / "sub-01")

    lab.write_session("S02_d1")
    report = lab.convert_sources(
        PARTICIPANTS + 'trials.positive = "face"\nconvert.name = "fc"'
    )
    assert lab.hash_files(lab.bids / "sub-01") == before
    assert (
        get_statuses(lab.convert_sources(PARTICIPANTS + 'trials.positive = "face"'))
        == ["unchanged"] * 2
    )
    assert "sub-02" in str(report)
    assert lab.read_table("participants.tsv")["age"].tolist() == [21, 30]
    assert json.loads(lab.find_file("dataset_desc*").read_text())["Name"] == "Mine"
    assert "My words" in lab.find_file("README").read_text()
    study = find_study(lab.bids)
    assert (study.analysis.C, study.trials.positive) == (2, "face")

    lab.convert_sources(PARTICIPANTS + "convert.line_freq = 60")
    sidecar = json.loads(lab.find_file("sub-01*_eeg.json").read_text())
    assert (sidecar["EEGReference"], sidecar["PowerLineFrequency"]) == ("FCz", 60)
    assert lab.read_table("sub-01*channels.tsv")["status"].tolist() == ["bad", "good"]
    assert read_trials(lab.bids)["item"][0] == 999
    assert bids_errors(lab.bids) == []


def test_changed_log_and_corrupt_copy_are_rewritten(lab):
    trials = lab.write_session()
    lab.convert_sources()
    lab.write_file("S01_d1.csv", trials.assign(item=-trials["item"]))
    lab.find_file("*.eeg").write_bytes(b"")
    assert lab.convert_and_read()["item"].tolist() == (-trials["item"]).tolist()
    assert (
        lab.find_file("*.eeg").read_bytes() == (lab.source / "S01_d1.eeg").read_bytes()
    )


def test_added_recording_replaces_behavior_only_run(lab):
    lab.write_session()
    lab.write_file("S01_d2.csv", lab.make_trials())
    assert len(lab.convert_and_read()) == 80 and lab.find_file("*ses-2*beh.tsv")
    lab.write_session("S01_d2")
    assert len(lab.convert_and_read()) == 80 and not list(lab.bids.rglob("*beh.*"))


def test_run_with_missing_source_is_kept(lab):
    lab.write_session()
    lab.convert_sources()
    for path in lab.source.iterdir():
        path.unlink()
    lab.write_session("S02_d1", lab.make_trials(seed=2))
    assert "source is missing: 'sub-01_ses-1_task-fc'" in str(lab.convert_sources())
    assert lab.read_table("participants.tsv").size == 2


def test_changed_pattern_does_not_duplicate_run(lab):
    lab.write_session()
    lab.convert_sources()
    text = 'convert = { recordings = "S{subject}_d{run}.vhdr", logs = "*.csv" }'
    assert "sub-01_ses-1_task-fc is now sub-01_task-fc_run-1" in str(
        lab.convert_sources(text)
    )
    assert len(read_trials(lab.bids)) == 40


def test_anonymize_removes_names_and_dates(lab, make_lab):
    secrets = [b"Zebedee", b"Quux", b"1987-06-05", b"2024", b"Xanthe"]
    text = PARTICIPANTS + 'convert.keep = ["item"]\ntrials.exclude = "rating > 3"\n'
    other = make_lab()
    for study_lab in (lab, other):
        trials = study_lab.make_trials().assign(name="Zebedee", rating=1)
        for stem, date in (("S01_dpre", 20240301), ("S01_dpost", 20240309)):
            extra = [(0.5, "Comment,Xanthe came in")]
            study_lab.write_session(
                stem, trials, extra=extra, comment="Quux", date=date
            )
        study_lab.write_file(
            "people.csv", "id,name,born,age\n1,Zebedee,1987-06-05,95\n"
        )

    def find_leaks(study_lab):
        files = [path for path in study_lab.bids.rglob("*") if path.is_file()]
        return [x for x in secrets if any(x in path.read_bytes() for path in files)]

    report = str(other.convert_sources(text))
    assert find_leaks(other) == secrets
    assert "logs: 'item', 'name', 'rating'" in report and "'born'" in report
    trials = lab.convert_and_read(text + "convert.anonymize = true")
    assert find_leaks(lab) == []
    assert {"item", "rating"} <= set(trials)
    assert trials["session"].unique().tolist() == ["pre", "post"]
    assert lab.read_table("participants.tsv").values.tolist() == [["sub-01", 89]]
    with pytest.raises(InputError, match="mixed dataset"):
        other.convert_sources(text + "convert.anonymize = true")
    lab.write_session("Szebedee_dpre")
    with pytest.raises(InputError, match="could be names"):
        lab.convert_sources("convert.anonymize = true")


@pytest.mark.parametrize("units_per_second", [1, 1000])
def test_anonymize_removes_unix_times(lab, units_per_second):
    trials = lab.make_trials()
    lab.write_session(trials=trials)
    clock = (trials["onset"] + 1_709_294_400) * units_per_second
    log = trials.drop(columns="onset").assign(
        start=clock, end=clock + 1.25 * units_per_second
    )
    lab.write_file("S01_d1.csv", log)
    lab.write_file("S02_d1.csv", log)
    actual = lab.convert_and_read(
        f"""{ANONYMIZE}
        columns.onset = "start / {units_per_second}"
        columns.feedback_onset = "end / {units_per_second}"
        """
    )
    for path in filter(Path.is_file, lab.bids.rglob("*")):
        assert b"1709294" not in path.read_bytes(), path
    expected = [*trials["onset"], *(trials["onset"] - trials["onset"][0])]
    assert actual["onset"].tolist() == pytest.approx(expected, abs=1e-5)
    delays = actual["feedback_onset"] - actual["onset"]
    assert delays.tolist() == pytest.approx([1.25] * 80, abs=1e-5)


def test_anonymize_rejects_referenced_unix_time_column(lab):
    trials = lab.make_trials().assign(
        started=1_709_294_400_000 + lab.make_trials()["item"]
    )
    lab.write_session(trials=trials)
    lab.write_file("S02_d1.csv", trials)
    with pytest.raises(InputError, match=r"'started'.*Unix time"):
        lab.convert_sources(ANONYMIZE + 'trials.exclude = "started < 0"')
    assert not lab.bids.exists()


@pytest.mark.parametrize("has_manual_edits", [False, True])
def test_withdrawn_subject_is_removed_completely(lab, has_manual_edits):
    text = PARTICIPANTS + ANONYMIZE
    lab.write_session()
    lab.write_session("S77_d1", lab.make_trials(seed=1))
    lab.write_file("people.csv", "id,group\n1,control\n77,patient\n")
    lab.convert_sources(text)
    if has_manual_edits:  # Replacing the edited table leaves a backup.
        lab.replace_text("participants.tsv", "patient", "patient2")
        lab.replace_text("sub-77*events.tsv", "face", "car")
        lab.write_session("S77_d1", lab.make_trials(seed=2))
        assert "was moved to" in str(lab.convert_sources(text))
    shutil.rmtree(lab.bids / "sub-77")
    for path in lab.source.glob("S77*"):
        path.unlink()
    lab.convert_sources(text)
    assert lab.list_differences(text) == []
    for path in lab.bids.rglob("*"):
        content = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
        assert b"sub-77" not in content and b"patient" not in content, path


def test_anonymize_rejects_output_with_identifiable_files(lab):
    lab.write_session()
    lab.write_file("people.csv", "id,name\n1,Zebedee\n")
    lab.convert_sources(PARTICIPANTS)
    shutil.rmtree(lab.bids / "sub-01")
    for _ in range(2):  # The second time, only the hidden directory remains.
        with pytest.raises(InputError, match="Convert into a new directory"):
            lab.convert_sources(PARTICIPANTS + ANONYMIZE)
        shutil.rmtree(lab.bids / "code", ignore_errors=True)
        for path in filter(Path.is_file, lab.bids.iterdir()):
            path.unlink()


def test_replaced_recording_updates_acquisition_time(lab):
    lab.write_session(date=20240301)
    lab.convert_sources()
    lab.write_session(date=20250607)
    lab.convert_sources()
    assert lab.read_table("*scans.tsv")["acq_time"].str[:10].tolist() == ["2025-06-07"]
    assert lab.list_differences() == []


def test_deleted_source_column_is_removed_from_dataset(lab):
    trials = lab.write_session()
    lab.write_file("S02_d1.csv", trials)
    lab.write_file("people.csv", "id,age,item\n1,20,a\n2,30,b\n")
    lab.convert_sources(PARTICIPANTS)
    for name in ("S01_d1.csv", "S02_d1.csv", "people.csv"):
        lab.write_file(name, pd.read_csv(lab.source / name).drop(columns="item"))
    lab.convert_sources(PARTICIPANTS)
    assert not any(b"item" in x for x in lab.read_visible_files(lab.bids).values())
    assert lab.list_differences(PARTICIPANTS) == []


@pytest.mark.parametrize("are_sources_replaced", [False, True])
def test_adding_run_entity_to_pattern_renames_runs(lab, are_sources_replaced):
    def write_sources(seed):
        lab.write_session("S01_d1_r1", lab.make_trials(seed=seed))
        lab.write_file("S02_d1_r1.csv", lab.make_trials(seed=seed + 1))

    write_sources(seed=0)
    lab.convert_sources(WITHOUT_RUN)
    if are_sources_replaced:
        write_sources(seed=2)
    lab.write_session("S01_d1_r2", lab.make_trials(seed=4))
    assert len(lab.convert_and_read(WITH_RUN)) == 120
    assert lab.list_differences(WITH_RUN) == []


def test_overwritten_multi_subject_log_keeps_earlier_subjects(lab):
    for subject in (1, 2):
        lab.write_file("all.csv", lab.make_trials(seed=subject).assign(subject=subject))
        trials = lab.convert_and_read(base='convert.logs = "all.csv"')
    assert trials["subject"].value_counts().to_dict() == {"1": 40, "2": 40}


def test_renamed_run_keeps_manual_edits(lab, bids_errors):
    lab.write_session("S01_d1_r1")
    lab.convert_sources(WITHOUT_RUN)
    lab.replace_text("*channels.tsv", "good", "bad")
    lab.replace_text("*events.tsv", "\t100\n", "\t999\n")
    for pattern in ("participants.tsv", "*scans.tsv"):
        lab.write_file(
            lab.find_file(pattern),
            lab.read_table(pattern).assign(code="007", dose="1.50"),
        )
    lab.write_session("S02_d1_r1", lab.make_trials(seed=1))
    trials = lab.convert_and_read(WITH_RUN + "convert.line_freq = 50")
    assert trials["item"][0] == 999
    assert lab.read_table("sub-01*run-1_channels.tsv")["status"].tolist() == [
        "bad",
        "good",
    ]
    assert lab.find_file("participants.tsv").read_text().splitlines() == [
        "participant_id\tcode\tdose",
        "sub-01\t007\t1.50",
        "sub-02\tn/a\tn/a",
    ]
    assert lab.find_file("sub-01*scans.tsv").read_text().endswith("\t007\t1.50\n")
    assert bids_errors(lab.bids) == []


def test_unconverted_participant_row_is_kept(lab):
    lab.write_session()
    lab.convert_sources()
    table = "participant_id\tweight\nsub-01\t70\nsub-02\t80\nsub-03\t90\n"
    lab.write_file("participants.tsv", table, lab.bids)
    lab.write_session("S02_d1", lab.make_trials(seed=1))
    lab.convert_sources()
    assert lab.find_file("participants.tsv").read_text() == table


def test_bad_channels_of_a_replaced_recording_are_kept_and_reported(lab):
    lab.write_session()
    lab.convert_sources()
    lab.replace_text("*channels.tsv", "good", "bad")
    assert "another recording" not in str(lab.convert_sources("convert.line_freq = 50"))
    lab.write_session(trials=lab.make_trials(seed=1))
    assert "another recording" in str(lab.convert_sources())
    assert lab.read_table("*channels.tsv")["status"].tolist() == ["bad", "good"]


def test_an_edited_table_is_backed_up_when_its_log_changes(lab):
    trials = lab.write_session()
    lab.convert_sources()
    lab.replace_text("*events.tsv", "\t100\n", "\t999\n")
    edited = lab.find_file("*events.tsv").read_bytes()
    lab.write_session(trials=trials.assign(rating=1))
    assert "was moved to .perclearn/replaced/sub-01" in str(lab.convert_sources())
    assert lab.find_file("replaced/**/*events.tsv").read_bytes() == edited
    assert lab.list_differences() == []


def test_unrecorded_files_with_similar_names_are_kept(lab):
    lab.write_session("S01_d1_r1")
    lab.convert_sources(WITHOUT_RUN)
    stem = "sub-01/ses-1/eeg/sub-01_ses-1_task-fc"
    names = [
        f"{stem}_{end}" for end in ("events.xlsx", "events.tsv.bak", "physio.json")
    ]
    names += [f"{stem}_eeg.edf", "participants.xlsx", "code/perclearn-old.toml"]
    names += ["code/.notes.partial", "sub-01/.download.partial/data"]
    paths = [lab.write_file(name, "{}", lab.bids) for name in names]
    lab.write_session("S01_d1_r1", lab.make_trials(seed=1))
    lab.convert_sources(WITHOUT_RUN)
    lab.convert_sources(WITH_RUN)
    assert [path.read_text() for path in paths] == ["{}"] * len(paths)


def create_link(path, target):
    try:
        path.symlink_to(target, target.is_dir())
    except OSError:
        pytest.skip("symbolic links are not available")


@pytest.mark.parametrize("name", ["sub-01", "sub-01/ses-1/eeg", "code", ".perclearn"])
def test_linked_output_directory_is_rejected(lab, tmp_path, name):
    lab.write_session()
    lab.convert_sources()
    target = (lab.bids / name).rename(tmp_path / "outside")
    create_link(lab.bids / name, target)
    expected = lab.hash_files(target)
    lab.write_session(trials=lab.make_trials(seed=1))
    with pytest.raises(InputError, match="outside the output directory"):
        lab.convert_sources('trials.positive = "car"')
    assert lab.hash_files(target) == expected


def test_the_dataset_root_may_be_a_link(lab, tmp_path):
    (tmp_path / "disk").mkdir()
    create_link(lab.bids, tmp_path / "disk")
    lab.write_session("S01_d1_r1")
    lab.convert_sources(WITHOUT_RUN)
    lab.convert_sources(WITH_RUN)
    assert lab.list_differences(WITH_RUN) == []


@pytest.mark.parametrize("is_absolute", [False, True])
def test_an_external_participants_table_needs_an_explicit_config(lab, is_absolute):
    lab.write_file("S1.csv", lab.make_trials())
    table = lab.write_file("people.csv", "id,age\n1,20\n", lab.source.parent)
    path = table.as_posix() if is_absolute else "../people.csv"
    config = lab.write_file(
        "perclearn.toml", f'[convert]\nlogs = "S1.csv"\nparticipants = "{path}"'
    )
    with pytest.raises(InputError, match="--config"):
        convert_to_bids(lab.source, lab.bids)
    assert not lab.bids.exists()
    convert_to_bids(lab.source, lab.bids, config)
    assert lab.read_table("participants.tsv")["age"].tolist() == [20]


@pytest.mark.parametrize(
    "name", ["S02_d1.vhdr", "S02_d1.eeg", "S02_d1.vmrk", "S02_d1.csv", "people.csv"]
)
def test_a_dangling_source_link_names_datalad_get(lab, name):
    lab.write_session("S01_d1"), lab.write_session("S02_d1", lab.make_trials(seed=1))
    lab.write_file("people.csv", "id,age\n1,20\n2,30\n")
    lab.convert_sources(PARTICIPANTS)
    expected = lab.read_visible_files(lab.bids)
    (lab.source / name).unlink()
    create_link(lab.source / name, lab.source / ".git/annex/objects/key")
    with pytest.raises(InputError, match=f"{name}.*`datalad get`"):
        lab.convert_sources(PARTICIPANTS)
    assert lab.read_visible_files(lab.bids) == expected


def test_unsafe_output_directories_are_rejected(lab):
    lab.write_session()
    lab.convert_sources()
    lock = FileLock(lab.bids / ".perclearn/lock")
    with lock, pytest.raises(InputError, match="another conversion"):
        lab.convert_sources()
    lab.bids = lab.source
    with pytest.raises(InputError, match="is the source directory"):
        lab.convert_sources()
    lab.bids = lab.source.parent / "external"
    lab.write_file("dataset_description.json", "{}", lab.bids)
    with pytest.raises(InputError, match="did not write"):
        lab.convert_sources()


def test_parallel_conversion_matches_serial(lab):
    lab.write_session("S01_d1"), lab.write_session("S02_d1")
    lab.convert_sources()
    expected = lab.hash_files(lab.bids)
    lab.bids = lab.bids.with_name("parallel")
    lab.convert_sources(n_jobs=2)
    assert lab.hash_files(lab.bids) == expected


@pytest.mark.parametrize("is_reconversion", [False, True])
def test_conversion_recovers_from_kill_and_full_disk(tmp_path, is_reconversion):
    pytest.importorskip("resource")
    script = Path(__file__).parents[2] / "validation" / "interrupted_convert.py"
    table = runpy.run_path(script)["run_interruptions"](
        tmp_path, subject_count=2, kill_count=3, is_reconversion=is_reconversion
    )
    assert table["interrupted"].all() and table["equal"].all()
    assert not table["half_written"].any()
