"""The manifest of a converted dataset: what each run was made from, and its files.

Records identify a source by digests only, never by its name.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..._files import read_json, write_json
from ..._labels import format_items
from ...study._file import STUDY_FILE, Study
from .._manifest import hash_file, is_inside, remove_empty_directories, remove_files
from ..signals._raw_readers import HEADER_EXTENSIONS
from ._canonical import RunSummary, describe_columns
from ._edits import read_document, update_document
from ._participants import describe_participants
from ._sources import FileIdentity

RECORD_DIRECTORY = ".perclearn"
BACKUP_DIRECTORY = f"{RECORD_DIRECTORY}/replaced"
RECORD_VERSION = 2
_DERIVED_KEYS = re.compile(
    r"SamplingFrequency|RecordingDuration|.*ChannelCount|TaskName|Manufacturer"
    r"|name|units|sampling_frequency|(low|high)_cutoff"
)

type Documents = dict[str, Any]
"""Parsed text files as they were generated, by path from the root."""
type Record = RunRecord | DatasetRecord


class OutputFile(BaseModel):
    """A signal file or trial table. Only text files have a ``sha256``."""

    size: int
    sha256: str = ""


class RunRecord(BaseModel):
    """What a run was last converted from, and the files that were written for it."""

    version: int = RECORD_VERSION
    task: str = ""
    """The study's task, also in an eye calibration's record."""
    inputs: str = ""
    """Digest of the sources and settings; empty until every file is written."""
    signal: str = ""
    table: str = ""
    table_file: str = ""
    recording: list[FileIdentity] = []
    """The recording's files, of which the first contains the samples."""
    logs: list[FileIdentity] = []
    files: dict[str, OutputFile] = {}
    documents: Documents = {}
    """The run's sidecars."""
    session_documents: Documents = {}
    """The electrode positions, which the session's runs share."""
    acquired: str | None = None
    summary: RunSummary = RunSummary()

    @property
    def signal_files(self) -> list[str]:
        """The paths of the signal files."""
        return [name for name in self.files if name != self.table_file]

    @property
    def recorded_files(self) -> list[str]:
        """The paths of all files that belong to this run alone."""
        return [*self.files, *self.documents]

    @property
    def has_signal(self) -> bool:
        """Whether the run has a recording, and not only logs."""
        return self.table_file.endswith("_events.tsv")

    def iterate_scans(self) -> Iterator[tuple[str, str]]:
        """Yield the path of the run's scans table with each of its ``filename``s."""
        for name in self.signal_files:
            if name.endswith(HEADER_EXTENSIONS):
                *session, datatype, filename = name.split("/")
                scans_file = "/".join([*session, f"{'_'.join(session)}_scans.tsv"])
                yield scans_file, f"{datatype}/{filename}"


class DatasetRecord(BaseModel):
    """The generated content of the files that runs share, by path from the root."""

    version: int = RECORD_VERSION
    anonymize: bool = False
    documents: Documents = {}


