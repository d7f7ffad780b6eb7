"""What a step can read while it runs, whichever store holds the results."""

import traceback
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pandas as pd

from .._errors import InputError, UnsupportedError
from ..io.bids._source import SignalSource
from ..study._design import StudyDesign
from ..study._file import Study
from ._step import Level, Output, OutputSpec, Step, Unit

NO_RECORDINGS = "there are no EEG or MEG recordings"


class MissingSubject(NamedTuple):
    """Why a subject has no results: briefly for a finding, and in full."""

    reason: str
    message: str


class StepOutcome(NamedTuple):
    """How a step ended for one unit."""

    reason: str | None = None
    """Why the data do not support the step."""
    failures: Sequence[str] = ()
    has_outputs: bool = False


class Store(Protocol):
    """The results of steps, in memory or in a derivative."""

    def read_outcome(self, step: Step, unit: Unit) -> StepOutcome: ...
    def has_output(self, spec: OutputSpec, unit: Unit) -> bool: ...
    def load_value(self, spec: OutputSpec, unit: Unit) -> Any: ...
    def load_table(self, spec: OutputSpec, unit: Unit) -> pd.DataFrame: ...
    def load_metadata(self, spec: OutputSpec, unit: Unit) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class StudyInputs:
    """The settings, the design and the trials, which all steps start from."""

    study: Study
    design: StudyDesign
    trials: pd.DataFrame
    name: str
    recorded_sessions: dict[str, dict[str, bool]] = field(default_factory=dict)
    """By subject, each EEG or MEG session and whether its signal is available."""
    missing_subjects: dict[str, MissingSubject] = field(default_factory=dict)
    source: SignalSource | None = None

    @cached_property
    def units_by_level(self) -> dict[Level, list[Unit]]:
        """The units of each level, in order. Only recorded sessions count."""
        pairs = self.trials[["subject", "session"]].drop_duplicates().to_numpy()
        recorded = defaultdict(dict, self.recorded_sessions)
        return {
            "session": [Unit(sub, ses) for sub, ses in pairs if ses in recorded[sub]],
            "subject": [Unit(subject) for subject in dict.fromkeys(pairs[:, 0])],
            "group": [Unit()],
        }

    @cached_property
    def shared_cache(self) -> dict[Any, Any]:
        """Values that several steps would otherwise each compute from these inputs."""
        return {}

    @property
    def event_locks(self) -> list[str]:
        """The events that epochs are cut around."""
        locks = {contrast.lock for contrast in self.study.analysis.contrasts.values()}
        return sorted({"stimulus", "feedback"} | locks)

    def get_source(self) -> SignalSource:
        """Return the dataset's signals; steps that need them do not run in memory."""
        assert self.source is not None
        return self.source

    def get_trials(self, unit: Unit) -> pd.DataFrame:
        """Return a unit's trials, which the caller must not modify."""
        if unit not in self.shared_cache:
            trials = self.trials
            for name, label in unit.key_columns.items():
                trials = trials[trials[name] == label]
            # Columns that only other subjects' logs have must not affect this unit.
            is_kept = trials.notna().any() | (trials.columns == "excluded")
            self.shared_cache[unit] = trials.loc[:, is_kept].reset_index(drop=True)
        return self.shared_cache[unit]

    def select_subjects(self, subjects: Collection[str | None]) -> StudyInputs:
        """Return the inputs of some subjects."""
        recorded = {k: v for k, v in self.recorded_sessions.items() if k in subjects}
        return replace(
            self,
            trials=self.trials[self.trials["subject"].isin(subjects)],
            recorded_sessions=recorded,
            source=self.source and self.source.select_subjects(subjects),
        )

    def drop_subjects(self, missing: dict[str, MissingSubject]) -> StudyInputs:
        """Return the inputs with some subjects moved to ``missing_subjects``."""
        remaining = self.select_subjects(set(self.trials["subject"]) - missing.keys())
        return replace(remaining, missing_subjects=self.missing_subjects | missing)


