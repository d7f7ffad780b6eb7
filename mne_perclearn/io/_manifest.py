"""Confine writes and deletions to an output directory.

`convert` and `run` each record the files that they write. `remove_files` is the only
function that deletes from a dataset or derivative, and it takes those recorded names.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

from .._errors import InputError


def hash_file(path: Path) -> str:
    """Return the SHA-256 digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_digest(content: Any) -> str:
    """Return the SHA-256 digest of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def is_inside(path: Path, root: Path) -> bool:
    """Return whether ``path`` is under ``root`` once symbolic links are resolved."""
    return path.resolve().is_relative_to(root.resolve())


def check_links(root: Path, names: Iterable[str]) -> None:
    """Raise if a link in the output directory points outside ``root``.

    ``names`` are glob patterns of the top-level entries that we read or write.
    Directories among them are searched recursively. A linked file in a subdirectory is
    safe, since an atomic write replaces the link itself.
    """
    pending = [path for name in names for path in root.glob(name)]
    while pending:
        path = pending.pop()
        if not (path.is_symlink() or path.is_junction()):
            if path.is_dir():
                with suppress(FileNotFoundError):  # A concurrent run removed it.
                    pending += filterfalse(Path.is_file, path.iterdir())
        elif not is_inside(path, root) and "annex" not in path.resolve().parts:
            raise InputError(
                f"{path} is a link to {path.resolve()}, outside the output directory "
                f"{root}. Remove the link, or specify another output directory."
            )


def remove_files(root: Path, names: Iterable[str]) -> None:
    """Delete recorded files, given by their paths relative to ``root``."""
    for name in names:
        # Records are untrusted input, since they can come with someone's dataset.
        if is_inside((root / name).parent, root) and not (root / name).is_dir():
            (root / name).unlink(missing_ok=True)


def remove_empty_directories(root: Path, names: Iterable[str]) -> None:
    """Delete the directories under ``root`` that are empty without these files."""
    for directory in {(root / name).parent for name in names}:
        if is_inside(directory, root):
            with suppress(OSError):  # It is not empty, or does not exist.
                os.removedirs(directory)
