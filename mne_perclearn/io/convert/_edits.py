"""Update a generated text file without losing the user's manual edits.

A document is a file's parsed content: a dictionary for JSON and TOML, a dictionary of
columns for a table, and a string for plain text. ``base`` is the document as it was
last generated, so the edits are whatever differs between ``base`` and the file.
"""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ..._files import write_json, write_text, write_tsv
from ..._labels import to_labels
from ...study._cells import NUMBER
from ...study._file import read_study, to_dict, to_study, write_study
from ..bids._dataset import read_sidecars
from ..tables._reader import read_bids_table

type Document = dict[str, Any] | str
type TableCells = dict[str, dict[str, str]]
"""Each column's cells by row key, without the missing ones. The first is the key."""

_ABSENT: Any = object()


def read_document(path: Path) -> Document:
    """Parse a file according to its extension."""
    match path.suffix:
        case ".json":
            return read_sidecars([path])
        case ".tsv":
            # Numbers stay text, so that 1.10 is not rewritten as 1.1.
            return to_columns(read_bids_table(path, numbers_as_text=True))
        case ".toml":
            return to_dict(read_study(path))
    return path.read_text("utf-8", "replace")


def write_document(path: Path, document: Any) -> None:
    """Write a document in the format of the file's extension."""
    match path.suffix:
        case ".json":
            write_json(path, document)
        case ".tsv":
            keys = list_rows(document)
            write_tsv(path, pd.DataFrame(document, index=keys, dtype=object))
        case ".toml":
            write_study(path, to_study(document))
        case _:
            write_text(path, document)


def to_columns(table: pd.DataFrame) -> TableCells:
    """Index a table's cells by its key column.

    A scans table's key has no extension, so that a row persists if the format changes.
    """
    names = [name for name in ("participant_id", "filename", "name") if name in table]
    key_name = [*names, *table][0]
    keys = to_labels(table[key_name]).astype(str)
    if key_name == "filename":
        keys = keys.str.replace(r"\.[^/]*$", "", regex=True)
    return {
        name: to_labels(table[name]).set_axis(keys).dropna().to_dict()
        for name in dict.fromkeys([key_name, *table])
    }


def list_rows(columns: Any) -> list[str]:
    """List a table's row keys."""
    return list(next(iter(columns.values()), ()))


def update_document(path: Path, base: Any, generated: Any) -> list[str]:
    """Write ``generated`` with the file's manual edits applied, if that differs.

    Returns the locations at which an edit overrides a value that has changed.
    """
    if not path.exists(follow_symlinks=False):
        write_document(path, generated)
        return []
    current, conflicts = read_document(path), list[str]()
    if path.suffix == ".tsv":
        current = _align_table(path, current, base)
        merged = _merge_tables(path, base, current, generated, conflicts)
    else:
        merged = _merge_values([base, current, generated], "", conflicts)
        merged = {} if merged is _ABSENT else merged
    is_reordered = current == base and _list_keys(merged) != _list_keys(base)
    if merged != current or is_reordered:
        write_document(path, merged)
    return conflicts


def _list_keys(document: Any) -> Any:
    """List nested keys in order, since dictionaries compare equal in any order."""
    if not isinstance(document, dict):
        return None
    return [(key, _list_keys(value)) for key, value in document.items()]


def _merge_values(versions: list[Any], location: str, conflicts: list[str]) -> Any:
    """Merge the base, current and generated ``versions``; an edit wins a conflict."""
    base, current, generated = versions
    if current in (base, generated):
        return generated
    if generated == base:
        return current
    versions = [{} if value is _ABSENT else value for value in versions]
    if not all(isinstance(value, dict) for value in versions):
        conflicts.append(location.lstrip(".") or "the text")
        return current
    keys = versions[2] | versions[1]
    return _merge_keys(versions, keys, f"{location}.", conflicts) or _ABSENT


def _merge_keys(
    versions: list[Any], keys: Iterable[str], prefix: str, conflicts: list[str]
) -> dict[str, Any]:
    merged = {}
    for key in keys:
        values = [version.get(key, _ABSENT) for version in versions]
        if (value := _merge_values(values, prefix + key, conflicts)) is not _ABSENT:
            merged[key] = value
    return merged


def _merge_tables(
    path: Path, base: Any, current: Any, generated: Any, conflicts: list[str]
) -> TableCells:
    known_rows = {*list_rows(base), *list_rows(generated)}
    added = [key for key in list_rows(current) if key not in known_rows]
    # An unrecorded row may describe a deleted subject or file.
    if path.name == "participants.tsv" and not list_rows(base):
        added = []
    elif path.name.endswith("_scans.tsv"):
        added = [key for key in added if any(path.parent.glob(f"{glob.escape(key)}.*"))]
    rows = [*list_rows(generated), *added]
    merged: TableCells = {}
    for name in generated | current:
        if merged and name in base and name not in current:
            continue  # The user deleted the column.
        versions = [table.get(name, {}) for table in (base, current, generated)]
        cells = _merge_keys(versions, rows, f"{name} of ", conflicts)
        if not merged:  # The key column has a cell in every row.
            cells = {key: cells.get(key) or generated[name][key] for key in rows}
        if cells or name in generated or name not in base:
            merged[name] = cells
    return merged


def _align_table(path: Path, current: Any, base: Any) -> TableCells:
    """Spell the row keys and numbers of ``current`` as they are in ``base``."""
    rows, base_rows, base_keys = list_rows(current), list_rows(base), {}
    if path.name.endswith("_channels.tsv") and len(rows) == len(base_rows):
        # A channel that the user renamed is keyed by its generated name.
        pairs = zip(rows, base_rows, strict=True)
        base_keys = {x: y for x, y in pairs if x not in base_rows and y not in rows}
    aligned: TableCells = {name: {} for name in current}
    for name, column in current.items():
        for row, cell in column.items():
            key = base_keys.get(row, row)
            base_cell = base.get(name, {}).get(key, "")
            # A spreadsheet reformats numbers, such as 100.0 as 100.
            are_numbers = NUMBER.fullmatch(cell) and NUMBER.fullmatch(base_cell)
            is_equal = are_numbers and float(cell) == float(base_cell)
            aligned[name][key] = base_cell if is_equal else cell
    return aligned
