"""Check and lock the output directory, and write the files that runs share."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from ..._errors import InputError
from ..._files import MISSING
from ..._labels import make_natural_key
from ...study._file import (
    STUDY_FILE,
    Study,
    drop_conversion_keys,
    redact_paths,
    to_dict,
)
from .._manifest import check_links, remove_empty_directories, remove_files
from ..bids._dataset import GENERATOR, is_converted
from ..bids._sessions import SessionTime, order_sessions
from ..signals._raw_readers import open_raw
from ._edits import list_rows, read_document, to_columns, write_document
from ._participants import describe_participants, generate_participants
from ._records import RECORD_DIRECTORY, Documents, OutputDataset, RunRecord
from ._run import RunPlan, get_acquisition_time

_README = """{name}

{description}

Each events.tsv has a row per event. A trial's stimulus, response and feedback share
its `trial` number, and its columns stand on the stimulus row. Sessions without a
signal are in beh folders, with a row per trial. Converted with mne-perclearn.
"""
_STUDY_PATH = f"code/{STUDY_FILE}"
_SCANS_PATH = re.compile(r"sub-\w+/(ses-\w+/)?sub-[\w-]+_scans\.tsv")
_OUTPUTS = ("sub-*", "participants.*", "dataset_description.json")
_STAGING_PATTERNS = (
    *(".README", ".dataset_description.json", ".participants.tsv"),
    *(".participants.json", f"code/.{STUDY_FILE}", "sub-*/**/.sub-*"),
    f"{RECORD_DIRECTORY}/.*",
)
"""The stems of the directories that an interrupted atomic write can leave."""


def check_destination(source: Path, root: Path, study: Study) -> None:
    """Raise if converting into ``root`` could overwrite or leak data."""
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Specify a new output directory.")
    if root.resolve() == source.resolve():
        raise InputError(f"{root} is the source directory. Specify another output.")
    check_links(root, [*_OUTPUTS, "code", RECORD_DIRECTORY])
    has_subjects = any(root.glob("sub-*"))
    has_description = (root / "dataset_description.json").exists()
    if (has_subjects or has_description) and not is_converted(root):
        raise InputError(f"{root} has a dataset that `convert` did not write.")
    was_anonymized = OutputDataset(root, study).read_dataset_record().anonymize
    # Tables, records and results keep names and dates after sub-* is deleted.
    remnants = (*_OUTPUTS, f"{RECORD_DIRECTORY}/*.state", "derivatives/*")
    has_remnants = any(any(root.glob(pattern)) for pattern in remnants)
    if was_anonymized != study.convert.anonymize and (
        has_subjects if was_anonymized else has_remnants
    ):
        raise InputError(
            f"{root} has files with no record of anonymize = "
            f"{str(study.convert.anonymize).lower()}, and a mixed dataset could leak "
            "names. Convert into a new directory."
        )


@contextmanager
def lock_dataset(root: Path) -> Iterator[None]:
    """Acquire the dataset's lock, and remove an interrupted conversion's leftovers."""
    (root / RECORD_DIRECTORY).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(root / RECORD_DIRECTORY / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError("another conversion has the lock. Wait for it.") from None
    with lock:
        for pattern in _STAGING_PATTERNS:
            for directory in list(root.glob(f"{pattern}.partial/")):
                shutil.rmtree(directory)
        yield


def start_dataset(dataset: OutputDataset) -> None:
    """Write the description and README."""
    record, study = dataset.read_dataset_record(), dataset.study
    record.anonymize = study.convert.anonymize
    # This also migrates the record while the runs' records still have their old times.
    dataset.write_record("dataset", record)
    name = study.convert.name or study.task
    documents: Documents = {
        "dataset_description.json": {
            "Name": name,
            "BIDSVersion": "1.10.0",
            "DatasetType": "raw",
            "GeneratedBy": [{"Name": GENERATOR, "Version": version("mne-perclearn")}],
        }
    }
    if not any(dataset.root.glob("README.*")):
        text = study.convert.description or f"A two-choice task, {study.task}."
        documents["README"] = _README.format(name=name, description=text)
    dataset.update_documents(record.documents, documents)
    record.documents = dict(sorted((record.documents | documents).items()))
    dataset.write_record("dataset", record)


def finish_dataset(
    dataset: OutputDataset,
    plans: list[RunPlan],
    participants: pd.DataFrame,
    renamed: dict[str, str],
) -> None:
    """Generate the shared files from the records of all the dataset's runs."""
    record, records = dataset.read_dataset_record(), dataset.read_run_records()
    records = {name: records[name] for name in sorted(records, key=make_natural_key)}
    root, study, bases = dataset.root, dataset.study, record.documents
    planned = {plan.run.bids_name for plan in plans if not plan.error}
    other_runs = [name for name in records if name not in planned]
    scan_edits = _read_scan_edits(root, bases, renamed)

    documents = _generate_scans(records, bases)
    for run_record in records.values():
        documents |= run_record.session_documents
    previous = bases.get("participants.tsv", {})
    documents["participants.tsv"] = generate_participants(
        root, participants, previous, other_runs, study
    )
    documents[_STUDY_PATH] = _generate_study(study, plans, other_runs, bases)
    dataset.update_documents(bases, documents)
    columns = read_document(root / "participants.tsv")
    sidecar = {"participants.json": describe_participants(columns)}
    dataset.update_documents(bases, sidecar)
    _write_scan_edits(root, documents, scan_edits)

    empty = [
        name
        for name in documents
        if name.endswith("_scans.tsv") and not list_rows(read_document(root / name))
    ]
    stale = [n for n in bases if n.startswith("sub-") and n not in documents]
    remove_files(root, empty)
    dataset.discard_files(stale, record)
    remove_empty_directories(root, empty + stale)
    record.documents = {
        name: document
        for name, document in sorted((bases | documents | sidecar).items())
        if name not in empty + stale
    }
    dataset.write_record("dataset", record)


