"""The steps' results for one subject or for all, as the tables that analyses take."""

from dataclasses import replace
from functools import cached_property

import pandas as pd

from .._errors import UnsupportedError
from .._files import KEY
from .._frames import has_values
from ..steps import AMPLITUDES, OutputSpec, StepContext
from ..steps._step import Unit
from ..steps._trials import TRIALS
from ..study._columns import rename_reserved_columns
from ..study._design import select_included
from ._findings import Finding

_MAX_DISCRETE_LEVELS, _BIN_COUNT = 8, 3


class StudyData:
    """The trials and the steps' outputs of one subject, or of the whole study.

    Attributes
    ----------
    study : Study
        The settings.
    design : StudyDesign
        The ``categories``, the ``sessions`` with their numbers, and the ``groups``.
    subject : str | None
        The subject, or None for the whole study.
    findings : list of Finding
        The findings of all analyses, once they are decided.
    """

    def __init__(self, context: StepContext) -> None:
        self.context, self.subject = context, context.unit.subject
        self.study, self.design = context.study, context.design
        self.groups = {} if self.subject else context.design.groups
        self.findings: list[Finding] = []
        self._tables: dict[OutputSpec, pd.DataFrame] = {}

    def select_subject(self, subject: str) -> StudyData:
        """Return one subject's data."""
        data = StudyData(replace(self.context, unit=Unit(subject)))
        data.all_trials = self.all_trials[self.all_trials["subject"] == subject]
        return data

    def read_table(self, spec: OutputSpec) -> pd.DataFrame:
        """Read one of the analysis's ``required_inputs`` as a long-format table."""
        if spec not in self._tables:
            self._tables[spec] = self.add_design_columns(self.context.read_table(spec))
        return self._tables[spec].copy()

    def add_design_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add ``group`` and ``session_number``, and make ``session`` ordered."""
        # Only `between` defines groups, whatever a log calls its columns.
        table = rename_reserved_columns(table, ["group"]).copy()
        if self.groups and "subject" in table:
            table["group"] = table["subject"].map(self.groups)
        if "session" in table:
            labels, sessions = table["session"].astype(str), self.design.sessions
            table["session_number"] = labels.map(sessions)
            table["session"] = pd.Categorical(labels, list(sessions), ordered=True)
        return table

    @cached_property
    def all_trials(self) -> pd.DataFrame:
        """Every presented trial, with its amplitudes and model values."""
        trials = self.read_table(TRIALS)
        for spec in self.context.step.inputs:
            if spec.list_trial_columns:
                names = list(spec.list_trial_columns(self.design))
                trials = rename_reserved_columns(trials, names)
                if self.context.find_units(spec):
                    values = self.read_table(spec).filter([*KEY, *names])
                    trials = trials.merge(values, on=KEY, how="left", validate="1:1")
        return trials

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The trials that are not excluded."""
        return select_included(self.all_trials)

    @cached_property
    def test_trials(self) -> pd.DataFrame:
        """The trials of the test sessions, which by default are all sessions."""
        return self.trials[self.trials["session"].isin(self.list_sessions("test"))]

    def list_sessions(self, session_type: str) -> list[str]:
        """List the ``"test"`` sessions, the ``"training"`` sessions, or ``"all"``."""
        tests = self.study.trials.test_sessions or self.design.sessions
        return [
            session
            for session in self.design.sessions
            if session_type in ("all", "test" if session in tests else "training")
        ]

    @property
    def amplitude_columns(self) -> dict[str, str]:
        """The column of each component that has amplitudes, earliest first."""
        self.context.require_units(AMPLITUDES)
        spans, columns = self.study.analysis.components, self.design.amplitude_columns
        names = sorted(spans, key=spans.__getitem__)
        if names := [name for name in names if has_values(self.trials, columns[name])]:
            return {name: columns[name] for name in names}
        raise UnsupportedError("no trial has an amplitude")


def is_continuous(values: pd.Series) -> bool:
    """Return whether a variable has too many levels to be treated as discrete."""
    return values.nunique() > _MAX_DISCRETE_LEVELS


def bin_strength(trials: pd.DataFrame) -> pd.DataFrame:
    """Replace a continuous strength by the mean of its tertile."""
    if not has_values(trials, "strength") or not is_continuous(trials["strength"]):
        return trials
    bins = pd.qcut(trials["strength"], _BIN_COUNT, labels=False, duplicates="drop")
    means = trials["strength"].groupby(bins).transform("mean")
    return trials.assign(strength=means.map(lambda mean: float(f"{mean:.3g}")))


def list_cell_columns(trials: pd.DataFrame, *factors: str) -> list[str]:
    """List a cell's key columns: subject, session, and the ``factors`` with values."""
    present = [name for name in ("group", *factors) if has_values(trials, name)]
    return ["subject", "session", "session_number", *present]
