"""Convert one run: plan its table, then write what has changed."""

import filecmp
import fnmatch
import hashlib
import shutil
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..._errors import InputError
from ..._files import prefix_errors, write_tsv
from ...study._file import Study
from .._manifest import compute_digest, hash_file, remove_empty_directories
from ..signals._raw_readers import (
    HEADER_EXTENSIONS,
    list_linked_files,
    read_raw_markers,
)
from ._anonymize import list_kept_columns
from ._canonical import build_beh_table, build_events_table, describe_columns
from ._edits import read_document
from ._pairing import SourceRun
from ._records import RECORD_DIRECTORY, OutputDataset, OutputFile, RunRecord, infer_base
from ._sources import identify_source

if TYPE_CHECKING:
    from mne.io import BaseRaw

_SAMPLE_EXTENSIONS = (".eeg", ".dat", ".fdt")
_TEXT_EXTENSIONS = (".tsv", ".vhdr", ".vmrk")


@dataclass
class RunPlan:
    """A run that is ready to be written, is up to date, or has failed."""

    run: SourceRun
    dataset: OutputDataset
    record: RunRecord = field(default_factory=RunRecord)
    table: pd.DataFrame | None = None
    raw: "BaseRaw | None" = None
    """The opened recording without its data, since reading its markers is slow."""
    acquired: pd.Timestamp | None = None
    status: str = "converted"
    error: str = ""


def plan_run(study: Study, root: Path, run: SourceRun) -> RunPlan:
    """Read a run's markers and logs, unless its inputs are unchanged."""
    plan = RunPlan(run, OutputDataset(root, study))
    try:
        if run.error:
            raise InputError(run.error)
        previous = plan.dataset.read_run_record(run.bids_name)
        record = _identify_inputs(run, study, previous)
        is_unchanged = previous.inputs == record.inputs
        if is_unchanged and _is_intact(root, previous, previous.recorded_files):
            previous.recording, previous.logs = record.recording, record.logs
            return replace(plan, record=previous, status="unchanged")
        return _build_table(replace(plan, record=record))
    except InputError as error:
        return replace(plan, status="failed", error=str(error))


def write_run(plan: RunPlan) -> RunPlan:
    """Write a planned run; its record is last, so an interrupted run is repeated."""
    name = plan.run.bids_name
    if plan.status == "unchanged":  # Its source may have been moved.
        plan.dataset.write_record(name, plan.record)
    if plan.status != "converted":
        return plan
    staging_dir = plan.dataset.root / RECORD_DIRECTORY / f".{name}.partial"
    try:
        with prefix_errors(*plan.run.source_paths[:1]):
            _write_files(plan, staging_dir)
    except InputError as error:
        plan.status, plan.error = "failed", str(error)
    finally:
        shutil.rmtree(staging_dir, ignore_errors=True)
    plan.table = plan.raw = None
    return plan


def get_acquisition_time(raw: "BaseRaw") -> pd.Timestamp | None:
    """Return the date and time of a recording's first sample."""
    date = raw.info["meas_date"]
    return date and pd.Timestamp(date) + pd.Timedelta(seconds=raw.first_time)


def _identify_inputs(run: SourceRun, study: Study, previous: RunRecord) -> RunRecord:
    convert = study.convert
    files = list_linked_files(run.signal) if run.signal else []
    files.sort(key=lambda file: file.suffix.lower() not in _SAMPLE_EXTENSIONS)
    with prefix_errors(*run.source_paths[:1]):
        recording = [
            identify_source(file, run.source_dir, previous.recording) for file in files
        ]
    contents = [file.content for file in recording]
    signal_settings = [study.channels, convert.line_freq, convert.anonymize]
    signal = compute_digest([contents, *signal_settings])
    settings = [
        study.model_dump(include={"task", "events", "columns", "values"}),
        study.trials.model_dump(include={"select", "positive", "no_response"}),
        [convert.tolerance, version("mne-perclearn")],
        sorted(list_kept_columns(study)) if convert.anonymize else None,
    ]
    rows = [_hash_table(log.rows) for log in run.logs]
    return RunRecord(
        task=study.task or "",
        inputs=compute_digest([signal, settings, rows]),
        signal=signal,
        recording=recording,
        logs=[log.source for log in run.logs],
    )


def _build_table(plan: RunPlan) -> RunPlan:
    run, study, record = plan.run, plan.dataset.study, plan.record
    if run.signal:
        from ._write_signal import find_datatype, open_source

        raw = open_source(run.signal, study)
        with prefix_errors(*run.source_paths):
            markers, sfreq = read_raw_markers(raw), raw.info["sfreq"]
            plan.table, record.summary = build_events_table(run, markers, sfreq, study)
        plan.acquired = get_acquisition_time(raw)
        if plan.acquired and not study.convert.anonymize:
            record.acquired = plan.acquired.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        plan.raw = None if raw.preload else raw.set_annotations(None)
        name = f"{find_datatype(raw)}/{run.bids_name}_events.tsv"
    else:
        with prefix_errors(*run.source_paths):
            plan.table, record.summary = build_beh_table(run, study)
        name = f"beh/{run.bids_name}_beh.tsv"
    if "category" in plan.table:
        record.summary.categories = plan.table["category"].value_counts().to_dict()
    record.table_file = (run.session_directory / name).as_posix()
    record.table = compute_digest(_hash_table(plan.table))
    return plan


