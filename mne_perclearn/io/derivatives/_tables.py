"""Write and read a derivative's tables with their sidecars."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..._errors import InputError
from ..._files import (
    FORMAT_VERSION,
    KEY,
    MISSING,
    read_json,
    restore_text,
    write_json,
    write_tsv,
)
from ._columns import describe_column

_DTYPES = {"string": object, "number": float}
_FORMATS = {"b": "boolean", "i": "integer", "u": "integer", "f": "number"}


def check_format(content: Mapping[str, Any], path: Path) -> None:
    """Refuse a ``FormatVersion`` that is newer than this release can read."""
    if content.get("FormatVersion", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content['FormatVersion']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade mne-perclearn."
        )


def read_sidecar(path: Path) -> dict[str, Any]:
    """Read the JSON sidecar of the file at ``path``, and check its format version."""
    sidecar = read_json(path.with_suffix(".json"))
    check_format(sidecar, path)
    return sidecar


def write_table(path: Path, table: pd.DataFrame, sidecar: Mapping[str, Any]) -> None:
    """Write a table and a JSON sidecar that describes each of its columns.

    Parameters
    ----------
    path : Path
        The ``.tsv`` file.
    table : DataFrame
        The rows.
    sidecar : dict
        Further entries. One named after a column adds to that column's entry.
    """
    columns = {
        name: describe_column(name)
        | {"Format": _FORMATS.get(table[name].dtype.kind, "string")}
        | (sidecar[name] if isinstance(sidecar.get(name), dict) else {})
        for name in table
    }
    text_columns = {
        name: table[name].map({True: "true", False: "false"})
        for name in table
        if pd.api.types.is_bool_dtype(table[name])
    }
    # BIDS has no spelling for an open limit, but this number reads back as infinity.
    for name in table.select_dtypes(float):
        if (infinite := table[name].abs() == float("inf")).any():
            signed = table[name].gt(0).map({True: "1e999", False: "-1e999"})
            text_columns[name] = table[name].astype(object).mask(infinite, signed)
    content = {"FormatVersion": FORMAT_VERSION, **sidecar, **columns}
    write_json(path.with_suffix(".json"), content)
    write_tsv(path, table.assign(**text_columns))


def read_table(path: Path) -> pd.DataFrame:
    """Read a table of a derivative, with the types that its sidecar gives.

    Parameters
    ----------
    path : Path
        The ``.tsv`` file.

    Returns
    -------
    table : DataFrame
        Labels such as ``01`` stay text, and numbers keep every digit.
    """
    sidecar = read_sidecar(Path(path))
    formats = {
        name: entry["Format"]
        for name, entry in sidecar.items()
        if isinstance(entry, dict) and entry.get("Format") in _DTYPES
    }
    table = pd.read_csv(
        path,
        sep="\t",
        dtype={name: _DTYPES[kind] for name, kind in formats.items()},
        keep_default_na=False,
        na_values=[MISSING],
    )
    for name in (name for name, kind in formats.items() if kind == "string"):
        text = table[name].fillna(MISSING) if name in KEY[1:3] else table[name]
        table[name] = restore_text(text).infer_objects()
    return table
