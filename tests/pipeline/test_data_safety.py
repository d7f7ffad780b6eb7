"""A run deletes only its outputs, stays inside its directories and leaks no path."""

import json
import os
import shutil
import stat
import subprocess
import sys
import threading
import time
from importlib.metadata import version

import mne
import psutil
import pytest

import mne_perclearn as pl
from mne_perclearn import InputError, io

SESSION = "sub-01/ses-1/eeg/sub-01_ses-1_task-facecar"
requires_symlinks = pytest.mark.skipif(os.name == "nt", reason="links need privileges")


def read_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def store_study(dataset, **changes):
    study = io.find_study(dataset.bids, dataset.make_config(**changes))
    io.write_study(dataset.bids / "code" / "perclearn.toml", study)


def test_user_files_with_similar_names_are_preserved(analyzed_dataset):
    names = [
        "docs/index-annotated.html",
        "docs/sub-03.pdf",
        "docs/figures/group_mine.svg",
        "task-facecar_desc-group_stats.xlsx",
        f"{SESSION}_desc-stimulus_decoding-copy.tsv",
        f"{SESSION}_desc-stimulus_epo-1.fif",
        f"{SESSION}_desc-response_epo.fif",
        "sub-03/beh/sub-03_task-facecar_desc-trials_beh.xlsx",
    ]
    for name in names:
        (analyzed_dataset.root / name).write_text("mine")
    assert analyzed_dataset.run_pipeline().done == []
    shutil.rmtree(analyzed_dataset.bids / "sub-03")
    analyzed_dataset.run_pipeline(settings={"preprocessing": {"lowpass": 30}})
    assert [(analyzed_dataset.root / name).read_text() for name in names] == [
        "mine"
    ] * len(names)
    assert len(list(analyzed_dataset.root.glob("sub-03/**/*.*"))) == 1


def test_user_result_at_an_output_path_is_not_overwritten(analyzed_dataset):
    from mne_bids import BIDSPath

    result = pl.read_discrimination(
        analyzed_dataset.root / f"{SESSION}_desc-stimulus_decoding.tsv"
    )
    entities = dict(subject="01", session="1", task="facecar", description="fast")
    path = pl.write_discrimination(
        result, BIDSPath(root=analyzed_dataset.root, **entities)
    ).fpath
    expected = path.read_bytes()
    contrasts = {"fast": {"by": "response_time < 0.65"}}
    with pytest.raises(InputError, match=r"desc-fast_decoding\.\w+ was not written by"):
        analyzed_dataset.run_pipeline(
            None,
            "participant",
            participant_label="01",
            settings={"analysis": {"contrasts": contrasts}},
        )
    analyzed_dataset.run_pipeline()
    assert path.read_bytes() == expected


def test_results_are_recomputed_without_cache_records(
    analyzed_dataset, reference_dataset
):
    shutil.rmtree(analyzed_dataset.root / ".steps")
    assert analyzed_dataset.run_pipeline().done
    assert analyzed_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_stored_failures_contain_no_absolute_path(small_study, tmp_path, dataset_class):
    bids = shutil.copytree(small_study, tmp_path / "Zebedee Quux [2]" / "bids")
    dataset = dataset_class(bids)
    dataset.edit_table(
        "sub-03/ses-1/eeg/*facecar_events.tsv", lambda t: t.drop(columns="onset")
    )
    for path in bids.glob("sub-*/ses-*/eeg/*facecar_eeg.eeg"):
        path.write_bytes(path.read_bytes()[:4800])
    header = bids / f"{SESSION}_eeg.vhdr"
    text = header.read_text("utf-8")
    header.write_text(
        text.replace("DataFile=", r"DataFile=C:\Zebedee Quux\d "), "utf-8"
    )
    with pytest.raises(InputError, match="sub-02/ses-1/eeg/".replace("/", r"\W")):
        dataset.run_pipeline()
    assert "sub-02_ses-1_task-facecar_eeg.vhdr" in dataset.read_report_text()
    assert "sub-03_ses-1_task-facecar_events.tsv" in dataset.read_report_text()
    for path, content in read_files(dataset.root).items():
        assert b"Quux" not in content and tmp_path.name.encode() not in content, path


