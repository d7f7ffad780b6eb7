"""Read the inputs of a study from a BIDS dataset."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from .. import io
from .._errors import InputError
from .._files import read_json
from ..io._manifest import is_inside
from ..io.bids._source import make_source
from ..steps._context import MissingSubject, StudyInputs
from ..steps._step import format_run
from ..study._design import make_design
from ..study._file import STUDY_FILE, Study
from ..study._trial_table import match_labels
from ._task import scrub_paths

_MIN_DISTINCT_TIMES = 20


def read_inputs(root: Path, study: Study) -> StudyInputs:
    """Read the trials of all subjects, and check the study file against them."""
    recordings = io.list_recordings(root, study)
    trials, missing = _read_trials(root, study, {r.subject for r in recordings})
    has_signal = {(r.subject, r.session, r.run) for r in recordings if r.signal}
    missing |= find_duplicate_logs(trials, has_signal)
    if (trials := trials[~trials["subject"].isin(list(missing))]).empty:
        raise InputError("\n".join(subject.message for subject in missing.values()))
    sessions, participants = io.session_numbers(root, study), pd.DataFrame()
    if study.trials.exclude or study.analysis.between:
        participants = io.read_participants(root)
    trials = trials.reset_index(drop=True)
    design, trials = make_design(trials, study, sessions, participants)
    source = make_source(root, study, recordings)
    path = root / "dataset_description.json"
    name = str((read_json(path) if path.exists() else {}).get("Name") or study.task)
    recorded = source.get_signal_availability()
    return StudyInputs(study, design, trials, name, recorded, missing, source)


def _read_trials(
    root: Path, study: Study, subjects: set[str]
) -> tuple[pd.DataFrame, dict[str, MissingSubject]]:
    """Read all trials; an unreadable table excludes only its subject."""
    try:
        return io.read_trials(root, study), {}
    except InputError:
        tables, missing = [], {}
        for subject in sorted(subjects):
            try:
                tables.append(io.read_trials(root, study, subjects=[subject]))
            except InputError as error:
                message = scrub_paths(str(error), root)
                missing[subject] = MissingSubject("unreadable table of trials", message)
        if not tables or not missing:
            raise
        return pd.concat(tables, ignore_index=True), missing


def find_duplicate_logs(
    trials: pd.DataFrame, has_signal: set[tuple]
) -> dict[str, MissingSubject]:
    """Find subjects with two runs that have the same response time in every trial.

    Two runs that are both in ``has_signal`` are compared by their samples instead.
    """
    if "response_time" not in trials:
        return {}
    first_runs, duplicates = dict[tuple, tuple](), {}
    for key, times in trials.groupby(["subject", "session", "run"])["response_time"]:
        if times.nunique() < _MIN_DISTINCT_TIMES:
            continue
        content = times.dropna().to_numpy(float).round(3).tobytes()
        first = first_runs.setdefault((key[0], content), key)
        if first != key and not {first, key} <= has_signal:
            duplicates[key[0]] = MissingSubject(
                "a duplicate run",
                f"{format_run(*first)} and {format_run(*key)} have the same response "
                "time in every trial, so they are one run. Remove the copy.",
            )
    return duplicates


def check_stored_study(inputs: StudyInputs) -> None:
    """Refuse a path outside the dataset in the study file that came with it."""
    if (pattern := inputs.study.preprocessing.cleaned_epochs) is None:
        return
    source = inputs.get_source()
    # The generator is lazy, so a pattern outside the dataset is never searched.
    matches = (
        path
        for subject in inputs.recorded_sessions
        for path in source.list_signal_files(subject, None)
    )
    paths = chain([source.root / Path(pattern).expanduser()], matches)
    if not all(is_inside(path, source.root) for path in paths):
        study_file = source.root / "code" / STUDY_FILE
        raise InputError(
            f"{study_file}: [preprocessing] cleaned_epochs = {pattern!r} leads outside "
            f"the dataset. If you trust this study file, add --config {study_file}."
        )


def select_participants(
    inputs: StudyInputs, labels: str | Sequence[str]
) -> StudyInputs:
    """Limit the inputs to the subjects of ``participant_label``."""
    available = [*inputs.trials["subject"].unique(), *inputs.missing_subjects]
    requested = [labels] if isinstance(labels, str) else map(str, labels)
    subjects = match_labels(requested, available)
    if unknown := [subject for subject in subjects if subject not in available]:
        raise InputError(
            f"The dataset has no subject {unknown[0]!r}. Its subjects are "
            f"{', '.join(available)}."
        )
    missing = {k: v for k, v in inputs.missing_subjects.items() if k in subjects}
    return replace(inputs.select_subjects(subjects), missing_subjects=missing)
