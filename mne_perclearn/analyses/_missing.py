"""Name the subjects and sessions that a test does not use, with the reason."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import Any

import pandas as pd

from .._frames import has_values
from .._wording import join_words
from ..stats import Sample
from ..steps import EPOCHS, OutputSpec
from ..steps._step import Unit
from ..steps._trials import TRIALS
from ._analysis import Analysis
from ._data import StudyData

type Cell = tuple[str, str | None]
"""A session and a condition; the condition None stands for the whole session."""
type Counts = dict[str, dict[Cell, dict[str, int]]]
type Requirement = str | OutputSpec

_SOURCE_COLUMNS = {"correct": ["choice"], "evidence": ["category", "strength"]}
# With category and strength present, only a missing feature makes evidence NaN.
_COLUMN_LABELS = {"evidence": "feature", "correct": "accuracy"}
_EXCLUDED = "excluded by the study file"


class MissingDataFinder:
    """Compares the sample of each test with the study's subjects and sessions."""

    def __init__(self, data: StudyData) -> None:
        self.data = data
        self._descriptions: dict[tuple[Analysis, Sample], str | None] = {}

    @cached_property
    def value_counts(self) -> Counts:
        """Each column's number of included values, by subject and cell."""
        trials, counts = self.data.all_trials, defaultdict[str, Any](dict)
        is_present = trials.notna().mul(trials["excluded"].isna(), axis=0)
        for depth in 2, 3:
            key = trials.filter(["subject", "session", "condition"][:depth])
            sums = is_present.groupby([key[name] for name in key]).sum()
            for (subject, *cell), row in sums.to_dict("index").items():
                counts[subject][(*cell, None)[:2]] = row
        return dict(counts)

    def describe_missing(self, analysis: Analysis, sample: Sample) -> str | None:
        """Return ``who: reason; ...`` for what ``sample`` lacks, or None."""
        if (analysis, sample) not in self._descriptions:
            check = _SampleCheck(self.data, self.value_counts, analysis, sample)
            text = self._format_entries(check.list_missing())
            self._descriptions[analysis, sample] = text or None
        return self._descriptions[analysis, sample]

    def _format_entries(self, entries: Iterable[tuple[str, str, str]]) -> str:
        by_reason: dict[str, Any] = defaultdict(lambda: defaultdict(list))
        for subject, sessions, reason in entries:
            by_reason[reason][sessions].append(f"sub-{subject}")
        clauses = []
        for reason, by_sessions in by_reason.items():
            parts = []
            for sessions, names in sorted(by_sessions.items()):
                is_everyone = 2 < len(names) == len(self.value_counts)
                who = "all subjects" if is_everyone else join_words(names)
                parts.append(f"{sessions} of {who}" if sessions else who)
            clauses.append(f"{', and '.join(parts)}: {reason}")
        return "; ".join(clauses)


