"""Draft the ``[events]`` and ``[columns]`` tables from the files' contents."""

import re
from collections.abc import Collection
from typing import get_args

import pandas as pd
import tomli_w

from ..._labels import (
    BOOLEAN_WORDS,
    find_name,
    format_items,
    make_natural_key,
    to_labels,
)
from ...study._patterns import match_patterns
from ...study._response_times import is_in_milliseconds
from ...study._schema import TRIAL_COLUMNS, TRIAL_SCHEMA
from ...study._settings import EventSettings, EyeMovement
from ..markers._roles import assign_roles

_MAX_LISTED = 300
_MARKER_COLUMNS = ["value", "event_type", "trial_type"]
_RESPONSE = re.compile(r"response(/.*)?|R *[0-9]+|rt|resp|.*(press|button).*", re.I)
_LIKELY_NAMES = {
    "subject": r"sub(j|ject)?[ _]?(id|idx|nr)?|participant([ _]?id)?",
    "strength": r"coh(erence)?|contrast|signal([ _]?level)?",
    "correct": r"(.*[._])?(corr|acc|accuracy)",
    "response_time": r"(.*[._])?rt([ _]?\(?m?s\)?)?|reaction[ _]?time",
}
_HINTS = {
    "category": "",
    "strength": '; or a signed one as evidence = "s1 - s2"',
    "choice": "",
    "response_time": ', in seconds: "rt / 1000"',
    "onset": " on the log's clock in seconds, to align rows despite lost markers",
}
"""The columns that a draft suggests, each with a suffix for its description."""


def format_toml(value: str | list[str]) -> str:
    """Format a string, or a list of strings, as a TOML value."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_toml, value))}]"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")


def draft_events(markers: pd.Series, column: str | None = None) -> list[str]:
    """List the markers with their counts, and map the unambiguous ones."""
    counts = markers.value_counts()
    texts = sorted(counts.index, key=make_natural_key)
    lines = ["", "[events]", "# The markers, with their counts:"]
    lines += [f"#   {text!r}: {counts[text]}" for text in texts[:_MAX_LISTED]]
    lines += [f"#   and {len(texts) - _MAX_LISTED} more"] * (len(texts) > _MAX_LISTED)
    lines += [f"column = {format_toml(column)}"] if column else []
    roles = assign_roles(pd.DataFrame({"marker": texts}), EventSettings())
    texts = roles["marker"][~roles["role"].isin(["pause", "bad", "remark"])].tolist()
    responses = [_strip_type(text) for text in texts if _RESPONSE.fullmatch(text)]
    stimuli = [_strip_type(text) for text in texts if not _RESPONSE.fullmatch(text)]
    if len(stimuli) == 1:
        lines.append(f"stimulus = {format_toml(stimuli)}")
    elif len(stimuli) == 2:
        lines.append(f"stimulus = {_format_mapping(stimuli)}  # name the categories")
    else:
        lines.append('# stimulus = { face = ["S 11"], car = ["21-29"] }  # TO DO')
    if len(responses) == 1:
        lines.append(f"response = {format_toml(responses)}")
    else:
        example = _format_mapping(responses[:9] or ["R  1", "R  2"])
        lines.append(f"# response = {example}  # by category, or correct and incorrect")
    return [
        *lines,
        "# feedback = { correct = [], incorrect = [] }",
        "# other = []   # stimuli that are not analysed",
        "# ignore = []  # markers that may occur inside a trial",
    ]


def draft_calibration(markers: pd.Series) -> list[str]:
    """List a calibration's markers; those named for their movement need no key."""
    texts = sorted(set(markers))
    lines = [f"# The calibration's markers are {format_items(texts, 20)}."]
    if not match_patterns(texts, EventSettings().select_for_task(True).calibration):
        keys = ", ".join(f"{name} = []" for name in get_args(EyeMovement))
        lines.append(f"# calibration = {{ {keys} }}  # TO DO")
    return lines


