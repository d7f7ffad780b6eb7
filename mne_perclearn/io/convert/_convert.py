"""Convert a source directory of recordings and logs to BIDS, and report on it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from ..._errors import InputError, format_killed_worker
from ..._files import prefix_errors
from ..._labels import format_items
from ...study._file import STUDY_FILE, Config, Study, is_external_path, to_study
from ..markers._roles import TRIAL_ROLES, check_listed_markers
from ._anonymize import check_anonymous_labels
from ._canonical import RunSummary
from ._metadata import check_destination, finish_dataset, lock_dataset, start_dataset
from ._orphans import classify_orphans
from ._pairing import SourceListing
from ._participants import read_source_participants
from ._records import OutputDataset
from ._run import RunPlan, plan_run, write_run

DEFAULT_TASK = "main"


@dataclass(frozen=True)
class Conversion:
    """What `convert_to_bids` did, or would do. Its string is the report.

    Attributes
    ----------
    bids_root : pathlib.Path
        The dataset.
    table : pandas.DataFrame
        A row per run: ``recording``, ``source``, ``status``, ``trials``, ``matched``,
        ``lost_rows`` (the log's rows that have no marker), ``extra_onsets`` (the
        markers that have no row), ``timing_error`` (the largest, in seconds) and
        ``columns`` (those copied from the log).
    notes : list of str
        Remarks on the whole study.
    """

    bids_root: Path
    table: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        lines = [line for run in self.table.itertuples() for line in _format_run(run)]
        if copied := dict.fromkeys(n for names in self.table["columns"] for n in names):
            names = format_items(copied, len(copied))
            lines.append(f"Columns copied from the logs: {names}.")
        counts = self.table["status"].value_counts(sort=False)
        total = ", ".join(f"{count} {status}" for status, count in counts.items())
        lines += [*self.notes, f"Runs in {self.bids_root}: {total or 'none'}."]
        return "\n".join(lines)


def convert_to_bids(
    source_dir: str | Path,
    bids_root: str | Path,
    config: Config | None = None,
    *,
    dry_run: bool = False,
    n_jobs: int = 1,
) -> Conversion:
    """Convert recordings and logs to a BIDS dataset in the canonical layout.

    Source files are only read. Converting again skips the runs that have not changed,
    and produces the dataset that a first conversion would, plus the manual edits and
    the runs whose source is missing.

    Parameters
    ----------
    source_dir : path-like
        The directory of the recordings and logs.
    bids_root : path-like
        The output directory: a new one, or one from an earlier conversion.
    config : path-like | dict | Study | None
        The study file; by default, ``perclearn.toml`` in ``source_dir``.
    dry_run : bool
        Read, align and report, but write nothing.
    n_jobs : int
        The number of runs to convert in parallel; -1 uses every core.

    Returns
    -------
    Conversion
        The report, with a row per run in its ``table``.

    Raises
    ------
    InputError
        If any run failed. The others are converted first.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> with tempfile.TemporaryDirectory() as source:
    ...     log = pd.DataFrame({"category": ["up", "down"], "choice": "up"})
    ...     log.to_csv(Path(source, "s01.csv"), index=False)
    ...     config = {"task": "dots", "convert": {"logs": "s{subject}.csv"}}
    ...     report = convert_to_bids(source, Path(source, "bids"), config)
    >>> report.table[["recording", "trials"]].values.tolist()
    [['sub-01_task-dots', 2]]
    """
    source, root = Path(source_dir), Path(bids_root)
    study = _load_study(source, config)
    check_destination(source, root, study)
    sources = SourceListing(source, study)
    runs, failures, notes = sources.runs, sources.failures, sources.notes
    dataset = OutputDataset(root, study, notes)
    if study.convert.anonymize:
        check_anonymous_labels(run.entities for run in runs)
    subjects = {run.entities["subject"] for run in runs}
    participants = read_source_participants(source, root, subjects, study, notes)
    read = partial(plan_run, study, root.absolute())
    plans = _map_runs(read, runs, n_jobs, "Reading")
    notes += _check_markers(plans, study)
    orphans = classify_orphans(plans, sources, dataset)
    plans = [plan for plan in plans if not orphans.is_log_of_kept_run(plan)]
    notes += orphans.format_notes()
    counts = sum((Counter(p.record.summary.categories) for p in plans), Counter[str]())
    if sizes := [f"{label} ({n})" for label, n in counts.most_common()]:
        notes.append(f"Trials by category: {format_items(sizes, 12)}.")
    if dry_run:
        for plan in plans:
            plan.status = "to convert" if plan.status == "converted" else plan.status
        notes.append("This was a dry run: nothing was written.")
    elif any(plan.status != "failed" for plan in plans):
        with prefix_errors(root), lock_dataset(root):
            start_dataset(dataset)
            orphans.update_dataset(dataset, plans)
            is_parallel = sum(plan.status == "converted" for plan in plans) > 1
            plans = _map_runs(write_run, plans, n_jobs if is_parallel else 1, "Writing")
            notes += [note for plan in plans for note in plan.dataset.notes]
            finish_dataset(dataset, plans, participants, orphans.renamed)
    report = Conversion(root, _tabulate_runs(plans), notes)
    if failures := failures + [plan.error for plan in plans if plan.error]:
        others = f"{report}\n\n" if len(failures) < len(plans) else ""
        lines = "\n".join(f"- {failure}" for failure in failures)
        raise InputError(f"{others}Not converted:\n{lines}")
    return report


def _load_study(source: Path, config: Config | None) -> Study:
    if config is None and not (source / STUDY_FILE).is_file():
        raise InputError(
            f"There is no study file {source / STUDY_FILE}. Draft one with "
            f"`mne-perclearn init {source}`, or specify another with --config."
        )
    study = to_study(source / STUDY_FILE if config is None else config)
    if config is None and is_external_path(study.convert.participants or ""):
        raise InputError(
            f"{source / STUDY_FILE}: `participants` is a path outside the source "
            "directory. If you trust this study file, pass it with --config."
        )
    return study.model_copy(update={"task": study.task or DEFAULT_TASK})


def _check_markers(plans: list[RunPlan], study: Study) -> Iterator[str]:
    """Raise for a mistyped marker, and yield a note on the other unused entries."""
    for is_calibration, roles in ((False, TRIAL_ROLES), (True, ["calibration"])):
        records = [p.record for p in plans if p.run.is_calibration == is_calibration]
        markers = {marker for record in records for marker in record.summary.markers}
        if markers and (unused := check_listed_markers(study.events, markers, roles)):
            yield f"No recording has the listed markers {format_items(unused)}."


def _map_runs(
    function: Callable[[Any], RunPlan], items: Sequence[Any], n_jobs: int, title: str
) -> list[RunPlan]:
    results: Iterable[RunPlan] = map(function, items)
    if n_jobs != 1 and len(items) > 1:
        from joblib import Parallel, delayed

        results = Parallel(n_jobs, return_as="generator")(map(delayed(function), items))
    options = {"leave": False, "unit": "run", "disable": None}
    try:
        return list(tqdm(results, title, len(items), **options))
    except BrokenExecutor as error:
        raise InputError(format_killed_worker(f"'{title} the runs'")) from error


def _tabulate_runs(plans: list[RunPlan]) -> pd.DataFrame:
    """Return `Conversion.table`."""
    rows = []
    for plan in plans:
        paths, directory = plan.run.source_paths, plan.run.source_dir
        source = ", ".join(path.relative_to(directory).as_posix() for path in paths)
        row = {"recording": plan.run.bids_name, "source": source, "status": plan.status}
        rows.append(row | asdict(plan.record.summary))
    columns = ["recording", "source", "status", *asdict(RunSummary())]
    table = pd.DataFrame(rows, columns=columns).drop(columns=["markers", "categories"])
    return table.astype({"matched": "Int64", "timing_error": float})


def _format_run(run: Any) -> Iterator[str]:
    line = f"{run.recording} ({run.source}): {run.status}"
    if run.trials and run.status != "failed":
        line += f", {run.trials} trials"
    if pd.notna(run.timing_error):
        error_ms = 1000 * run.timing_error
        line += f", {run.matched} matched, timing error up to {error_ms:.1f} ms"
    elif pd.notna(run.matched):
        line += f", {run.matched} matched by order"
    yield line
    if run.lost_rows:
        rows = format_items(run.lost_rows, 20)
        yield f"  unmatched log rows, kept with no onset: {rows}"
    if run.extra_onsets:
        onsets = format_items([round(onset, 3) for onset in run.extra_onsets], 20)
        yield f"  unmatched markers, which make no trial, at: {onsets} s"
