"""Find a BIDS dataset's recordings and their sidecars."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from os.path import lexists
from pathlib import Path
from typing import Any

from ..._errors import InputError
from ..._files import MISSING, check_content, read_json
from ..._labels import (
    find_label,
    format_items,
    make_natural_key,
    normalize_label,
    suggest_name,
    to_label,
)
from ...study._file import CALIBRATION_TASK, Study
from ..signals._raw_readers import list_companion_files

GENERATOR = "mne-perclearn"
_SIGNAL = re.compile(r"(eeg|meg)\.(vhdr|edf|bdf|set|fif|ds|con|sqd)", re.I)
_DATA = re.compile(rf"(events|beh)\.tsv|(?i:{_SIGNAL.pattern})")
_NAME = re.compile(r"((?:[a-zA-Z]+-[^_]+_)*)([a-zA-Z]+\..+)")


@dataclass(frozen=True)
class Recording:
    """One run of a task in a BIDS dataset, with or without a signal.

    Attributes
    ----------
    subject, session, run : str
        Labels without their prefix; ``"n/a"`` where the dataset has none.
    task, datatype : str
        As in the file's path.
    signal : pathlib.Path | None
        The file that MNE opens.
    is_calibration : bool
        Whether this is an eye calibration.
    signal_files : tuple of pathlib.Path
        Every file that `read_recording` reads.
    table_files : tuple of pathlib.Path
        Every file that `read_trials` reads for this run.
    """

    subject: str
    session: str
    run: str
    task: str
    datatype: str
    signal: Path | None
    is_calibration: bool
    signal_files: tuple[Path, ...]
    table_files: tuple[Path, ...]


@dataclass(frozen=True, eq=False)
class _BIDSFile:
    path: Path
    entities: dict[str, str]
    ending: str
    """The suffix with the extension, such as ``events.tsv``."""
    scope: list[_BIDSFile]
    """The files of this and the parent directories, the most specific last."""

    def find_inherited(self, ending: str) -> list[Path]:
        """List the files with ``ending`` that apply, the most specific last."""
        return [
            file.path
            for file in self.scope
            if file.ending == ending and file.entities.items() <= self.entities.items()
        ]


def is_converted(root: Path) -> bool:
    """Return whether `convert` wrote this dataset."""
    tools = read_sidecars([root / "dataset_description.json"]).get("GeneratedBy")
    return (root / ".perclearn").is_dir() or any(
        isinstance(tool, dict) and tool.get("Name") == GENERATOR for tool in tools or ()
    )


def list_subjects(root: Path) -> list[str]:
    """Return the labels of the ``sub-*`` directories."""
    return [path.name[4:] for path in root.glob("sub-*") if path.is_dir()]


def list_sessions(root: Path) -> list[str]:
    """Return each session's most frequent spelling, such as ``01`` or ``1``."""
    counts = Counter(path.name[4:] for path in sorted(root.glob("sub-*/ses-*/")))
    labels = [label for label, _ in reversed(counts.most_common())]
    return list({normalize_label(label): label for label in labels}.values())


def list_tasks(root: Path) -> list[str]:
    """List the tasks that have trials or signals, except the eye calibration."""
    files = list(_iterate_data_files(root, None))
    tables = [file for file in files if not _SIGNAL.fullmatch(file.ending)]
    tasks = {file.entities.get("task", "") for file in tables or files}
    return sorted(tasks - {CALIBRATION_TASK, ""})


def find_only_task(root: Path) -> str:
    """Return the dataset's task, or raise if it has several or none."""
    if len(tasks := list_tasks(root)) != 1:
        raise InputError(
            f"The tasks in {root} are: {format_items(tasks)}. Set one as `task` in a "
            "study file, which `mne-perclearn init` drafts."
        )
    return tasks[0]


def list_recordings(
    bids_root: str | Path, study: Study, *, subjects: Collection[str] | None = None
) -> list[Recording]:
    """List the runs of the study's task and of its eye calibration.

    Parameters
    ----------
    bids_root : path-like
        The dataset.
    study : Study
        The settings, from `find_study`.
    subjects : list of str | None
        The subjects to list; by default, all.

    Returns
    -------
    list of Recording
        In natural order of subject, session and run.
    """
    root = Path(bids_root)
    task, sessions = study.task or find_only_task(root), list_sessions(root)
    groups: dict[tuple[str, ...], list[_BIDSFile]] = {}
    for file in _iterate_data_files(root, subjects):
        subject, session, run, file_task = (
            file.entities.get(name, MISSING) for name in ("sub", "ses", "run", "task")
        )
        if file_task in (task, CALIBRATION_TASK):
            key = subject, find_label(session, sessions) or session, run, file_task
            groups.setdefault(key, []).append(file)
    order = sorted(groups, key=lambda key: list(map(make_natural_key, key)))
    recordings = [r for key in order if (r := _make_recording(key, groups[key]))]
    if subjects is None and all(r.is_calibration for r in recordings):
        hint = suggest_name(task, list_tasks(root))
        raise InputError(f"{root} has no recording of the task {task!r}. {hint}")
    headers = [r.signal for r in recordings if r.signal]
    if not any(
        path.suffix != ".vhdr" or lexists(path.with_suffix(".eeg")) for path in headers
    ):
        # A dataset shared without its signals often keeps their small text headers.
        return [replace(r, signal=None, signal_files=()) for r in recordings]
    return recordings