@dataclass(eq=False)
class StepContext:
    """One step for one unit: its settings, its trials and its declared inputs.

    Attributes
    ----------
    study : Study
        The settings.
    design : StudyDesign
        The categories, the sessions and the groups.
    unit : Unit
        The ``subject`` and ``session``, each of which is None above its level.
    failures : list of str
        Non-fatal errors, such as one unreadable run among several.
    """

    inputs: StudyInputs
    store: Store
    step: Step
    unit: Unit
    n_jobs: int = 1
    raises_unexpected_errors: bool = False
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.study, self.design = self.inputs.study, self.inputs.design

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The unit's trials in presented order, excluded ones too."""
        return self.inputs.get_trials(self.unit).copy()

    @property
    def random_seed(self) -> int:
        """A seed that depends on what is computed, and not on when or where."""
        name = f"{self.unit}_{self.study.task}_{self.step.identifier}"
        return zlib.crc32(name.encode())

    def list_units(self, level: Level) -> list[Unit]:
        """List the units of ``level`` that lie in, or contain, this step's unit."""
        return list(filter(self.unit.overlaps_unit, self.inputs.units_by_level[level]))

    def list_outcomes(self) -> list[tuple[Step, Unit, StepOutcome]]:
        """List how each step that computes one of the inputs ended."""
        steps = {spec.step.identifier: spec.step for spec in self.step.inputs}
        return [
            (step, unit, self.store.read_outcome(step, unit))
            for step in steps.values()
            for unit in self.list_units(step.level)
        ]

    def find_units(self, spec: OutputSpec) -> list[Unit]:
        """List the units that have the input ``spec``."""
        spec, units = self._get_declared_input(spec), self.list_units(spec.level)
        return [unit for unit in units if self.store.has_output(spec, unit)]

    def _get_declared_input(self, spec: OutputSpec) -> OutputSpec:
        """Return the input that equals ``spec``; only that object has a ``step``."""
        if spec not in self.step.inputs:
            raise LookupError(f"{self.step.title} does not declare the input {spec}.")
        return self.step.inputs[self.step.inputs.index(spec)]

    def require_units(self, spec: OutputSpec) -> list[Unit]:
        """List the units that have ``spec``, or raise the reason why none has."""
        if units := self.find_units(spec):
            return units
        spec = self._get_declared_input(spec)
        for unit in (units := self.list_units(spec.step.level)):
            reason, failures, _ = self.store.read_outcome(spec.step, unit)
            if reason or failures:
                raise UnsupportedError(reason or f"{spec.step.title} failed")
        reason = spec.absence_reason or f"{spec.step.title} gave no such output"
        raise UnsupportedError(reason if units else NO_RECORDINGS)

    def load_value(self, spec: OutputSpec, unit: Unit | None = None) -> Any:
        """Load the input of ``unit``; by default, of the first unit that has one."""
        spec = self._get_declared_input(spec)
        return self.store.load_value(spec, unit or self.require_units(spec)[0])

    def load_metadata(self, spec: OutputSpec) -> dict[Unit, dict[str, Any]]:
        """Load the metadata of each unit that has the input."""
        return {u: self.store.load_metadata(spec, u) for u in self.find_units(spec)}

    def read_table(self, spec: OutputSpec) -> pd.DataFrame:
        """Concatenate the units' tables, with their subject and session."""
        tables = [
            self.store.load_table(spec, unit).assign(**unit.key_columns)
            for unit in self.require_units(spec)
        ]
        return pd.concat(tables, ignore_index=True)

    @contextmanager
    def capture_failure(self, prefix: str = "") -> Iterator[None]:
        """Append an error to ``failures``, unless it has to stop the whole run."""
        try:
            yield
        except InputError as error:
            self.failures.append(f"{prefix}{error}")
        except Exception as error:
            # A full disk or memory is independent of this unit's data.
            is_fatal = isinstance(error, OSError | MemoryError)
            if is_fatal or self.raises_unexpected_errors:
                raise
            frames = traceback.extract_tb(error.__traceback__)
            frame = [f for f in frames if "mne_perclearn" in f.filename][-1]
            location = f"{Path(frame.filename).name}, line {frame.lineno}"
            self.failures.append(
                f"{prefix}Unexpected {type(error).__name__} ({location}): {error}"
            )

    def run_step(
        self,
        save_output: Callable[[Output, Unit], None],
        compute: Callable[[StepContext], Iterable[Output]] | None = None,
    ) -> StepOutcome:
        """Pass each output to ``save_output``; they count only if ``has_outputs``.

        ``compute`` replaces the step's own function.
        """
        has_outputs = False
        with self.capture_failure():
            try:
                for output in (compute or self.step.compute_outputs)(self):
                    if output.spec not in self.step.outputs:
                        raise LookupError(f"The output {output.spec} is not declared.")
                    session = output.session or self.unit.session
                    save_output(output, Unit(self.unit.subject, session))
                    has_outputs = True
            except UnsupportedError as error:
                return StepOutcome(str(error), self.failures)
            return StepOutcome(None, self.failures, has_outputs)
        return StepOutcome(None, self.failures)
