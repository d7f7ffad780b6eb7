"""Rename, remove or keep converted runs that the sources no longer produce.

Such a run is an orphan. It is renamed if its data now have another name, removed if
its source exists but is no longer converted, and kept if its source is missing.
"""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from os.path import lexists
from pathlib import Path

import pandas as pd

from ..._labels import format_items, normalize_label, to_labels
from ...study._file import CALIBRATION_TASK
from ...study._schema import CLOCK_COLUMNS
from .._manifest import compute_digest
from ..signals._raw_readers import list_linked_files
from ..tables._reader import read_bids_table
from ._pairing import SourceListing
from ._records import BACKUP_DIRECTORY, OutputDataset, RunRecord
from ._run import RunPlan
from ._sources import identify_source

_MIN_MATCHING_TRIALS = 20
_RENUMBERED_COLUMNS = ["trial", *CLOCK_COLUMNS]


@dataclass
class OrphanRuns:
    """The orphans by outcome, and the records of all converted runs."""

    records: dict[str, RunRecord]
    renamed: dict[str, str] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    """Runs whose files the user has deleted."""

    def format_notes(self) -> list[str]:
        """Describe the outcomes for the conversion's report."""
        renames = [f"{old} is now {new}." for old, new in self.renamed.items()]
        outcomes = {
            "Removed, since the study file no longer converts them": self.removed,
            "Kept, although their source is missing": self.kept,
        }
        return renames + [f"{k}: {format_items(v)}." for k, v in outcomes.items() if v]

    def is_log_of_kept_run(self, plan: RunPlan) -> bool:
        """Return whether a log-only run has its trials in a kept run's events."""
        if plan.run.signal:
            return False
        entities = _parse_entities(plan.run.bids_name)
        contents = {log.source.content for log in plan.run.logs}
        for name in self.kept:
            record, kept_entities = self.records[name], _parse_entities(name)
            has_same_log = any(log.content in contents for log in record.logs)
            if record.has_signal and (
                entities <= kept_entities
                or (has_same_log and kept_entities <= entities)
            ):
                return True
        return False

    def update_dataset(self, dataset: OutputDataset, plans: list[RunPlan]) -> None:
        """Rename and remove the orphans, and delete the records of deleted runs."""
        for name in self.deleted:
            subject = name.partition("_")[0]
            if not (dataset.root / subject).exists():
                backups = dataset.root / BACKUP_DIRECTORY / subject
                shutil.rmtree(backups, ignore_errors=True)
            dataset.remove_record(name, self.records[name])
        planned = {plan.run.bids_name: plan for plan in plans}
        for name in [*self.removed, *self.renamed]:
            record = self.records[name]
            if successor := self.renamed.get(name):
                _move_editable_files(name, record, planned[successor])
            dataset.discard_files(record.recorded_files, record)
            dataset.remove_record(name, record)


def classify_orphans(
    plans: list[RunPlan], sources: SourceListing, dataset: OutputDataset
) -> OrphanRuns:
    """Compare the dataset's records with the planned runs."""
    orphans = OrphanRuns(dataset.read_run_records())
    runs = {plan.run.bids_name: plan.run for plan in plans}
    candidates = [
        plan
        for plan in plans
        if plan.status == "converted" and _has_new_data(plan, orphans.records)
    ]
    for name, record in orphans.records.items():
        if not any(lexists(dataset.root / file) for file in record.files):
            orphans.deleted.append(name)
            continue
        if name in runs and (runs[name].signal or not record.has_signal):
            continue
        is_same_task = record.task in (dataset.study.task, CALIBRATION_TASK)
        locations = _locate_sources(record, plans, sources)
        is_converted = "converted" in locations
        successors = [
            plan
            for plan in candidates
            if plan.run.bids_name not in orphans.renamed.values()
            and _has_same_data(record, plan)
            # Two tasks can share a recording or a log, but not their trials.
            and (is_same_task or plan.record.table == record.table)
            and (is_same_task or is_converted or locations == {"missing"})
        ]
        if successors:
            best = max(successors, key=lambda plan: _rank_successor(name, record, plan))
            orphans.renamed[name] = best.run.bids_name
        elif is_same_task and (
            locations <= {"converted", "unmatched"}
            or _is_regrouped(record, candidates, dataset.root)
        ):
            orphans.removed.append(name)
        elif is_same_task:
            orphans.kept.append(name)
    return orphans