@pytest.mark.parametrize(
    "path_kind", ["absolute", "parent", pytest.param("link", marks=requires_symlinks)]
)
def test_external_epochs_require_config_and_leak_no_identifier(
    raw_dataset, reference_dataset, tmp_path, path_kind
):
    external_directory = tmp_path / "Zebedee"
    external_directory.mkdir()
    for session in "12":
        (path,) = reference_dataset.root.glob(
            f"sub-01/ses-{session}/eeg/*stimulus_epo.fif"
        )
        epochs = mne.read_epochs(path)
        epochs.info["subject_info"] = {"last_name": "Zebedee"}
        epochs.info["description"] = "Zebedee"
        epochs.set_annotations(mne.Annotations(0, 1, "Zebedee")).drop([0], "Zebedee")
        epochs.save(external_directory / f"{session}-epo.fif")
    directory = {"absolute": external_directory.as_posix(), "parent": "../Zebedee"}.get(
        path_kind
    )
    if path_kind == "link":
        (raw_dataset.bids / (directory := "clean")).mkdir()
        for path in external_directory.iterdir():
            (raw_dataset.bids / "clean" / path.name).symlink_to(path)
    pattern = f"{directory}/{{session}}-epo.fif"
    store_study(raw_dataset, preprocessing={"cleaned_epochs": pattern})
    with pytest.raises(InputError, match=r"outside the dataset.*--config"):
        raw_dataset.run_pipeline(participant_label="01")
    assert not raw_dataset.root.exists()
    config = raw_dataset.bids / "code" / "perclearn.toml"
    pl.run_pipeline(raw_dataset.bids, config=config, participant_label="01")
    assert len(raw_dataset.read_table("sub-01_ses-1*desc-amplitudes_events.tsv")) > 70
    assert not [
        p for p, data in read_files(raw_dataset.root).items() if b"Zebedee" in data
    ]


@requires_symlinks
@pytest.mark.parametrize(
    "name", ["docs", "docs/figures", "code", ".steps", "sub-01/ses-1", ".."]
)
def test_symlinked_output_directory_is_refused(analyzed_dataset, tmp_path, name):
    directory, external_directory = (
        (analyzed_dataset.root / name).resolve(),
        tmp_path / "outside",
    )
    directory.rename(external_directory)
    directory.symlink_to(external_directory)
    before = read_files(external_directory)
    with pytest.raises(InputError, match="link"):
        analyzed_dataset.run_pipeline(settings={"analysis": {"C": 0.1}})
    assert read_files(external_directory) == before
    if name == "..":
        assert analyzed_dataset.run_pipeline(analyzed_dataset.root).done == []


def annex_signals(bids, pattern):
    """Move files into an object store and link to them, as DataLad does."""
    store = bids / ".git" / "annex" / "objects"
    store.mkdir(parents=True)
    for path in bids.glob(pattern):
        path.rename(store / path.name).chmod(stat.S_IREAD)
        path.symlink_to(os.path.relpath(store / path.name, path.parent))
    return store


@requires_symlinks
@pytest.mark.parametrize("pattern", ["*.eeg", "*_eeg.*", "*_channels.tsv"])
def test_dangling_symlink_error_suggests_datalad_get(
    raw_dataset, reference_dataset, pattern
):
    store = annex_signals(raw_dataset.bids, f"sub-*/*/eeg/{pattern}")
    store.rename(store.with_name("dropped"))
    raw_files = sorted(raw_dataset.bids.glob("sub-*/**/*"))
    with pytest.raises(InputError, match=r"sub-01_ses-1.*datalad get"):
        raw_dataset.run_pipeline()
    assert ("accuracy", "session") in raw_dataset.read_tests().index
    store.with_name("dropped").rename(store)
    if pattern == "*_eeg.*":
        raw_dataset.run_pipeline()
        assert raw_dataset.read_all_tables() == reference_dataset.read_all_tables()
    assert sorted(raw_dataset.bids.glob("sub-*/**/*")) == raw_files


