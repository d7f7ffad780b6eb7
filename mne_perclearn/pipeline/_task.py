"""Run one step for one unit into a derivative, unless its results are up to date.

A task writes into a staging directory. Its record then lists the files, and only then
are they moved into the derivative, so the records list every generated file.
"""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from pydantic_core import to_jsonable_python

from .._files import check_content, read_json, write_json
from ..io._manifest import remove_files
from ..steps import Output, StepContext
from ..steps._context import StudyInputs
from ..steps._step import Step, Unit
from ..study._file import is_external_path, redact_paths
from ._cache import (
    CacheRecord,
    FileHashes,
    hash_files,
    hash_values,
    list_intact_outputs,
)
from ._derivative_store import DerivativeStore
from ._formats import write_output

_SEPARATOR = r"[\\/]+"
# A root, drive, home or parent directory, and then every directory of the path.
_EXTERNAL_DIRECTORY = re.compile(
    rf"(?<![^\s'\"(\[=])(?:[A-Za-z]:|~\w*|\.\.)?{_SEPARATOR}"
    rf"(?:[^\\/\s'\":][^\\/\n\":]*{_SEPARATOR})+"
)


class Task:
    """A step for one unit of a BIDS dataset, with its cache record."""

    def __init__(
        self,
        inputs: StudyInputs,
        store: DerivativeStore,
        step: Step,
        unit: Unit,
        n_jobs: int = 1,
    ) -> None:
        self.inputs, self.source = inputs, inputs.get_source()
        self.store, self.step, self.unit = store.reload_records(), step, unit
        self.context = StepContext(inputs, self.store, step, unit, n_jobs)
        self.record_path = store.get_record_path(step, unit)
        self.staging_directory = self.record_path.with_suffix(".partial")
        self._staged_directories: dict[Path, Path] = {}

    @cached_property
    def settings_hash(self) -> str:
        """The hash of the step's settings and of the unit's trials."""
        cache, key = self.inputs.shared_cache, ("trials_hash", self.unit)
        if key not in cache:
            trials = self.inputs.get_trials(self.unit)
            rows = pd.util.hash_pandas_object(trials, index=False).to_numpy()
            cache[key] = hash_values(list(trials), rows.tobytes().hex())
        return hash_values(_get_settings(self.step, self.inputs), cache[key])

    @cached_property
    def signal_files(self) -> dict[str, Path]:
        """The signal files that the step reads, by names without an external path."""
        if not self.step.reads_signals:
            return {}
        root, files = self.source.root, {}
        for path in self.source.list_signal_files(self.unit.subject, self.unit.session):
            relative = path.relative_to(root) if path.is_relative_to(root) else path
            name = relative.as_posix()
            files[f"../{hash_values(name)}" if is_external_path(name) else name] = path
        return files

    @cached_property
    def input_paths(self) -> list[Path]:
        """The files of the derivative that the step reads."""
        return [
            self.store.get_path(spec, unit)
            for spec in self.step.inputs
            for unit in self.context.find_units(spec)
        ]

    def matches_settings(self) -> bool:
        """Return whether the outputs are intact, and from these settings and trials."""
        record = self.store.get_record(self.step, self.unit)
        is_intact = list_intact_outputs(self.store.root, record) == list(record.outputs)
        return is_intact and record.settings_hash == self.settings_hash

    def is_current(self) -> bool:
        """Return whether running the step again would change nothing."""
        record = self.store.get_record(self.step, self.unit)
        if record.failures or not self.matches_settings():
            return False
        signals = hash_files(self.signal_files, record.signals)
        return record.fingerprint == self._compute_fingerprint(signals)

    def update_outputs(self) -> bool:
        """Run the step if necessary, and return whether it ran."""
        self.record_path.parent.mkdir(parents=True, exist_ok=True)
        # A second run, or a worker that was presumed lost, may run the same task,
        # so the store must not have read this record before the lock is acquired.
        with FileLock(self.record_path.with_suffix(".lock")):
            if self.is_current():
                return False
            previous = self.store.get_record(self.step, self.unit)
            # Results are not deleted for inputs that DataLad has merely dropped.
            for name in self.signal_files.keys() & previous.signals.keys():
                check_content(self.signal_files[name])
            shutil.rmtree(self.staging_directory, ignore_errors=True)
            self.staging_directory.mkdir()
            try:
                self._replace_outputs(previous)
            finally:
                shutil.rmtree(self.staging_directory, ignore_errors=True)
        return True

    def _replace_outputs(self, previous: CacheRecord) -> None:
        root = self.store.root
        remove_files(root, list_intact_outputs(root, previous))
        signals = hash_files(self.signal_files, previous.signals)
        reason, failures, has_outputs = self.context.run_step(self._stage_output)
        staged = {
            (directory / path.name).relative_to(root).as_posix(): path
            for directory, staged_directory in self._staged_directories.items()
            for path in sorted(staged_directory.iterdir())
            if has_outputs
        }
        for name in sorted(staged.keys() - previous.outputs.keys()):
            if _is_user_file(name, staged, root):
                message = (
                    f"{name} was not written by `run`, and a result has the same path. "
                    "Move it, or name another output directory."
                )
                failures, staged = [*failures, message], {}
                break
        record = CacheRecord(
            recipe=self.settings_hash,
            fingerprint=self._compute_fingerprint(signals),
            signals=signals,
            outputs=hash_files(staged, {}),
            reason=reason and scrub_paths(reason, root, self.source.root),
            failures=[scrub_paths(text, root, self.source.root) for text in failures],
        )
        write_json(self.record_path, record.model_dump())
        # Sidecars go first, so that a reader who finds a result finds its sidecar too.
        for name in sorted(staged, key=lambda name: not name.endswith(".json")):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            staged[name].replace(root / name)

    def _stage_output(self, output: Output, unit: Unit) -> None:
        path = self.store.get_path(output.spec, unit)
        # A number keeps the path within the 260 characters that Windows allows.
        unused = self.staging_directory / str(len(self._staged_directories))
        directory = self._staged_directories.setdefault(path.parent, unused)
        directory.mkdir(exist_ok=True)
        sidecar = {"Description": output.spec.description, **self._sidecar_provenance}
        sidecar |= output.metadata
        write_output(directory / path.name, output.spec, output.value, sidecar)

    @cached_property
    def _sidecar_provenance(self) -> dict[str, Any]:
        """The sidecar entries that give the sources and settings of every output."""
        signal_files = self.signal_files.items()
        raw_paths = [path for name, path in signal_files if not is_external_path(name)]
        if self.unit.subject and (signal_files or self.step.level == "subject"):
            raw_paths += self.source.table_files[self.unit.subject]
        sources = [
            *_format_uris("", self.store.root, self.input_paths),
            *_format_uris("raw", self.source.root, raw_paths),
        ]
        redacted = replace(self.inputs, study=redact_paths(self.inputs.study))
        settings = _get_settings(self.step, redacted).items()
        return {
            "TaskName": self.store.task,
            "Sources": sources,
            "Settings": {path.rpartition(".")[2]: value for path, value in settings},
        }

    def _compute_fingerprint(self, signals: FileHashes) -> str:
        # The stem also selects an input's sidecar, its arrays and its split parts.
        stems, inputs = tuple(path.stem for path in self.input_paths), []
        for step, unit, (reason, failures, _) in self.context.list_outcomes():
            hashes = {
                name: entry[2]
                for name, entry in self.store.get_record(step, unit).outputs.items()
                if name.rpartition("/")[2].startswith(stems)
            }
            inputs.append((step.identifier, unit, hashes, reason, failures))
        return hash_values(
            self.settings_hash,
            self.store.software_hashes[self.step.identifier],
            self.store.task_directory,
            self.context.list_units("session"),
            {name: entry[2] for name, entry in signals.items()},
            inputs,
        )


