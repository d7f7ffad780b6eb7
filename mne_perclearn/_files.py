"""Read text, write files atomically, and prefix errors with file names."""

import json
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._errors import InputError

FORMAT_VERSION = 1
MISSING = "n/a"
"""The BIDS missing value; also the label of an absent session or run entity."""
KEY = ["subject", "session", "run", "trial"]
_FORMULA = r"^('*(?:[=@].|[+-].*[(|!]))"


@contextmanager
def prefix_errors(*files: Path | str) -> Iterator[None]:
    """Prefix the message of an `InputError` or `OSError` with ``files``."""
    names = " and ".join(map(str, files))
    try:
        yield
    except (InputError, OSError) as error:
        if str(error).startswith(names):
            raise
        raise InputError(f"{names}: {error}") from None


def check_content(path: Path) -> None:
    """Raise for a dangling link, which is how DataLad stores an unfetched file."""
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path}: this is a link whose target is missing. In a DataLad dataset, "
            "fetch the content with `datalad get`."
        )


def check_size(path: Path, limit: int) -> None:
    """Raise if ``path`` is missing or larger than ``limit`` bytes."""
    check_content(path)
    if not path.is_file():
        raise InputError("there is no such file. Check its path.")
    if path.stat().st_size > limit:
        raise InputError(f"the file is larger than the limit of {limit / 1e6:g} MB.")


def read_text(path: Path, limit: int) -> str:
    """Read text as UTF-8, UTF-16 or Windows-1252, whichever decodes it first."""
    from charset_normalizer import from_bytes

    check_size(path, limit)
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=2)
    best = min(matches, key=lambda x: encodings.index(x.encoding), default="\0")
    if "\0" in (text := str(best)):
        raise InputError("this is not a text file. Save it as UTF-8 text.")
    return unicodedata.normalize("NFC", text)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and on success move its directory's files to ``path``.

    The temporary file has the final name inside a hidden directory, so that formats
    whose files reference each other (BrainVision, split FIF) stay consistent. The
    directory's name is fixed, so the next call removes what a killed process left.
    """
    staging_dir = path.parent / f".{path.name}.partial"
    shutil.rmtree(staging_dir, ignore_errors=True)
    staging_dir.mkdir(parents=True)
    try:
        yield staging_dir / path.name
        for file in sorted(staging_dir.iterdir(), key=lambda x: x.name == path.name):
            file.replace(path.parent / file.name)
    finally:
        shutil.rmtree(staging_dir, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write JSON atomically; NumPy values become built-in types, and NaN null."""
    text = json.dumps(content, default=lambda value: np.asarray(value).tolist())
    strict = json.loads(text, parse_constant=lambda _: None)
    write_text(path, json.dumps(strict, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON file, with or without a byte-order mark."""
    check_content(path)
    return json.loads(path.read_bytes())


def write_tsv(path: Path, table: pd.DataFrame) -> None:
    """Write a BIDS table atomically, with numbers at full precision.

    Tabs and line breaks inside a cell become spaces, since BIDS tools split on
    them. Text that a spreadsheet would run as a formula gets a leading apostrophe,
    which `restore_text` removes.
    """
    table = table.rename(columns=lambda name: " ".join(str(name).split()))
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text = table[name].astype("string").str.replace(r"[\t\r\n]+", " ", regex=True)
        text = text.str.replace(_FORMULA, r"'\1", regex=True)
        table[name] = text.replace("", pd.NA)
    text = table.to_csv(sep="\t", index=False, na_rep=MISSING, lineterminator="\n")
    write_text(path, text)


def restore_text(column: pd.Series) -> pd.Series:
    """Remove the apostrophe that `write_tsv` puts before formula-like text."""
    return column.str.replace("^'" + _FORMULA[1:], r"\1", regex=True)