def draft_bids_events(events: pd.DataFrame, *, prefer_names: bool) -> list[str]:
    """List the markers of a dataset's events, unless they need no mapping.

    With ``prefer_names``, the markers are in ``trial_type`` and not in ``value``.
    """
    columns = events.filter(_MARKER_COLUMNS).dropna(axis=1, how="all")
    trial_types = sorted(set(map(str, events.get("trial_type", ()))) - {"nan"})
    has_stimuli = any(re.fullmatch(r"stimulus(/.*)?", text) for text in trial_types)
    if has_stimuli and "trial" in events:
        return [f"# The layout is canonical, with {format_items(trial_types, 20)}."]
    if columns.empty:
        return []
    column = min(columns, key=lambda name: columns[name].nunique() < 3)
    if prefer_names and column == "value":
        column = "trial_type"
    drafted = draft_events(to_labels(columns[column]).dropna(), column)
    # A table with a row per trial needs no markers, so the mappings are commented out.
    lines = [re.sub(r"^(?=stimulus|response)", "# ", line) for line in drafted]
    return [*lines, "# If each row is a trial, omit `stimulus`."]


def draft_columns(
    table: pd.DataFrame, skip: Collection[str], *, has_markers: bool
) -> list[str]:
    """List the columns with their values, and map those with conventional names."""
    lines = ["", "[columns]", f"# The columns, over {len(table)} rows:"]
    for name in table.columns[:_MAX_LISTED]:
        lines.append(f"#   {name!r}: {_summarize_column(table[name])}")
    if canonical := [name for name in TRIAL_COLUMNS if find_name(name, table.columns)]:
        lines.append(f"# Used as they are named: {', '.join(canonical)}.")
    mapped = {*canonical, *skip}
    for name in _LIKELY_NAMES:
        if name not in skip and (source := _guess_source(name, table)):
            lines.append(f"{name} = {format_toml(source)}")
            mapped.add(name)
    category_hint = ", if no marker has it" if has_markers else " (TO DO)"
    hints = _HINTS | {"category": category_hint}
    for name in (name for name in hints if name not in mapped):
        lines.append(f'# {name} = ""  # {TRIAL_SCHEMA[name].description}{hints[name]}')
    return [*lines, "", "[values]", '# choice = { face = ["j"], car = ["f"] }']


def _guess_source(name: str, table: pd.DataFrame) -> str | None:
    """Return the entry under [columns] that ``name`` probably needs, if any."""
    source = namesake = find_name(name, table.columns)
    if not source:
        names = [n for n in table if re.fullmatch(_LIKELY_NAMES[name], n, re.I)]
        names = [n for n in names if _is_plausible_source(name, table[n])]
        source = names[0] if len(names) == 1 else None
    if source and name == "response_time" and is_in_milliseconds(table[source]):
        return f"`{source}` / 1000"
    return None if namesake else source


def _strip_type(marker: str) -> str:
    return re.sub(r"^(Stimulus|Response)/(?=.)", "", marker)


def _format_mapping(markers: list[str]) -> str:
    labels = [re.sub(r"[^A-Za-z0-9_]", "", marker) for marker in markers]
    if len(set(labels) - {""}) < len(labels):
        labels = [f"class{i}" for i in range(1, len(labels) + 1)]
    pairs = (f"{a} = {format_toml([b])}" for a, b in zip(labels, markers, strict=True))
    return "{ " + ", ".join(pairs) + " }"


def _summarize_column(column: pd.Series) -> str:
    counts = to_labels(column).value_counts()
    if len(counts) <= 8:
        text = ", ".join(f"{label[:40]!r} ({n})" for label, n in counts.items())
    elif pd.api.types.is_numeric_dtype(column):
        text = f"{counts.sum()} numbers from {column.min():g} to {column.max():g}"
    else:
        text = f"{len(counts)} distinct texts, e.g. {format_items(counts.index[:2])}"
    empty = len(column) - counts.sum()
    return "; ".join(filter(None, [text, f"{empty} empty" if empty else ""]))


def _is_plausible_source(name: str, column: pd.Series) -> bool:
    schema = TRIAL_SCHEMA[name]
    if column.count() < len(column) / 2:
        return False
    if schema.type == "binary":
        return {x.casefold() for x in to_labels(column).dropna()} <= set(BOOLEAN_WORDS)
    if schema.type == "label":
        return True
    is_numeric = pd.api.types.is_numeric_dtype(column)
    return is_numeric and column.dropna().between(*schema.valid_range).all()