def _get_settings(step: Step, inputs: StudyInputs) -> dict[str, Any]:
    """Return the step's parameters, and its settings by their attribute paths."""
    paths = ["design.categories", *step.settings]
    values = {path: attrgetter(path)(inputs) for path in paths}
    return to_jsonable_python(values | dict(step.parameters))


def _format_uris(dataset: str, root: Path, paths: list[Path]) -> list[str]:
    names = dict.fromkeys(path.relative_to(root).as_posix() for path in paths)
    return [f"bids:{dataset}:{name}" for name in names]


def _is_user_file(name: str, staged: dict[str, Path], root: Path) -> bool:
    """Return whether an unrecorded file at an output's path is not generated.

    If ``.steps`` was deleted, generated files are recognized by their sidecars.
    """
    if not (root / name).exists() or name.startswith("docs/"):
        return False
    for sidecar in staged:
        if sidecar.endswith(".json") and name.startswith(sidecar.removesuffix(".json")):
            with suppress(OSError, ValueError, TypeError):
                return "Settings" not in read_json(root / sidecar)
    return True


def scrub_paths(message: str, *roots: Path) -> str:
    """Make the paths under ``roots`` relative, and reduce others to a file name."""
    prefixes = {str(path) for root in roots for path in (root, root.resolve())}
    for prefix in sorted(prefixes, key=len, reverse=True):
        pattern = _SEPARATOR.join(map(re.escape, re.split(_SEPARATOR, prefix)))
        message = re.sub(rf"(?<![\w.]){pattern}{_SEPARATOR}", "", message)
        message = re.sub(rf"(?<![\w.]){pattern}(?![\w-])", ".", message)
    return _EXTERNAL_DIRECTORY.sub("", message)
