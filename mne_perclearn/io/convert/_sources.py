"""Find source files by the study file's path patterns, and identify them by hash."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from ..._errors import InputError
from ..._files import check_content
from ..._labels import format_items, make_natural_key
from .._manifest import compute_digest, hash_file

MAX_FILES = 200_000
_FIELDS = {"subject": "[A-Za-z0-9]+", "session": "[A-Za-z0-9]+", "run": "[0-9]+"}


@dataclass(frozen=True)
class MatchedFile:
    """A source file, with the entities that its path pattern captured."""

    path: Path
    entities: dict[str, str]
    directory: Path
    """The source directory."""


class FileIdentity(BaseModel):
    """The identity of a source file.

    ``location`` hashes the path together with the content, so that a name in the path
    cannot be confirmed by guessing. ``status`` hashes the path and the file system's
    metadata, so that an unchanged file is not read again. ``path`` is the result of
    `hash_path`, by which a file is recognized after its content has changed.
    """

    size: int
    content: str
    location: str
    status: str
    path: str = ""


def hash_path(path: Path, source_dir: Path) -> str:
    """Hash an absolute path, salted with the inode number of ``source_dir``."""
    directory = source_dir.resolve()
    name = path.relative_to(source_dir, walk_up=True).as_posix()
    return compute_digest([directory.as_posix(), directory.stat().st_ino, name])


def get_source_size(path: Path) -> int:
    """Return the `FileIdentity.size` of a source without hashing it."""
    return sum(part.stat().st_size for part in _list_parts(path) if part.exists())


def _list_parts(path: Path) -> list[Path]:
    """List a source's files: itself, or the contents of a directory format."""
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def identify_source(
    path: Path, source_dir: Path, known: Iterable[FileIdentity] = ()
) -> FileIdentity:
    """Hash a source file, unless one of ``known`` has the same file system status."""
    name = path.relative_to(source_dir, walk_up=True).as_posix()
    check_content(path)
    parts = _list_parts(path)
    stats = [part.stat() for part in parts]
    # The change time distinguishes two swapped files of equal size and date.
    status = compute_digest(
        [name, [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]]
    )
    for source in known:
        if source.status == status:
            return source.model_copy(update={"path": hash_path(path, source_dir)})
    digests = [hash_file(part) for part in parts]
    return FileIdentity(
        size=sum(stat.st_size for stat in stats),
        content=compute_digest(digests),
        location=compute_digest([name, digests]),
        status=status,
        path=hash_path(path, source_dir),
    )


def list_files(source_dir: Path) -> list[str]:
    """List the files recursively, except hidden ones and converted datasets."""
    if not source_dir.is_dir():
        raise InputError(f"source_dir is not a directory: {source_dir}")
    files: list[str] = []
    seen = set()
    for parent, subdirectories, names in os.walk(source_dir, followlinks=True):
        directory = Path(parent)
        is_dataset = directory != source_dir and ".perclearn" in subdirectories
        if is_dataset or directory.resolve() in seen:
            subdirectories.clear()
            continue
        seen.add(directory.resolve())
        names += [name for name in subdirectories if name.endswith((".ds", ".mff"))]
        visible = {name for name in subdirectories if name[0] != "."}
        subdirectories[:] = sorted(visible.difference(names))
        names = [name for name in names if not name.startswith((".", "~$"))]
        files += [(directory / n).relative_to(source_dir).as_posix() for n in names]
        if len(files) > MAX_FILES:
            raise InputError(f"{source_dir} exceeds the limit of {MAX_FILES:,} files.")
    return sorted(files, key=make_natural_key)


def find_sources(
    source_dir: Path, files: Sequence[str], patterns: Iterable[str], key: str
) -> list[MatchedFile]:
    """Match ``files`` against the ``patterns`` of ``key``; each must match a file."""
    sources: dict[str, MatchedFile] = {}
    for pattern in patterns:
        expression = _compile_pattern(pattern)
        matches = [match for file in files if (match := expression.fullmatch(file))]
        if not matches:
            suffix = Path(pattern).suffix
            similar = [file for file in files if Path(file).suffix == suffix]
            raise InputError(
                f"No file in {source_dir} matches {pattern!r}. Correct `{key}` under "
                f"[convert]. The files are: {format_items(similar or files, 5)}."
            )
        for match in matches:
            source = MatchedFile(source_dir / match[0], match.groupdict(), source_dir)
            sources.setdefault(match[0], source)
    return list(sources.values())


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Convert ``eeg/S{subject}_*.vhdr`` to a regular expression."""
    path = pattern.replace("\\", "/").removeprefix("./")
    if path.startswith("/") or ".." in path.split("/") or path.count("*") > 6:
        raise InputError(
            f"The pattern {pattern!r} must be inside the source directory, and is "
            "limited to six wildcards."
        )
    parts, seen = [], set()
    for token in re.split(r"(\{[^{}]*\}|\*\*/|\*+)", path):
        name = token[1:-1]
        if token.startswith("*"):
            parts.append("(?:.*/)?" if token == "**/" else "[^/]*?")
        elif not (token.startswith("{") and token.endswith("}")):
            parts.append(re.escape(token))
        elif name not in _FIELDS:
            raise InputError(
                f"The pattern {pattern!r} has {token}; use {{subject}}, {{session}}, "
                "{run} or *."
            )
        else:
            group = f"(?P={name})" if name in seen else f"(?P<{name}>{_FIELDS[name]})"
            parts.append(group)
            seen.add(name)
    return re.compile("".join(parts), re.I)