def _generate_scans(records: dict[str, RunRecord], bases: Documents) -> Documents:
    rows: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
    rows |= {name: [] for name in bases if _SCANS_PATH.fullmatch(name)}
    for record in records.values():
        for name, filename in record.iterate_scans():
            rows[name].append((filename, record.acquired))
    return {
        name: to_columns(pd.DataFrame(scans, columns=["filename", "acq_time"]))
        for name, scans in rows.items()
    }


def _read_scan_edits(
    root: Path, bases: Documents, renamed: dict[str, str]
) -> dict[str, dict[str, str]]:
    """Collect the edited cells of renamed runs, by the new row key and the column."""
    edits: dict[str, dict[str, str]] = defaultdict(dict)
    for name in filter(_SCANS_PATH.fullmatch, bases if renamed else ()):
        columns: Any = read_document(root / name) if (root / name).exists() else {}
        for column in list(columns)[1:]:
            for key, cell in columns[column].items():
                run = Path(key).name.rpartition("_")[0]
                if run in renamed and cell != bases[name].get(column, {}).get(key):
                    edits[key.replace(run, renamed[run])][column] = cell
    return edits


def _write_scan_edits(
    root: Path, documents: Documents, edits: dict[str, dict[str, str]]
) -> None:
    for name in filter(_SCANS_PATH.fullmatch, documents):
        for key in edits.keys() & list_rows(documents[name]):
            columns: Any = read_document(root / name)
            for column, cell in edits[key].items():
                columns.setdefault(column, {})[key] = cell
            write_document(root / name, columns)


def _generate_study(
    study: Study, plans: list[RunPlan], other_runs: list[str], bases: Documents
) -> dict[str, Any]:
    stored = drop_conversion_keys(study)
    if not study.convert.anonymize:
        return to_dict(stored)
    content = to_dict(redact_paths(stored))
    previous = bases.get(_STUDY_PATH, {}).get("trials", {}).get("sessions", [])
    if not study.trials.sessions and (
        order := _order_by_date(study, plans, other_runs, previous)
    ):
        content.setdefault("trials", {})["sessions"] = order
    return content


def _order_by_date(
    study: Study, plans: list[RunPlan], other_runs: list[str], previous: list[str]
) -> list[str]:
    """Find the order of the sessions, since an anonymized dataset has no dates."""
    plans = [plan for plan in plans if not (plan.error or plan.run.is_calibration)]
    sourceless = {
        match[1]
        for name in other_runs
        if (match := re.search(rf"_ses-([^_]+)_task-{study.task}(_|$)", name))
    }
    labels = {plan.run.entities.get("session", MISSING) for plan in plans} | sourceless
    if len(labels) < 2:
        return []
    times: list[SessionTime] = []
    for plan in plans:
        entities, time = plan.run.entities, plan.acquired
        if plan.run.signal and plan.status == "unchanged":
            time = get_acquisition_time(open_raw(plan.run.signal))
        if time:
            times.append((entities["subject"], entities.get("session", MISSING), time))
    # The previous order substitutes for the dates of runs whose source is missing.
    if sourceless:
        times += [("", label, index) for index, label in enumerate(previous)]
    order = order_sessions(labels, times)
    return order if order != order_sessions(labels, []) else []
