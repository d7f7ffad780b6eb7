"""Check the root directory of a BIDS derivative, and write its top-level files."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from filelock import FileLock

from ..._errors import InputError
from ..._files import FORMAT_VERSION, read_json, write_json, write_text, write_tsv
from .._manifest import check_links
from ._tables import check_format

NAME = "mne-perclearn"

_README = """\
Perceptual-learning analyses, written by mne-perclearn.

Open docs/index.html for the findings, if the group level has run. Each table has a
JSON file of the same name with its columns, settings and sources. descriptions.tsv
says what each kind of file holds, and code/perclearn.toml has the settings. A further
task has its own task-* directory in docs and in code.
"""
# BIDS has no suffix yet for these.
_IGNORED = ("*_epo*", "*_ave.*", "*_proj.*", "*_decoding.*", "*_stats.*")
_GENERATED = ("README", ".bidsignore", "descriptions.tsv", "docs", "code", "sub-*")


def make_derivative(
    root: Path, descriptions: Mapping[str, str], *, bids_root: Path | None = None
) -> None:
    """Initialize ``root`` as a derivative, or refuse it if it holds other data.

    Parameters
    ----------
    root : Path
        The derivative's directory.
    descriptions : dict
        What each ``desc`` label means. Labels that are already listed stay.
    bids_root : Path | None
        The raw dataset, which ``bids:raw:`` addresses point into.
    """
    check_derivative(root, bids_root)
    tool = {"Name": NAME, "Version": version(NAME), "FormatVersion": FORMAT_VERSION}
    with get_derivative_lock(root):
        path = root / "dataset_description.json"
        old = read_json(path) if path.exists() else {}
        new = {
            "Name": "Perceptual-learning analyses",
            "BIDSVersion": "1.10.0",
            **old,
            "DatasetType": "derivative",
            "GeneratedBy": [tool],
        }
        if bids_root is not None:
            link = _format_link(bids_root.resolve(), root.resolve())
            new["DatasetLinks"] = old.get("DatasetLinks", {}) | {"raw": link}
        if new != old:
            write_json(path, new)
        for name, text in ("README", _README), (".bidsignore", "\n".join(_IGNORED)):
            if not (root / name).exists():
                write_text(root / name, text.strip() + "\n")
        _update_descriptions(root / "descriptions.tsv", descriptions)


def _format_link(target: Path, start: Path) -> str:
    # Windows has no relative path from one drive to another.
    if target.drive != start.drive:
        return target.as_uri()
    return target.relative_to(start, walk_up=True).as_posix()


def get_derivative_lock(root: Path) -> FileLock:
    """Return the lock on the files that all runs into ``root`` share."""
    root.mkdir(parents=True, exist_ok=True)
    return FileLock(root / ".lock")


def check_derivative(root: Path, bids_root: Path | None = None) -> None:
    """Refuse a ``root`` in which writing a derivative could overwrite other data."""
    hint = "Name a new directory, such as derivatives/mne-perclearn in the dataset."
    if root.exists() and not root.is_dir():
        raise InputError(f"The output directory {root} is a file. {hint}")
    if bids_root is not None:
        raw, output = bids_root.resolve(), root.resolve()
        parts = output.relative_to(raw).parts if output.is_relative_to(raw) else ()
        if raw.is_relative_to(output) or (parts and parts[0].startswith("sub-")):
            raise InputError(f"{root} would mix results with the raw data. {hint}")
    other_names = ["dataset_description.json", "task-*", ".steps", ".lock"]
    check_links(root, [*_GENERATED, *other_names])
    path = root / "dataset_description.json"
    # Look for the description last: a parallel run writes it before the rest.
    existing = [file.name for name in _GENERATED for file in root.glob(name)]
    if not path.exists():
        if existing:
            raise InputError(
                f"{root} already holds {existing[0]}, which mne-perclearn did not "
                f"write. {hint}"
            )
        return
    description = read_json(path)
    tool = (description.get("GeneratedBy") or [{}])[0]
    if tool.get("Name") != NAME or description.get("DatasetType") != "derivative":
        content = "a raw dataset"
        if description.get("DatasetType") == "derivative":
            content = f"a derivative of {tool.get('Name', 'another tool')}"
        raise InputError(f"{root} holds {content}. {hint}")
    check_format(tool, path)
    link = description.get("DatasetLinks", {}).get("raw")
    if bids_root is not None and link:
        is_uri = link.startswith("file:")
        other = (Path.from_uri(link) if is_uri else root / link).resolve()
        if other != raw and (other / "dataset_description.json").exists():
            raise InputError(f"{root} holds the results of {other}. {hint}")


def _update_descriptions(path: Path, descriptions: Mapping[str, str]) -> None:
    old = {}
    if path.exists():
        table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        old = dict(zip(table["desc_id"], table["description"], strict=True))
    new = {f"desc-{desc}": text for desc, text in descriptions.items()} | old
    if new != old or not path.exists():
        rows = sorted(new.items())
        write_tsv(path, pd.DataFrame(rows, columns=["desc_id", "description"]))
