"""Complete the BIDSPath that a user passes to a writer or a reader."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._errors import InputError
from ._root import make_derivative

if TYPE_CHECKING:
    from mne_bids import BIDSPath


def prepare_path(
    bids_path: "BIDSPath", desc: str, description: str, /, overwrite: Any, **parts: Any
) -> "BIDSPath":
    """Complete a path to a table that may be written, and initialize its derivative."""
    if not all(getattr(bids_path, name, None) for name in ("root", "subject", "task")):
        raise InputError("Pass a BIDSPath that has a root, a subject and a task.")
    if not (desc.isascii() and desc.isalnum()):
        raise InputError(f"A description is letters and digits only, not {desc!r}.")
    target = bids_path.copy().update(
        description=desc, extension=".tsv", check=False, **parts
    )
    if target.fpath.exists() and not overwrite:
        raise FileExistsError(
            f"{target.fpath} exists. Pass overwrite=True, or another description."
        )
    make_derivative(Path(bids_path.root), {desc: description})
    return target


def find_path(
    bids_path: "BIDSPath | str | Path", descs: Iterable[str], suffix: str
) -> Path:
    """Find the one table that a path names, completing it as `prepare_path` would."""
    if isinstance(bids_path, str | Path):
        matches = [Path(bids_path).with_suffix(".tsv")]
    else:
        stem = bids_path.copy().update(
            description=None, suffix=None, extension=None, datatype=None, check=False
        )
        descs = [bids_path.description] if bids_path.description else descs
        patterns = [f"*/{stem.basename}_desc-{desc}_{suffix}.tsv" for desc in descs]
        matches = [path for name in patterns for path in stem.directory.glob(name)]
    matches = [path for path in matches if path.exists()]
    if not matches:
        raise FileNotFoundError(f"There is no _{suffix}.tsv table at {bids_path}.")
    if len(matches) > 1:
        names = ", ".join(path.name for path in matches)
        raise InputError(f"Give the path a description, to choose among {names}.")
    return matches[0]
