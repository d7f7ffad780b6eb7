"""Cache records, and the hashes that decide whether a step has to run again."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ..io._manifest import hash_file
from ..steps._step import Step

type FileHashes = dict[str, tuple[int, int, str]]
"""The size, modification time and SHA-256 of each file, by its relative path."""

_COMMON_MODULES = (
    "._files", "._frames", "._inputs", "._jit", "._labels", "._wording",
    ".io.derivatives", ".pipeline._derivative_store", ".pipeline._formats",
    ".pipeline._task", ".steps._context", ".steps._step", ".study._design",
    ".study._schema",
)  # fmt: skip
_LIBRARIES_BY_MODULE = {
    "._frames": ("numpy", "pandas", "scipy"),
    ".behavior": ("numba", "scikit-learn"),
    ".decoding": ("mne", "numba", "scikit-learn"),
    ".preprocessing": ("mne", "scikit-learn"),
    ".io.signals": ("mne", "pymatreader"),
    ".stats": ("formulaic", "numba"),
    ".analyses": ("mne", "statsmodels"),
    ".report": ("jinja2", "matplotlib", "mne-perclearn"),
}


class CacheRecord(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """What a step read and wrote for one unit, and how it ended."""

    settings_hash: str = Field(default="", alias="recipe")
    """Of the settings and the trials; empty if the step has not run."""
    fingerprint: str = ""
    """Hash of the settings, the code, the libraries' versions and all inputs."""
    signals: FileHashes = {}
    outputs: FileHashes = {}
    reason: str | None = None
    failures: list[str] = []


def read_record(path: Path) -> CacheRecord:
    """Read a record; one that is missing or damaged means that the step has not run."""
    try:
        return CacheRecord.model_validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        return CacheRecord()


def hash_files(paths: Mapping[str, Path], cached: FileHashes) -> FileHashes:
    """Hash files, reusing ``cached`` for those whose size and mtime are unchanged."""
    hashes = {}
    for name, path in paths.items():
        if path.is_file():
            status = path.stat()
            key = status.st_size, status.st_mtime_ns
            is_cached = name in cached and cached[name][:2] == key
            hashes[name] = cached[name] if is_cached else (*key, hash_file(path))
    return hashes


def list_intact_outputs(root: Path, record: CacheRecord) -> list[str]:
    """List the recorded files that still have their recorded content."""
    hashes = hash_files({name: root / name for name in record.outputs}, record.outputs)
    return [name for name in hashes if hashes[name][2] == record.outputs[name][2]]


def hash_values(*values: Any) -> str:
    """Hash values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()


def list_modules(step: Step) -> list[str]:
    """List the modules and packages whose source is part of a step's cache key."""
    modules = [step.compute_outputs.__module__, *step.modules, *_COMMON_MODULES]
    if ".analyses" in modules:  # Its tests and figures call these packages.
        modules += [".behavior", ".decoding"]
    return modules


def hash_software(steps: Sequence[Step]) -> dict[str, str]:
    """Hash each step's source files and the versions of the libraries that it uses."""
    get_version = cache(version)

    @cache
    def hash_module(name: str) -> list[str]:
        spec = find_spec(name, "mne_perclearn")
        assert spec and spec.origin
        paths = [Path(spec.origin)]
        if spec.submodule_search_locations:
            files = paths[0].parent.rglob("*.*")
            paths = sorted(p for p in files if p.suffix in (".py", ".html", ".css"))
        return [hash_file(path) for path in paths]

    hashes = {}
    for step in steps:
        modules = list_modules(step)
        libraries = {name for m in modules for name in _LIBRARIES_BY_MODULE.get(m, ())}
        if any(spec.suffix.endswith(".fif") for spec in step.outputs):
            libraries.add("mne")
        versions = list(map(get_version, sorted(libraries)))
        hashes[step.identifier] = hash_values(list(map(hash_module, modules)), versions)
    return hashes