@dataclass(frozen=True)
class OutputDataset:
    """A converted dataset's records, and changes to its files that keep edits."""

    root: Path
    study: Study
    notes: list[str] = field(default_factory=list)
    """The remarks for the conversion's report, to which the methods append."""

    def get_record_path(self, name: str) -> Path:
        """Return the path of a run's record, or with ``"dataset"`` of the dataset's."""
        return self.root / RECORD_DIRECTORY / f"{name}.state"

    def write_record(self, name: str, record: Record) -> None:
        """Write a record if it differs from the stored one."""
        content = record.model_dump(mode="json")
        if json.dumps(self._read_content(name)) != json.dumps(content):
            write_json(self.get_record_path(name), content)

    def read_run_record(self, name: str) -> RunRecord:
        """Read a run's record; one that is missing or damaged lists no files."""
        content = self._read_content(name)
        try:
            if "signal_files" in content:
                content = _migrate_run_record(content, name)
            record = RunRecord.model_validate(content)
        except ValidationError, AttributeError, KeyError:
            return RunRecord()
        # Records are untrusted input, so they may list only their own run's files.
        paths = [self.root / file for file in record.recorded_files]
        shared_paths = [self.root / file for file in record.session_documents]
        subject_directory = self.root / name.partition("_")[0]
        if all(path.name.startswith(f"{name}_") for path in paths) and all(
            is_inside(path.parent, subject_directory) for path in paths + shared_paths
        ):
            return record
        return RunRecord()

    def read_run_records(self) -> dict[str, RunRecord]:
        """Read every run's record, by the run's name."""
        paths = sorted((self.root / RECORD_DIRECTORY).glob("sub-*.state"))
        return {path.stem: self.read_run_record(path.stem) for path in paths}

    def read_dataset_record(self) -> DatasetRecord:
        """Read the record of the files that runs share."""
        content = self._read_content("dataset")
        try:
            if content and "version" not in content:
                content = _migrate_dataset_record(content, self.read_run_records())
            return DatasetRecord.model_validate(content)
        except ValidationError, AttributeError:
            return DatasetRecord()

    def has_edits(self, name: str, record: Record) -> bool:
        """Return whether an existing file is unrecorded or differs from its record."""
        if not (path := self.root / name).is_file():
            return False
        if name in record.documents:
            return read_document(path) != record.documents[name]
        entry = record.files.get(name) if isinstance(record, RunRecord) else None
        return entry is None or bool(entry.sha256 and entry.sha256 != hash_file(path))

    def update_documents(self, bases: Documents, documents: Documents) -> None:
        """Write ``documents`` with the manual edits, and note those that conflict."""
        for name, generated in documents.items():
            path = self.root / name
            if conflicts := update_document(path, bases.get(name, {}), generated):
                self.notes.append(
                    f"{path.name}: manual edits override new source values for "
                    f"{format_items(conflicts)}. To discard them, delete the file and "
                    "convert again."
                )

    def discard_files(self, names: Collection[str], record: Record) -> None:
        """Delete files, but move those with manual edits to the backup directory."""
        for name in names:
            path = self.root / name
            if is_inside(path.parent, self.root) and self.has_edits(name, record):
                candidates = (f"{name}.{n}" if n > 1 else name for n in count(1))
                backups = (self.root / BACKUP_DIRECTORY / x for x in candidates)
                backup = next(filterfalse(Path.exists, backups))
                backup.parent.mkdir(parents=True, exist_ok=True)
                path.replace(backup)
                self.notes.append(
                    f"{path.name} is out of date, and may have manual edits. It was "
                    f"moved to {backup.relative_to(self.root).as_posix()}."
                )
        remove_files(self.root, names)

    def remove_record(self, name: str, record: RunRecord) -> None:
        """Delete a run's empty directories, and then its record."""
        remove_empty_directories(self.root, record.recorded_files)
        self.get_record_path(name).unlink(missing_ok=True)

    def _read_content(self, name: str) -> dict[str, Any]:
        try:
            content = read_json(self.get_record_path(name))
        except OSError, ValueError:
            return {}
        return content if isinstance(content, dict) else {}


def infer_base(path: Path) -> Any:
    """Infer the generated part of a sidecar that has no record."""
    document = read_document(path) if path.exists() else {}
    if isinstance(document, str):
        return ""
    descriptions = describe_columns(document)
    return {
        key: value
        for key, value in document.items()
        if _DERIVED_KEYS.fullmatch(key) or value in ("n/a", descriptions.get(key))
    }


def _migrate_run_record(content: dict[str, Any], name: str) -> dict[str, Any]:
    """Convert a record of version 1, which has sizes but no hashes or sidecars."""
    table_file = content["table_file"]
    sizes = content["signal_files"] | {table_file.removesuffix("tsv") + "json": 0}
    text_extensions = (".json", ".tsv", ".vhdr", ".vmrk")
    # A hash that matches no file makes the file count as edited.
    files = {
        file: {"size": size, "sha256": "unknown" * file.endswith(text_extensions)}
        for file, size in sizes.items()
        if Path(file).name.startswith(f"{name}_")
    }
    return content | {
        "version": 1,
        "task": re.sub(r".*_task-|_run-.*", "", name),
        "inputs": "",
        "files": files | {table_file: {"size": 0}},
    }


def _migrate_dataset_record(content: Any, runs: dict[str, RunRecord]) -> dict:
    participants = {
        column: {f"sub-{subject}": cell for subject, cell in cells.items()}
        for column, cells in content.get("participants", {}).items()
    }
    documents: Documents = {
        "dataset_description.json": content.get("description"),
        "README": content.get("readme"),
        f"code/{STUDY_FILE}": content.get("study"),
        "participants.tsv": {"participant_id": {}} | participants,
        "participants.json": describe_participants(participants),
    }
    for record in runs.values():
        for scans_file, row in record.iterate_scans():
            times = documents.setdefault(scans_file, {"filename": {}, "acq_time": {}})
            if record.acquired:
                times["acq_time"][row.rpartition(".")[0]] = record.acquired
    return {
        "anonymize": content.get("anonymize", False),
        "documents": {name: base for name, base in documents.items() if base},
    }