class _SampleCheck:
    """One test's sample, against the cells that each subject has.

    ``cells`` are those that the test applies to, and ``tested`` those of them that any
    subject contributes. ``usable`` holds the subject and cell of the sample's rows.
    """

    def __init__(
        self, data: StudyData, counts: Counts, analysis: Analysis, sample: Sample
    ) -> None:
        self.data, self.counts, self.sample = data, counts, sample
        self.default_reason = analysis.missing_reason
        self.requirements = _list_requirements(analysis, sample)
        self.usable = _list_usable_cells(sample, data.trials)
        subjects = {subject for subject, _ in self.usable}
        self.used = subjects if sample.subjects is None else sample.subjects
        usable_cells = {cell for _, cell in self.usable}
        sessions = sample.sessions or data.list_sessions(analysis.session_type)
        conditions = sorted({condition for _, condition in usable_cells}, key=str)
        self.cells = list(product(sessions, conditions or [None]))
        self.tested = usable_cells.intersection(self.cells)
        if not self.tested or sample.sessions:
            self.tested = set().union(*counts.values()).intersection(self.cells)

    def list_missing(self) -> Iterator[tuple[str, str, str]]:
        """Yield subject, unused sessions (empty if all are unused), and reason."""
        groups, group, context = self.data.groups, self.sample.group, self.data.context
        needs_group = groups and (group or "group" in self.requirements)
        for subject in sorted(self.counts):
            if subject in self.used:
                for reason, sessions in self._explain_cells(subject).items():
                    yield subject, _format_sessions(sessions), reason
            elif needs_group and subject not in groups:
                column = self.data.study.analysis.between
                location = " in participants.tsv" if context.inputs.source else ""
                yield subject, "", f"no {column}{location}"
            elif not self._is_outside_design(subject):
                yield subject, "", self._explain_subject(subject)
        absent = {k: v.reason for k, v in context.inputs.missing_subjects.items()}
        for unit in context.list_units("subject"):
            if unit.subject not in self.counts:
                absent[str(unit.subject)] = f"the step {TRIALS.step.title} failed"
        for subject, reason in absent.items():
            if group is None or groups.get(subject) in (group, None):
                yield subject, "", reason

    def _is_outside_design(self, subject: str) -> bool:
        """Return whether the test is of another group, or of its cells only."""
        counts, groups = self.counts, self.data.groups
        if self.sample.group not in (None, groups.get(subject)):
            return True
        if not self.tested.isdisjoint(counts[subject]):
            return False
        if subject in groups:
            peers = (name for name in counts if groups.get(name) == groups[subject])
            return all(self.tested.isdisjoint(counts[name]) for name in peers)
        # Without groups, a condition that no used subject has marks another assignment.
        used_cells = {cell for name in self.used for cell in counts[name]}
        return self.sample.by_condition and not used_cells.issuperset(counts[subject])

    def _explain_subject(self, subject: str) -> str:
        """Return why the test uses none of a subject's data."""
        paired, subject_cells = self.sample.paired, self.counts[subject]
        sessions = {session for session, _ in subject_cells}
        if paired and len(sessions) == 1 < len({cell[0] for cell in self.tested}):
            return "only one session"
        recorded = [c for c in self.cells if c in subject_cells and c in self.tested]
        remaining = [cell for cell in recorded if (subject, cell) in self.usable]
        reasons = self._explain_cells(subject, is_dropped=paired or not recorded)
        if reasons and (paired or not remaining):
            parts = (_add_sessions(k, v, sessions) for k, v in reasons.items())
            return ", and ".join(parts)
        causes = (self._find_reason(subject, cell)[0] for cell in remaining)
        return next(filter(None, causes), self.default_reason)

    def _explain_cells(self, subject: str, is_dropped: bool = False) -> dict[str, list]:
        """Return the sessions of a subject's unusable cells, by reason.

        A cell without trials counts only if the subject ``is_dropped`` for lack of it.
        """
        reasons = defaultdict(list)
        for cell in self.cells:
            is_tested = cell in self.tested
            is_expected = cell in self.counts[subject] or (is_dropped and is_tested)
            if is_expected and (subject, cell) not in self.usable:
                reason, is_error = self._find_reason(subject, cell)
                # A cell that no subject contributes is part of the design, such as
                # a day without EEG, unless a column is empty or a step failed.
                if is_error or is_tested:
                    reasons[reason or self.default_reason].append(cell[0])
        return reasons

    def _find_reason(self, subject: str, cell: Cell) -> tuple[str | None, bool]:
        """Return a cell's first unmet requirement, and whether that is an error."""
        (session, condition), counts = cell, self.counts[subject]
        if (session, None) not in counts:
            return "no trials", False
        if not counts[session, None]["subject"]:
            key = "subject == @subject and session == @session"
            if self.data.all_trials.query(key)["excluded"].eq("duplicate").any():
                return "a duplicate recording", True
            return _EXCLUDED, False
        if cell not in counts:
            return f"no trials of condition {condition}", False
        if not counts[cell]["subject"]:
            return f"condition {condition} {_EXCLUDED}", False
        for name in self.requirements:
            if isinstance(name, OutputSpec):
                if explanation := self._explain_output(name, subject, cell):
                    return explanation
            elif not counts[cell].get(name, 1) and has_values(self.data.trials, name):
                reason = f"no {_COLUMN_LABELS.get(name, name).replace('_', ' ')}"
                if counts[session, None][name]:
                    reason += f" for condition {condition}"
                return reason, name != "feedback_onset"
        return None, False

    def _explain_output(
        self, spec: OutputSpec, subject: str, cell: Cell
    ) -> tuple[str, bool] | None:
        """Return why a cell lacks ``spec``, and whether that is an error."""
        context, step, (session, condition) = self.data.context, spec.step, cell
        recorded = context.inputs.recorded_sessions.get(subject, {})
        if step.level == "session" and not recorded.get(session):
            return "no recording", False
        unit = Unit(subject, session)
        outcome = context.store.read_outcome(step, unit.widen_to(step.level))
        if outcome.reason:
            cause = _shorten_message(outcome.reason)
            return f"the step {step.title} could not run, since {cause}", False
        if outcome.failures and not outcome.has_outputs:
            return f"the step {step.title} failed", True
        if spec.format == "fits" and outcome.has_outputs:
            metadata = context.store.load_metadata(spec, unit.widen_to(spec.level))
            for entry in metadata.get("NotFittedCells", ()):
                if (entry["session"], entry.get("condition", condition)) == cell:
                    return f"no fit, since {_shorten_message(entry['reason'])}", False
        return None