def _has_new_data(plan: RunPlan, records: dict[str, RunRecord]) -> bool:
    """Return whether the run is new, unfinished, or from other data than before."""
    previous = records.get(plan.run.bids_name, RunRecord())
    if previous.version == 1 or not plan.run.signal:
        is_finished = previous.inputs or previous.version == 1
        return not is_finished or previous.table != plan.record.table
    contents = [[f.content for f in r.recording[:1]] for r in (previous, plan.record)]
    return not previous.inputs or contents[0] != contents[1]


def _has_same_data(record: RunRecord, plan: RunPlan) -> bool:
    study, root = plan.dataset.study, plan.dataset.root
    if record.has_signal != bool(plan.run.signal):
        return False
    if not plan.run.signal:
        return record.table == plan.record.table
    samples = plan.record.recording[0]
    if record.recording:
        previous = record.recording[0]
        return previous.content == samples.content or previous.path == samples.path
    # A record of version 1 hashes the source's sizes and times, and not its content.
    stats = [file.stat() for file in list_linked_files(plan.run.signal)]
    settings = [study.channels, study.convert.line_freq, study.convert.anonymize]
    times = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return record.signal == compute_digest([times, *settings]) or any(
        identify_source(root / name, root).content == samples.content
        for name, file in record.files.items()
        if file.size == samples.size and (root / name).is_file()
    )


def _rank_successor(name: str, record: RunRecord, plan: RunPlan) -> tuple[int, ...]:
    """Prefer equal content, then the same file, and then the closest name."""
    old, new = (
        r.recording[:1] if r.has_signal else r.logs for r in (record, plan.record)
    )
    return (
        [file.content for file in old] == [file.content for file in new],
        [file.location for file in old] == [file.location for file in new],
        len(_parse_entities(name) & _parse_entities(plan.run.bids_name)),
    )


def _locate_sources(
    record: RunRecord, plans: list[RunPlan], sources: SourceListing
) -> set[str]:
    """Classify each source as ``converted``, ``unmatched`` or ``missing``.

    A source that fails to convert counts as missing, so that its run is kept.
    """
    files = [f for plan in plans for f in (*plan.record.recording, *plan.record.logs)]
    converted = {key for file in files for key in (file.location, file.path) if key}
    locations = set()
    for file in record.recording if record.has_signal else record.logs:
        if converted & {file.location, file.path}:
            locations.add("converted")
        elif file.path in sources.unmatched_paths or any(
            identify_source(path, sources.directory, [file]).location == file.location
            for path in sources.unmatched_by_size.get(file.size, ())
        ):
            locations.add("unmatched")
        else:
            locations.add("missing")
    return locations or {"missing"}


def _is_regrouped(record: RunRecord, plans: Collection[RunPlan], root: Path) -> bool:
    """Return whether a log-only run's trials are now split, or merged with others."""
    if record.has_signal or not (root / record.table_file).is_file() or not plans:
        return False
    old = read_bids_table(root / record.table_file)
    new = pd.concat(
        plan.table.dropna(subset="trial").drop_duplicates("trial")
        for plan in plans
        if plan.table is not None
    )
    columns = old.columns.intersection(new.columns).difference(_RENUMBERED_COLUMNS)
    if len(old) < _MIN_MATCHING_TRIALS or len(columns) < 2:
        return False
    old_text, new_text = (
        "\n" + table[columns].apply(to_labels).to_csv(index=False, header=False)
        for table in (old, new.reset_index(drop=True))
    )
    return old_text in new_text


def _parse_entities(name: str) -> set[str]:
    return set(map(normalize_label, name.split("_")))


def _move_editable_files(name: str, record: RunRecord, plan: RunPlan) -> None:
    """Move the orphan's table and sidecars, with manual edits, to its successor."""
    root, new_name = plan.dataset.root, plan.run.bids_name
    directory = Path(plan.record.table_file).parent
    moves = {
        file: (directory / Path(file).name.replace(name, new_name, 1)).as_posix()
        for file in record.recorded_files
        if file.endswith((".tsv", ".json"))
    }
    if not plan.dataset.get_record_path(new_name).exists():
        inherited = RunRecord(
            task=plan.record.task,
            table=record.table,
            table_file=plan.record.table_file,
            files={moves[f]: entry for f, entry in record.files.items() if f in moves},
            documents={moves[f]: base for f, base in record.documents.items()},
        )
        plan.dataset.write_record(new_name, inherited)
    (root / directory).mkdir(parents=True, exist_ok=True)
    # The table moves last, since a run without it would count as deleted.
    for source, target in reversed(moves.items()):
        if (root / source).exists() and not (root / target).exists():
            (root / source).replace(root / target)
