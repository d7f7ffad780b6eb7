"""Read the results of steps from a BIDS derivative."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .. import io
from ..io.derivatives._tables import read_sidecar
from ..steps import OutputSpec
from ..steps._context import StepOutcome
from ..steps._step import Step, Unit
from ._cache import CacheRecord, read_record
from ._formats import get_report_path, read_output


@dataclass(frozen=True)
class DerivativeStore:
    """One task's files in a derivative. An instance reads each cache record once."""

    root: Path
    task: str
    datatype: str
    software_hashes: dict[str, str] = field(default_factory=dict)
    """By step. They are computed once, so that all workers write the same keys."""
    task_directory: str = ""
    """The subdirectory of ``docs`` and ``code`` for a derivative's further tasks."""
    requires_records: bool = True
    """Whether only recorded files count, so that a user's file is never an input."""
    _records: dict[Any, CacheRecord] = field(default_factory=dict, init=False)

    def reload_records(self) -> DerivativeStore:
        """Return a copy that reads the records again, since tasks replace them."""
        return replace(self)

    def get_path(self, spec: OutputSpec, unit: Unit) -> Path:
        """Return the path of a unit's output."""
        if spec.format in ("report", "figures"):
            directory = self.root / "docs" / self.task_directory
            return get_report_path(directory, spec, unit.subject)
        entities = [*unit.bids_entities, f"task-{self.task}", f"desc-{spec.desc}"]
        datatype = "beh" if spec.suffix == "beh.tsv" else self.datatype
        directories = [*unit.bids_entities, datatype] if unit.subject else []
        return self.root.joinpath(*directories, "_".join([*entities, spec.suffix]))

    def get_record_path(self, step: Step, unit: Unit) -> Path:
        """Return the path of a step's cache record."""
        directory = self.root / ".steps" / f"task-{self.task}" / str(Unit(unit.subject))
        return directory / f"{unit}_{step.identifier}.json"

    def get_record(self, step: Step, unit: Unit) -> CacheRecord:
        """Return a step's cache record, as it was when first requested."""
        if (key := (step.identifier, unit)) not in self._records:
            self._records[key] = read_record(self.get_record_path(step, unit))
        return self._records[key]

    def read_outcome(self, step: Step, unit: Unit) -> StepOutcome:
        record = self.get_record(step, unit)
        return StepOutcome(record.reason, record.failures, bool(record.outputs))

    def has_output(self, spec: OutputSpec, unit: Unit) -> bool:
        path = self.get_path(spec, unit)
        if not self.requires_records:
            return path.exists()
        record = self.get_record(spec.step, unit.widen_to(spec.step.level))
        return path.relative_to(self.root).as_posix() in record.outputs

    def load_value(self, spec: OutputSpec, unit: Unit) -> Any:
        return read_output(self.get_path(spec, unit), spec)

    def load_table(self, spec: OutputSpec, unit: Unit) -> pd.DataFrame:
        return io.read_table(self.get_path(spec, unit))

    def load_metadata(self, spec: OutputSpec, unit: Unit) -> dict[str, Any]:
        return read_sidecar(self.get_path(spec, unit))