def _write_files(plan: RunPlan, staging_dir: Path) -> None:
    run, record, dataset, root = plan.run, plan.record, plan.dataset, plan.dataset.root
    previous = dataset.read_run_record(run.bids_name)
    staged = _stage_signal(plan, staging_dir, previous)
    # Clear the stored digests of the files that may change, until all are written.
    previous.inputs, previous.signal = "", "" if staged else previous.signal
    _stage_table(plan, staging_dir)
    # An unchanged table is not replaced, since it may have manual edits.
    if previous.table != record.table or not (root / record.table_file).exists():
        staged.append(record.table_file)
        previous.table = ""
    if previous.recorded_files:
        dataset.write_record(run.bids_name, previous)
    stale = [x for x in previous.recorded_files if x not in record.recorded_files]
    # The table is removed first and written last, so it always matches the signal.
    replaced = [
        name
        for name in reversed(staged)
        if (root / name).is_file()
        and not filecmp.cmp(root / name, staging_dir / name, shallow=False)
    ]
    dataset.discard_files(replaced + stale, previous)
    samples = {file.content for file in previous.recording[:1] + record.recording[:1]}
    for name in fnmatch.filter(previous.documents, "*_channels.tsv"):
        if len(samples) > 1 and dataset.has_edits(name, previous):
            dataset.notes.append(
                f"{Path(name).name} keeps manual edits that were made for another "
                "recording. Check its bad channels."
            )
    for name, generated in record.documents.items():
        base = previous.documents.get(name) or infer_base(root / name)
        dataset.update_documents({name: base}, {name: generated})
    for name in staged:
        (staging_dir / name).replace(root / name)
    remove_empty_directories(root, stale)
    dataset.write_record(run.bids_name, record)


def _stage_signal(plan: RunPlan, staging_dir: Path, previous: RunRecord) -> list[str]:
    """Record the signal's files, and write them to ``staging_dir`` if they changed."""
    run, record, dataset = plan.run, plan.record, plan.dataset
    if not run.signal:
        return []
    is_unchanged = previous.signal == record.signal
    if is_unchanged and _is_intact(dataset.root, previous, previous.signal_files):
        record.files = {name: previous.files[name] for name in previous.signal_files}
        record.documents = dict(previous.documents)
        record.session_documents = previous.session_documents
        return []
    from ._write_signal import open_source, write_signal

    raw = open_source(run.signal, dataset.study) if plan.raw is None else plan.raw
    try:
        paths = write_signal(raw, run, dataset.study, staging_dir)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"mne-bids cannot write it: {error}") from None
    # The header is moved last, since a run counts as a recording once it exists.
    for path in sorted(paths, key=lambda path: path.suffix in HEADER_EXTENSIONS):
        name = path.relative_to(staging_dir).as_posix()
        if not path.name.startswith(f"{run.bids_name}_"):
            record.session_documents[name] = read_document(path)
        elif path.suffix in (".json", ".tsv"):
            record.documents[name] = read_document(path)
        else:
            record.files[name] = _describe_output(path)
    return list(record.files)


def _stage_table(plan: RunPlan, staging_dir: Path) -> None:
    """Record the trial table and its sidecar, and write it to ``staging_dir``."""
    record, name = plan.record, plan.record.table_file
    assert plan.table is not None
    write_tsv(staging_dir / name, plan.table)
    record.files[name] = _describe_output(staging_dir / name)
    task = {} if plan.run.signal else {"TaskName": plan.run.entities["task"]}
    sidecar = describe_columns(plan.table.columns) | task
    record.documents[name.removesuffix("tsv") + "json"] = sidecar


def _describe_output(path: Path) -> OutputFile:
    sha256 = hash_file(path) if path.suffix in _TEXT_EXTENSIONS else ""
    return OutputFile(size=path.stat().st_size, sha256=sha256)


def _hash_table(table: pd.DataFrame) -> list[Any]:
    cells = pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes()
    return [list(table.columns), hashlib.sha256(cells).hexdigest()]


def _is_intact(root: Path, record: RunRecord, names: list[str]) -> bool:
    """Return whether the files exist; only text files may differ in size."""
    sizes = {name: file.size for name, file in record.files.items() if not file.sha256}
    return all(
        (root / name).is_file()
        and (name not in sizes or (root / name).stat().st_size == sizes[name])
        for name in names
    )