@requires_symlinks
def test_dropped_annex_content_deletes_no_result(analyzed_dataset, reference_dataset):
    store = annex_signals(analyzed_dataset.bids, "sub-*/*/eeg/*.eeg")
    store.rename(store.with_name("dropped"))
    with pytest.raises(InputError, match="datalad get"):
        analyzed_dataset.run_pipeline()
    assert analyzed_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_second_task_preserves_outputs_of_first_task(analyzed_dataset):
    for path in list(
        analyzed_dataset.bids.glob("sub-*/*/eeg/*task-facecar_events.tsv")
    ):
        (path.parents[1] / "beh").mkdir()
        name = path.name.replace("facecar", "other")
        shutil.copy(path, path.parents[1] / "beh" / name)
    before = read_files(analyzed_dataset.root)
    config = analyzed_dataset.make_config() | {"task": "other"}
    (report,) = pl.run_pipeline(analyzed_dataset.bids, config=config).reports
    assert report == analyzed_dataset.root / "docs" / "task-other" / "index.html"
    assert report.with_name("sub-01.html").is_file()
    assert {path: path.read_bytes() for path in before} == before
    assert (
        io.read_study(analyzed_dataset.root / "code/task-other/perclearn.toml").task
        == "other"
    )
    assert analyzed_dataset.run_pipeline().done == []
    assert pl.run_pipeline(analyzed_dataset.bids, config=config).done == []


def test_killed_worker_gives_one_error_that_names_the_step(raw_dataset):
    def kill_workers():
        deadline = time.monotonic() + 240
        while not any(raw_dataset.root.glob(".steps/*/*/*_epochs.partial")):
            assert time.monotonic() < deadline
            time.sleep(0.002)
        for child in psutil.Process(process.pid).children():
            if "LokyProcess" in " ".join(child.cmdline()):
                child.kill()

    command = [sys.executable, "-m", "mne_perclearn.cli", "run", raw_dataset.bids]
    with subprocess.Popen(
        [*command, "--n-jobs", "2"], stderr=subprocess.PIPE
    ) as process:
        kill_thread = threading.Thread(target=kill_workers)
        kill_thread.start()
        message = process.communicate()[1].decode()
        kill_thread.join()
    assert process.returncode == 1
    assert message.count("Error") == 1 and "Traceback" not in message
    assert "'Preprocessing' (sub-0" in message and "fewer jobs" in message


@pytest.mark.parametrize(
    ("library", "expected", "unexpected"),
    [
        ("mne", {"epochs", "category", "groupreport"}, {"learning"}),
        ("numpy", {"epochs", "learning", "statistics"}, set()),
        ("scikit-learn", {"category", "learning"}, set()),
        ("matplotlib", {"subjectreport"}, {"epochs", "category", "learning"}),
    ],
)
def test_library_upgrade_reruns_only_dependent_steps(
    analyzed_dataset, tmp_path, monkeypatch, library, expected, unexpected
):
    metadata = tmp_path / "site" / f"{library.replace('-', '_')}-99.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {library}\nVersion: 99.0\n")
    monkeypatch.syspath_prepend(metadata.parent)
    assert version(library) == "99.0"
    level = None if expected & {"statistics", "groupreport"} else "participant"
    result = analyzed_dataset.run_pipeline(None, level, participant_label="01")
    steps = {step for step, _, _ in result.done}
    assert expected <= steps and not unexpected & steps


def test_link_to_raw_dataset_is_relative(reference_dataset):
    description = json.loads(
        (reference_dataset.root / "dataset_description.json").read_bytes()
    )
    assert description["DatasetLinks"] == {"raw": "../.."}