def select_files(files: Collection[Path], ending: str) -> list[Path]:
    """Return the files with a suffix and extension, such as ``events.json``."""
    return [path for path in files if path.name.rpartition("_")[2] == ending]


def read_sidecars(files: Collection[Path]) -> dict[str, Any]:
    """Merge JSON files, the most specific last; missing files are skipped."""
    merged: dict[str, Any] = {}
    for path in filter(lexists, files):
        check_content(path)
        try:
            merged |= read_json(path)
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: this is not valid JSON ({error}).") from None
    return merged


def _list_files(directory: Path, parent_scope: list[_BIDSFile]) -> list[_BIDSFile]:
    """Return ``parent_scope`` followed by the files of ``directory``."""
    scope, files = list(parent_scope), []
    for path in sorted(directory.iterdir()):
        if name := _NAME.fullmatch(path.name):
            pairs = re.findall(r"([a-zA-Z]+)-([^_]+)_", name[1])
            # `space` distinguishes electrode files, and does not restrict inheritance.
            entities = {key: label for key, label in pairs if key != "space"}
            files.append(_BIDSFile(path, entities, name[2], scope))
    scope += sorted(files, key=lambda file: file.path.name.count("_"))
    return scope


def _iterate_data_files(
    root: Path, subjects: Collection[str] | None
) -> Iterator[_BIDSFile]:
    """Yield the signal files and trial tables in the subjects' datatype directories."""
    root_scope, labels = _list_files(root, []), list_subjects(root)
    for label in labels if subjects is None else _find_subjects(subjects, labels):
        subject = root / f"sub-{label}"
        scopes = {subject: _list_files(subject, root_scope)}
        scopes |= {p: _list_files(p, scopes[subject]) for p in subject.glob("ses-*/")}
        for parent, scope in scopes.items():
            for directory in (p for p in parent.glob("*/") if p.name.isalpha()):
                files = _list_files(directory, scope)[len(scope) :]
                files = [file for file in files if _DATA.fullmatch(file.ending)]
                yield from (file for file in files if file.entities.get("sub") == label)


def _find_subjects(subjects: Collection[str], labels: Collection[str]) -> set[str]:
    matches = set()
    for subject in [subjects] if isinstance(subjects, str) else subjects:
        if not (match := find_label(label := to_label(subject), labels)):
            hint = suggest_name(label, sorted(labels))
            raise InputError(f"There is no subject {label!r}. {hint}")
        matches.add(match)
    return matches


def _make_recording(key: tuple[str, ...], files: list[_BIDSFile]) -> Recording | None:
    signals = [file for file in files if _SIGNAL.fullmatch(file.ending)]
    splits = [file.path for file in signals if int(file.entities.get("split", 1)) > 1]
    signals = [file for file in signals if file.path not in splits]
    events = [file for file in files if file.ending == "events.tsv"]
    logs = [file for file in files if file.ending == "beh.tsv"]
    # Simultaneous modalities repeat the events; those of EEG or MEG take precedence.
    meeg_events = [file for file in events if file.path.parent.name in ("eeg", "meg")]
    if not (candidates := signals or meeg_events or events or logs):
        return None
    for duplicates in (candidates, logs):
        if len(duplicates) > 1:
            raise InputError(
                f"{duplicates[0].path} and {duplicates[1].path} have the same subject, "
                "session and run. Give each a distinct run number."
            )
    file = candidates[0]
    tables = file.find_inherited("events.tsv")[-1:]
    tables += file.find_inherited("events.json") if tables else []
    signal_files: list[Path] = []
    if signals:
        signal_files = [file.path, *list_companion_files(file.path), *splits]
        signal_files += tables[:1]
        signal_files += file.find_inherited(file.ending.partition(".")[0] + ".json")
        for ending in ("channels.tsv", "electrodes.tsv", "coordsystem.json"):
            signal_files += file.find_inherited(ending)[-1:]
    for log in logs:
        tables += [log.path, *log.find_inherited("beh.json")]
    tables += file.find_inherited("scans.tsv") + file.find_inherited("sessions.tsv")
    subject, session, run, task = key
    return Recording(
        *(subject, session, run, task, file.path.parent.name),
        signal=file.path if signals else None,
        is_calibration=task == CALIBRATION_TASK,
        signal_files=tuple(dict.fromkeys(filter(lexists, signal_files))),
        table_files=tuple(tables),
    )
