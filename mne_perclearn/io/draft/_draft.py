"""Draft a study file for a source directory or a BIDS dataset."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ..._files import MISSING
from ..._labels import format_items, make_natural_key
from ...study._file import CALIBRATION_TASK, Study
from ..bids._dataset import list_recordings, list_tasks, select_files
from ..bids._event_codes import has_redundant_codes
from ..bids._sessions import session_numbers
from ..convert._sources import find_sources, list_files
from ..signals._raw_readers import list_companion_files, read_raw_markers
from ..tables._reader import WORKBOOK_EXTENSIONS, read_bids_table, read_source_table
from ._paths import guess_patterns
from ._tables import (
    draft_bids_events,
    draft_calibration,
    draft_columns,
    draft_events,
    format_toml,
)

_SIGNAL = re.compile(r".*\.(vhdr|edf|bdf|set|fif|gdf|cnt|mff|ds|cdt)", re.I)
_TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", *WORKBOOK_EXTENSIONS)
_MAX_FILES = 200
_FINAL_SECTIONS = [
    "",
    "[preprocessing]",
    '# reference = "recorded"  # default: "average", for a full electrode cap',
    "",
    "[analysis]",
    '# between = "group"  # a column of the participants table',
]


def draft_study(path: str | Path) -> str:
    """Draft a study file with the markers, columns and counts of a directory.

    Parameters
    ----------
    path : path-like
        A source directory, or the root of a BIDS dataset.

    Returns
    -------
    str
        Valid TOML. Settings that cannot be inferred are commented out.
    """
    directory = Path(path)
    has_description = (directory / "dataset_description.json").exists()
    is_bids = has_description and any(directory.glob("sub-*"))
    lines = _draft_bids(directory) if is_bids else _draft_source(directory)
    return "\n".join([*lines, *_FINAL_SECTIONS]) + "\n"


def _draft_source(directory: Path) -> list[str]:
    files = list_files(directory)
    signals = [file for file in files if _SIGNAL.fullmatch(file)]
    companions = {x for file in signals for x in list_companion_files(directory / file)}
    signals = [file for file in signals if directory / file not in companions]
    calibrations = _filter_names(signals, r"eyes|eyecal|calib|eog")
    calibrations = calibrations if calibrations != signals else []
    signals = [file for file in signals if file not in calibrations]
    tables = [file for file in files if Path(file).suffix.lower() in _TABLE_EXTENSIONS]
    participants = _filter_names(tables, r"participants|subjects|demograph")[:1]
    skipped = participants + _filter_names(tables, r"readme|licen[cs]e|changes")
    tables = [file for file in tables if file not in skipped]

    problems: list[str] = []
    logs, rows = _find_logs(directory, tables, problems)
    if not signals and not logs:
        reasons = " ".join(problems[:3])
        raise InputError(f"{directory} has no recording and no log. {reasons}".strip())
    markers = _read_files(directory, signals, _read_markers, problems)
    eye_markers = _read_files(directory, calibrations[:1], _read_markers, problems)
    task = re.sub(r"[^A-Za-z0-9]", "", directory.resolve().name)[:64]
    task = "main" if task in ("", "source", CALIBRATION_TASK) else task
    lines = [
        "# Save this as perclearn.toml in the source directory. Resolve each TO DO.",
        f"task = {format_toml(task)}",
        "",
        "[convert]",
        *_draft_key("recordings", signals),
        *_draft_key("calibration", calibrations),
        *_draft_key("logs", logs),
        *(f"participants = {format_toml(file)}" for file in participants),
        *["# line_freq = 50  # of the mains, in Hz"] * bool(signals),
        "# anonymize = true  # copy no dates, comments or unused columns",
        *("# " + " ".join(problem.split()) for problem in problems[:20]),
    ]
    if markers:
        lines += draft_events(pd.concat(markers.values()))
        for texts in eye_markers.values():
            lines += draft_calibration(texts)
    patterns = guess_patterns(signals or logs)
    if logs:
        in_path = signals or any("{subject}" in pattern for pattern in patterns)
        skip = ["subject"] * bool(in_path) + ["onset"] * (not signals)
        lines += draft_columns(rows, skip, has_markers=bool(signals))
    sources = find_sources(directory, signals or logs, patterns, "recordings")
    sessions = {source.entities.get("session", "1") for source in sources}
    has_order = "".join(sessions).isdigit()
    return lines + _draft_trials(set() if has_order else sessions)


def _draft_bids(root: Path) -> list[str]:
    if not (tasks := list_tasks(root)):
        raise InputError(f"{root} has no events.tsv, beh.tsv or recording of any task.")
    runs = {task: list_recordings(root, Study(task=task)) for task in tasks}
    task = max(tasks, key=lambda task: len(runs[task]))
    recordings = [recording for recording in runs[task] if not recording.is_calibration]
    subject_count = len({recording.subject for recording in recordings})
    lines = [
        "# Save this anywhere, resolve each TO DO, and pass it to `run` with --config.",
        f"task = {format_toml(task)}  # {len(recordings)} runs of {subject_count} "
        f"subjects; the tasks are {format_items(tasks)}",
    ]
    if len(recordings) > _MAX_FILES:
        lines.append(f"# The counts are of the first {_MAX_FILES} runs.")
    files = [path for run in recordings[:_MAX_FILES] for path in run.table_files]
    event_tables, log_tables = (
        [read_bids_table(path) for path in select_files(files, ending)]
        for ending in ("events.tsv", "beh.tsv")
    )
    events, logs = _concat_tables(event_tables), _concat_tables(log_tables)
    # mne-bids numbers `value` per file, so only the names are stable between files.
    lines += draft_bids_events(events, prefer_names=has_redundant_codes(event_tables))
    table = logs if len(logs) else events
    lines += draft_columns(table, ["subject", "onset"], has_markers=len(events) > 0)
    try:
        session_numbers(root, Study(task=task))
    except InputError:
        return lines + _draft_trials({r.session for r in recordings} - {MISSING})
    return lines + _draft_trials(set())


def _filter_names(files: Sequence[str], words: str) -> list[str]:
    return [file for file in files if re.search(words, Path(file).name, re.I)]


def _read_markers(path: Path) -> pd.Series:
    from ..convert._write_signal import open_source

    return read_raw_markers(open_source(path, Study()))["marker"]


def _read_files[Content](
    directory: Path,
    files: Sequence[str],
    read: Callable[[Path], Content],
    problems: list[str],
) -> dict[str, Content]:
    contents = {}
    for file in files[:_MAX_FILES]:
        try:
            contents[file] = read(directory / file)
        except InputError as error:
            problems.append(f"Not read: {error}")
    if len(files) > _MAX_FILES:
        problems.append(f"The counts are of {_MAX_FILES} of the {len(files)} files.")
    return contents


def _find_logs(
    directory: Path, files: list[str], problems: list[str]
) -> tuple[list[str], pd.DataFrame]:
    """Return the largest set of files that share most columns, and their rows."""
    tables = _read_files(directory, files, read_source_table, problems)
    names = {file: set(table) for file, table in tables.items() if table.shape[1] > 1}
    clusters = (
        [file for file, other in names.items() if 2 * len(x & other) > len(x | other)]
        for x in names.values()
    )
    logs = max(clusters, key=len, default=[])
    if others := [file for file in names if file not in logs]:
        problems.append(f"Tables with other columns: {format_items(others)}.")
    # Unread files are logs too, if their names differ only in their numbers.
    templates = {re.sub(r"[0-9]+", "0", file) for file in logs}
    unread = [f for f in files[_MAX_FILES:] if re.sub(r"[0-9]+", "0", f) in templates]
    return logs + unread, _concat_tables(tables[file] for file in logs)


def _concat_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def _draft_key(key: str, files: list[str]) -> list[str]:
    if not (patterns := guess_patterns(files)):
        return []
    value = format_toml(patterns[0] if len(patterns) == 1 else patterns)
    return [f"{key} = {value}  # {len(files)} found, such as {files[0]!r}"]


def _draft_trials(unordered_sessions: set[str]) -> list[str]:
    labels = format_toml(sorted(unordered_sessions, key=make_natural_key))
    sessions = f"# sessions = {labels}  # TO DO: sort, unless the recordings are dated"
    return [
        "",
        "[trials]",
        "# select = \"phase != 'practice'\"  # which rows are trials",
        '# exclude = "response_time < 0.15"  # omitted from the results, and counted',
        '# positive = "face"  # default: the last category in sorted order',
        "# infer_choice = true  # if the task was to name the category",
        *([sessions] if unordered_sessions else []),
    ]
