"""Read logs, participants tables and BIDS tables into typed columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import python_calamine as calamine

from ..._errors import InputError
from ..._files import MISSING, check_size, prefix_errors, read_text, restore_text
from ..._labels import find_name, normalize_name, to_label
from ...study._cells import MISSING_CELLS, find_decimal_mark, parse_column

MAX_TABLE_BYTES = 200_000_000
MAX_COLUMNS = 5000
WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|mean|average|median|sd):?", re.I)
_BIDS_MISSING_CELLS = frozenset(["", MISSING])

type Rows = list[list[str]]
type Columns = dict[str, list[str]]


def read_source_table(
    path: Path, expected_names: Collection[str] = (), subjects: Collection[str] = ()
) -> pd.DataFrame:
    """Read a text table or workbook, indexed by line number.

    ``expected_names`` distinguishes the header from title rows above it. A row that
    starts with one of ``subjects`` is never dropped as a summary row.
    """
    with prefix_errors(path):
        if path.suffix.lower() in WORKBOOK_EXTENSIONS:
            rows, separator = _read_sheet(path, expected_names), ""
        else:
            text = read_text(path, MAX_TABLE_BYTES)
            if text.startswith("*** Header Start ***"):
                raise InputError(
                    "this is an E-Prime native log, not a table. Export the .edat file "
                    "from E-DataAid as tab-separated text."
                )
            separator = _find_separator(text)
            rows = _split_rows(text, separator)
            _check_last_row(rows, text)
        header_index = max(
            range(min(len(rows), 50)),
            key=lambda i: _score_header(rows[i], expected_names),
            default=0,
        )
        _clear_non_data_rows(rows, header_index, subjects)
        cells, index = _split_columns(rows, header_index, allow_short_rows=True)
    mark = find_decimal_mark(cells.values(), separator)
    return _parse_columns(cells, index, MISSING_CELLS, mark)


def read_bids_table(path: Path, *, numbers_as_text: bool = False) -> pd.DataFrame:
    """Read a BIDS table, in which the header comes first and ``n/a`` is missing."""
    with prefix_errors(path):
        rows = _split_rows(read_text(path, MAX_TABLE_BYTES), "\t")
        cells, index = _split_columns(rows, 0, allow_short_rows=False)
    table = _parse_columns(cells, index, _BIDS_MISSING_CELLS, ".")
    for name in table.columns[table.dtypes == np.dtype(object)]:
        if any(cell[0] == "'" for cell in table[name].dropna().unique()):
            table[name] = restore_text(table[name])
    for name in table.select_dtypes("number") if numbers_as_text else ():
        texts = map(str.strip, cells[name])
        table[name] = [None if text in _BIDS_MISSING_CELLS else text for text in texts]
    return table


def _read_sheet(path: Path, expected_names: Collection[str]) -> Rows:
    """Read the sheet whose header has most expected names, or else the first."""
    check_size(path, MAX_TABLE_BYTES // 4)
    supports_merging = path.suffix.lower() != ".ods"
    try:
        with path.open("rb") as file, calamine.load_workbook(file) as workbook:
            sheets = [
                workbook.get_sheet_by_name(name, load_merged_cells=supports_merging)
                for name in workbook.sheet_names
            ]
    except calamine.CalamineError as error:
        raise InputError(
            f"the workbook cannot be read ({error}). If it is text, rename it to .txt."
        ) from None
    tables = []
    for sheet in (sheet for sheet in sheets if sheet.height):
        cells = sheet.to_python(skip_empty_area=False)
        tables.append(rows := [list(map(to_label, row)) for row in cells])
        # A vertically merged cell, such as a block's condition, applies to each row.
        for (top, left), (bottom, _) in (
            sheet.merged_cell_ranges if supports_merging else ()
        ):
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return max(
        tables,
        key=lambda rows: max(_count_names(row, expected_names) for row in rows[:50]),
        default=[],
    )


def _find_separator(text: str) -> str:
    """Choose the separator that splits most lines into equally many cells."""
    # csv.Sniffer fails on a title or a line of spaces above the table.
    lines = list(islice(io.StringIO(text, newline=None), 200))
    lines = [re.sub(r'"[^"]*"', "", line).strip(" \n") for line in lines]

    def count_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(counts.values(), default=0)

    best = max("\t;,|", key=count_lines)
    line_count = count_lines(best)
    return best if 2 * line_count >= count_lines(" ") or line_count > 2 else " "


def _split_rows(text: str, separator: str) -> Rows:
    lines = io.StringIO(text.rstrip("\x1a"), newline="")
    reader = csv.reader(
        (line.strip(" ") for line in lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=True,
    )
    try:
        rows = list(reader)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be read ({error}).") from None
    if reader.line_num > len(rows):
        _check_quotes(rows, separator)
    return rows


def _check_quotes(rows: Rows, separator: str) -> None:
    """Raise for an unclosed quotation mark, which would merge the following rows."""
    width = Counter(map(len, rows)).most_common(1)[0][0]
    for number, row in enumerate(rows, 1):
        for cell in row:
            lines = cell.splitlines()[1:]
            if any(line.count(separator) >= max(width - 1, 1) for line in lines):
                raise InputError(f"row {number} has an unclosed quote; remove it.")


def _check_last_row(rows: Rows, text: str) -> None:
    """Raise if the last line is incomplete, as after a crash or a failed copy."""
    widths = {len(row) for row in rows[-20:-1]}
    if len(widths) == 1 and 0 < len(rows[-1]) < min(widths) and text[-1] not in "\r\n":
        raise InputError(f"row {len(rows)} is truncated. Complete it or delete it.")


def _count_names(row: Sequence[str], expected_names: Collection[str]) -> int:
    return len(set(map(normalize_name, row)) & set(map(normalize_name, expected_names)))


def _score_header(row: Sequence[str], expected_names: Collection[str]) -> int:
    """Count distinct non-numeric cells, of which title and data rows have few."""
    cells = {cell.strip() for cell in row} - MISSING_CELLS
    words = sum(not re.fullmatch(r"[-+0-9.,eE]*[0-9]", cell) for cell in cells)
    return words + 2 * _count_names(row, expected_names)


def _split_columns(
    rows: Rows, header_index: int, *, allow_short_rows: bool
) -> tuple[Columns, pd.Index]:
    """Return the cells by column name, and their line numbers."""
    if not any(map(any, rows)):
        raise InputError("the file is empty.")
    header = [" ".join(cell.split()) for cell in rows[header_index]]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"the table exceeds the limit of {MAX_COLUMNS} columns.")
    numbered_rows = enumerate(rows[header_index + 1 :], header_index + 2)
    body = {line: row for line, row in numbered_rows if "".join(row).strip()}
    for line, row in body.items():
        is_short = len(row) < len(header) and not allow_short_rows
        if is_short or "".join(row[len(header) :]).strip():
            raise InputError(
                f"row {line} has {len(row)} cells, but the header has {len(header)}. "
                "Check it for an extra separator or truncation."
            )
    columns: Columns = {}
    cells = zip_longest(header, *body.values(), fillvalue="")
    for position, (name, *column) in enumerate(cells, 1):
        if name or "".join(column).strip():
            name = name or f"column{position}"
            if columns.setdefault(name, column) != column:
                raise InputError(
                    f"two different columns are named {name!r}; rename one."
                )
    return columns, pd.Index(list(body), dtype=int)


def _parse_columns(
    cells: Columns, index: pd.Index, blank: frozenset[str], mark: str
) -> pd.DataFrame:
    arrays = {name: parse_column(column, blank, mark) for name, column in cells.items()}
    series = {name: pd.Series(x, index, dtype=x.dtype) for name, x in arrays.items()}
    return pd.DataFrame(series, index)


def _clear_non_data_rows(rows: Rows, header_index: int, subjects: Collection) -> None:
    """Empty the repeated headers, comments and summary rows, in place."""
    body = [row for row in rows[header_index + 1 :] if "".join(row).strip()]
    if not body:
        return
    header = rows[header_index]
    labels = pd.Series([row[0].strip() for row in body], dtype=object)
    cell_counts = pd.Series([len(row) - row.count("") for row in body])
    # A subject called "SD" has consecutive rows, or recurring ones of the usual width.
    is_consecutive = labels.eq(labels.shift()) | labels.eq(labels.shift(-1))
    is_typical = labels.duplicated(keep=False) & (cell_counts >= cell_counts.median())
    data_labels = {*labels[is_typical & ~is_consecutive], *subjects}
    for row, label, is_data in zip(body, labels, is_consecutive, strict=True):
        is_comment = label[:1] == "#" and not any(row[2:]) and len(header) > 2
        is_summary = (
            _SUMMARY.fullmatch(label)
            and not (is_data or find_name(label, data_labels))
            and all(not cell or cell[-1].isdigit() for cell in row[1:])
            and (len(row) < len(header) or "" in row)
        )
        if is_comment or is_summary or row == header:
            row.clear()