def _list_usable_cells(sample: Sample, trials: pd.DataFrame) -> set[tuple[str, Cell]]:
    """List the subject and cell of each row of ``sample``."""
    table = sample.table
    if "session" not in table:
        table = trials[trials["subject"].isin(table["subject"])]
    has_conditions = has_values(table, "condition") and table["condition"].any()
    if sample.by_condition and has_conditions:
        table = table.dropna(subset="condition")
    else:
        table = table[["subject", "session"]].assign(condition=None)
    keys = table[["subject", "session", "condition"]].drop_duplicates().to_numpy()
    return {(subject, (session, condition)) for subject, session, condition in keys}


def _list_requirements(analysis: Analysis, sample: Sample) -> list[Requirement]:
    """List root causes first: the recording, the trial columns, then later steps."""
    declared: list[Requirement] = [*analysis.required_columns]
    declared += [*analysis.required_inputs, *sample.columns]
    expanded = dict.fromkeys(_expand_requirements(declared))
    recording = EPOCHS["stimulus"]
    return sorted(expanded, key=lambda r: (r != recording, not isinstance(r, str)))


def _expand_requirements(requirements: Iterable[Requirement]) -> Iterator[Requirement]:
    """Yield each requirement after the columns and outputs that it is computed from."""
    for item in requirements:
        if isinstance(item, str):
            yield from _SOURCE_COLUMNS.get(item, ())
        else:
            yield from _expand_requirements([*item.step.columns, *item.step.inputs])
        yield item


def _shorten_message(message: str) -> str:
    """Keep the first clause of ``message``, without its advice."""
    clause = re.split(r"[.;:] |, to ", message)[0].rstrip(".")
    return clause[:1].lower() + clause[1:]


def _add_sessions(reason: str, labels: list[str], all_sessions: set[str]) -> str:
    if all_sessions.issubset(labels):
        return reason
    statement, separator, cause = reason.partition(", since ")
    return f"{statement} in {_format_sessions(labels)}{separator}{cause}"


def _format_sessions(labels: list[str]) -> str:
    labels = list(dict.fromkeys(labels))
    noun = "sessions" if len(labels) > 1 else "session"
    return f"{noun} {join_words(labels)}"
