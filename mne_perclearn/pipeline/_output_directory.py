"""Initialize a derivative for a run, and remove the results that have become stale."""

import errno
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import io
from .._errors import InputError
from ..io._manifest import remove_empty_directories, remove_files
from ..io.bids._dataset import list_tasks
from ..io.derivatives._root import get_derivative_lock
from ..steps._step import Step
from ..study._file import STUDY_FILE, Study, redact_paths
from ._cache import list_intact_outputs, read_record
from ._derivative_store import DerivativeStore


def initialize_derivative(
    store: DerivativeStore, study: Study, steps: Sequence[Step], bids_root: Path
) -> DerivativeStore:
    """Write the top-level files, and return the store with its ``task_directory``."""
    specs = [spec for step in reversed(steps) for spec in step.outputs if spec.desc]
    descriptions = {spec.desc: spec.description for spec in specs}
    try:
        io.make_derivative(store.root, descriptions, bids_root=bids_root)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        raise InputError(
            f"{store.root} cannot be written ({error.strerror}). Name a writable "
            "directory as OUTPUT_DIR."
        ) from error
    with get_derivative_lock(store.root):
        if _is_further_task(store.root, store.task, bids_root):
            store = replace(store, task_directory=f"task-{store.task}")
        path = store.root / "code" / store.task_directory / STUDY_FILE
        io.write_study(path, redact_paths(study))
    return store


def _is_further_task(root: Path, task: str, bids_root: Path) -> bool:
    """Return whether another task of the dataset has ``docs/index.html``."""
    if (root / "code" / f"task-{task}" / STUDY_FILE).exists():
        return True
    tasks = {path.name.removeprefix("task-") for path in root.glob(".steps/task-*")}
    with suppress(InputError):
        tasks = {str(io.read_study(root / "code" / STUDY_FILE).task)}
    tasks.discard(task)
    return bool(tasks) and not tasks.isdisjoint(list_tasks(bids_root))


def remove_stale_outputs(
    store: DerivativeStore, record_paths: set[Path], all_subjects: bool
) -> None:
    """Delete the records that are not in ``record_paths``, and their outputs.

    Other subjects' records are deleted only if ``all_subjects`` is true.
    """
    directories = {path.parent for path in record_paths}
    for entry in list(store.root.glob(f".steps/task-{store.task}/*/*.*")):
        path, is_group = entry.with_suffix(".json"), entry.parent.name == "group"
        is_in_scope = path.parent in directories or (all_subjects and not is_group)
        if is_in_scope and path not in record_paths:
            names = list_intact_outputs(store.root, read_record(path))
            names += [str(path), str(path.with_suffix(".lock"))]
            shutil.rmtree(path.with_suffix(".partial"), ignore_errors=True)
            remove_files(store.root, names)
            remove_empty_directories(store.root, names)
