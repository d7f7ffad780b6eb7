"""Hold the results of steps in memory."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from ..io.derivatives._fits import tabulate_fits
from ..steps import Output, OutputSpec, StepContext
from ..steps._context import StepOutcome
from ..steps._step import Step, Unit


class MemoryStore:
    """The outputs and outcomes of steps, keyed by plain values so that they pickle."""

    def __init__(self) -> None:
        self.outcomes: dict[tuple[str, Unit], StepOutcome] = {}
        self._entries: dict[tuple[str, str, Unit], dict[str, Any]] = {}

    def run_step(self, context: StepContext, compute: Any = None) -> None:
        """Run a step, and keep its outputs if it succeeds."""
        outputs: list[tuple[Output, Unit]] = []
        outcome = context.run_step(
            lambda output, unit: outputs.append((output, unit)), compute
        )
        self.outcomes[context.step.identifier, context.unit] = outcome
        for output, unit in outputs if outcome.has_outputs else ():
            self.add_output(output, unit)

    def add_output(self, output: Output, unit: Unit) -> None:
        """Store a value, with its table if its format has one."""
        spec, value = output.spec, output.value
        entry = {"value": value, "metadata": dict(output.metadata)}
        if spec.format == "fits":
            entry["table"] = tabulate_fits(value)
        elif spec.suffix.endswith(".tsv"):
            entry["table"] = value if spec.format == "table" else value.to_data_frame()
        self._entries[spec.desc, spec.suffix, unit] = entry

    def release_values(
        self, specs: Collection[OutputSpec], units: Collection[Unit]
    ) -> None:
        """Free values that no later step needs; their tables and metadata stay."""
        for key in ((spec.desc, spec.suffix, unit) for spec in specs for unit in units):
            self._entries.get(key, {}).pop("value", None)

    def list_tables(self) -> list[tuple[str, str, Unit, pd.DataFrame]]:
        """List each table with its ``desc``, suffix and unit."""
        return [(*key, e["table"]) for key, e in self._entries.items() if "table" in e]

    def read_outcome(self, step: Step, unit: Unit) -> StepOutcome:
        return self.outcomes.get((step.identifier, unit), StepOutcome())

    def has_output(self, spec: OutputSpec, unit: Unit) -> bool:
        return (spec.desc, spec.suffix, unit) in self._entries

    def load_value(self, spec: OutputSpec, unit: Unit) -> Any:
        if "value" not in (entry := self._entries[spec.desc, spec.suffix, unit]):
            raise LookupError(f"{spec} is freed before the group level.")
        return entry["value"]

    def load_table(self, spec: OutputSpec, unit: Unit) -> pd.DataFrame:
        return self._entries[spec.desc, spec.suffix, unit]["table"].infer_objects()

    def load_metadata(self, spec: OutputSpec, unit: Unit) -> dict[str, Any]:
        return self._entries[spec.desc, spec.suffix, unit]["metadata"]
