"""Run the steps that a BIDS dataset needs, and collect their outcomes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

import joblib
from tqdm.auto import tqdm

from .. import io
from .._errors import InputError, format_killed_worker
from ..analyses._registry import load_analyses
from ..io._manifest import is_inside
from ..io.derivatives._root import check_derivative
from ..steps._context import MissingSubject, StudyInputs
from ..steps._step import Step, Unit
from ..steps._survey import CHECKSUMS, find_shared_recordings
from ._bids_inputs import check_stored_study, read_inputs, select_participants
from ._cache import hash_software
from ._derivative_store import DerivativeStore
from ._graph import configure_execution, list_steps
from ._output_directory import initialize_derivative, remove_stale_outputs
from ._schedule import Mapper, open_workers
from ._task import Task


@dataclass
class RunResult:
    """What a run of the pipeline did.

    Attributes
    ----------
    root : Path
        The derivative.
    reports : list of Path
        The group report or, at participant level, the subjects' reports.
    done : list of (str, str, float)
        Each step that ran, for whom, and its seconds. The rest were up to date.
    not_run : dict
        For each step that some of the data could not support, the reason.
    """

    root: Path
    reports: list[Path] = field(default_factory=list)
    done: list[tuple[str, str, float]] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        """Count the steps that ran, and list those that could not and the reports."""
        lines = [f"Steps run: {len(self.done)}." if self.done else "All is up to date."]
        for reason in dict.fromkeys(self.not_run.values()):
            titles = [title for title, text in self.not_run.items() if text == reason]
            lines.append(f"Not run ({reason.rstrip('.')}): {'; '.join(titles)}.")
        return "\n".join(lines + [f"Report: {path}" for path in self.reports])


def run_pipeline(
    bids_root: str | Path,
    output_dir: str | Path | None = None,
    level: Literal["participant", "group"] | None = None,
    *,
    config: str | Path | Mapping[str, Any] | io.Study | None = None,
    participant_label: str | Sequence[str] | None = None,
    n_jobs: int = 1,
    scheduler: str | None = None,
) -> RunResult:
    """Run every analysis that a BIDS dataset supports, and write the reports.

    Work whose inputs and settings are unchanged is skipped, so calling this again
    resumes a run that was stopped.

    Parameters
    ----------
    bids_root : path-like
        The raw dataset.
    output_dir : path-like | None
        The derivative; by default ``derivatives/mne-perclearn`` in the dataset.
    level : "participant" | "group" | None
        By default, both.
    config : path-like | dict | None
        The study file; by default ``code/perclearn.toml`` in the dataset, if any. Only
        one that is given here may name a path outside the dataset.
    participant_label : str | list of str | None
        The subjects to analyse, with or without ``sub-``; by default, all.
    n_jobs : int
        Number of processes, or -1 for one per core. It never changes the numbers.
    scheduler : str | None
        Address of a Dask scheduler whose workers see the same files.

    Returns
    -------
    result : RunResult
        The reports' paths, and what ran.

    Raises
    ------
    InputError
        For a mistake in the arguments or the study file, before anything is
        written; or, after all other work is done, with the recordings that failed.
    """
    if level not in (None, "participant", "group"):
        raise InputError(f"level must be 'participant' or 'group', not {level!r}.")
    if n_jobs == 0 or abs(n_jobs) > 1024:
        raise InputError(f"n_jobs must be from 1 to 1024, or -1, not {n_jobs}.")
    bids_root = Path(bids_root).absolute()
    root = Path(output_dir or bids_root / "derivatives" / "mne-perclearn").absolute()
    study = io.find_study(bids_root, config)
    if output_dir is None and not is_inside(root, bids_root):
        raise InputError(
            f"{root} leads outside the dataset through a link, to {root.resolve()}. To "
            "write there, name it as OUTPUT_DIR."
        )
    check_derivative(root, bids_root)
    inputs = read_inputs(bids_root, study)
    if config is None:
        check_stored_study(inputs)
    if participant_label is not None:
        inputs = select_participants(inputs, participant_label)
    steps = list_steps(study, load_analyses())
    participant_steps = [step for step in steps if step.level != "group"]
    group_steps = [step for step in steps if step.level == "group"]
    datatype = inputs.get_source().datatype
    store = DerivativeStore(root, str(study.task), datatype, hash_software(steps))
    local_core_count = 1 if scheduler else joblib.effective_n_jobs(n_jobs)
    with open_workers(n_jobs, scheduler) as mapper:
        runner = _Runner(inputs, store, mapper, local_core_count, RunResult(root))
        if level == "group":
            runner.drop_unfinished_subjects(participant_steps)
        runner.store = initialize_derivative(store, study, steps, bids_root)
        if level != "group":
            runner.run_steps(participant_steps, all_subjects=participant_label is None)
        if level != "participant":
            runner.drop_shared_recordings()
            runner.run_steps(group_steps, all_subjects=False)
    return runner.collect_result(participant_steps if level == "participant" else steps)


@dataclass
class _Runner:
    """The state of one call of `run_pipeline`."""

    inputs: StudyInputs
    store: DerivativeStore
    mapper: Mapper
    core_count: int
    result: RunResult

    def drop_unfinished_subjects(self, steps: Sequence[Step]) -> None:
        """Drop the subjects whose results are absent, damaged or out of date."""
        reason = "the participant level has not run with these settings"
        unfinished = {
            str(task.unit.subject): MissingSubject(reason, reason)
            for task in self._list_tasks(steps)
            if not task.matches_settings()
        }
        self.inputs = self.inputs.drop_subjects(unfinished)
        if self.inputs.trials.empty:
            raise InputError(
                f"{self.store.root} has no participant results for these settings and "
                "trials. Run the participant level first, or name no level to run both."
            )

    def drop_shared_recordings(self) -> None:
        """Drop the subjects who have the same recording."""
        store = self.store.reload_records()
        checksums = {
            (str(unit.subject), row.session, row.run): row.checksum
            for unit in self.inputs.units_by_level["subject"]
            if store.has_output(CHECKSUMS, unit)
            for row in store.load_table(CHECKSUMS, unit).dropna().itertuples()
        }
        shared = {
            subject: MissingSubject("a duplicate recording", message)
            for subject, message in find_shared_recordings(checksums).items()
        }
        self.inputs = self.inputs.drop_subjects(shared)
        if self.inputs.trials.empty:
            messages = (m.message for m in self.inputs.missing_subjects.values())
            raise InputError("\n".join(dict.fromkeys(messages)))

    def run_steps(self, steps: Sequence[Step], *, all_subjects: bool) -> None:
        """Remove the stale outputs, and run each sequence of steps of one level."""
        record_paths = {task.record_path for task in self._list_tasks(steps)}
        remove_stale_outputs(self.store, record_paths, all_subjects)
        for _, stage in groupby(steps, key=lambda step: step.level):
            self._run_stage(list(stage))

    def collect_result(self, steps: Sequence[Step]) -> RunResult:
        """Add the reports and the reasons to the result; raise if anything failed."""
        store, reports = self.store.reload_records(), self.result.reports
        missing = self.inputs.missing_subjects.items()
        failures = [f"sub-{subject}: {cause.message}" for subject, cause in missing]
        for step in steps:
            units, reasons = self.inputs.units_by_level[step.level], {}
            for unit in units:
                reason, errors, has_outputs = store.read_outcome(step, unit)
                failures += [f"{unit}, {step.title}: {error}" for error in errors]
                if reason:
                    reasons[unit] = reason
                if step is steps[-1] and has_outputs:
                    reports.append(store.get_path(step.outputs[0], unit))
            if reasons:
                self.result.not_run[step.title] = _format_reason(reasons, len(units))
        if failures:
            location = f" The rest is in {reports[0]}." if reports else ""
            heading = f"Some of the work failed.{location}"
            raise InputError("\n- ".join([heading, *failures]))
        return self.result

    def _list_tasks(self, steps: Sequence[Step]) -> list[Task]:
        return [
            Task(self.inputs, self.store, step, unit)
            for step in steps
            for unit in self.inputs.units_by_level[step.level]
        ]

    def _run_stage(self, stage: Sequence[Step]) -> None:
        """Submit one call for each unit that has an out-of-date step in ``stage``."""
        level, pending = stage[0].level, {}
        for unit in self.inputs.units_by_level[level]:
            inputs = self.inputs
            if unit.subject:
                inputs = inputs.select_subjects([unit.subject])
            if not all(Task(inputs, self.store, s, unit).is_current() for s in stage):
                pending[unit] = inputs
        if not pending:
            return
        # Cores that no unit would use go to the windows within each.
        thread_count = max(1, self.core_count // len(pending))
        identifiers = [step.identifier for step in stage]
        calls = [
            (inputs, self.store, identifiers, unit, thread_count)
            for unit, inputs in pending.items()
        ]
        label = f"{stage[0].title}, …"
        try:
            results = self.mapper(_execute_steps, calls)
            for timings in tqdm(results, label, len(calls), unit=level, disable=None):
                self.result.done += timings
        except BrokenExecutor as error:
            tasks = [task for task in self._list_tasks(stage) if task.unit in pending]
            running = [t for t in tasks if t.staging_directory.exists()] or tasks[:1]
            names = " or ".join(f"'{t.step.title}' ({t.unit})" for t in running)
            raise InputError(format_killed_worker(names)) from error


def _execute_steps(
    inputs: StudyInputs,
    store: DerivativeStore,
    identifiers: list[str],
    unit: Unit,
    n_jobs: int,
) -> list[tuple[str, str, float]]:
    """Run some steps for one unit, in this process or in a worker."""
    steps, timings = list_steps(inputs.study, load_analyses()), []
    with configure_execution():
        for step in steps:
            if step.identifier in identifiers:
                start = perf_counter()
                if Task(inputs, store, step, unit, n_jobs).update_outputs():
                    timings.append((step.identifier, str(unit), perf_counter() - start))
    return timings


def _format_reason(reasons: Mapping[Unit, str], unit_count: int) -> str:
    """Return the first reason, with its subject unless every unit has a reason."""
    first, reason = next(iter(reasons.items()))
    if len(reasons) == unit_count:
        return reason
    others = " and others" if len({unit.subject for unit in reasons}) > 1 else ""
    return f"sub-{first.subject}{others}: {reason}"
