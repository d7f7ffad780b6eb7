"""Match markers and cell values against the study file's patterns."""

import fnmatch
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from math import inf

from .._errors import InputError

_CODE = re.compile(r"([a-z]*)(-?[0-9]{1,15})")
_RANGE = re.compile(r"([a-z]*)([0-9]{1,15})[-–]\1?([0-9]{1,15})")


def match_patterns[Meaning: Hashable](
    texts: Collection[str],
    patterns: Mapping[Meaning, Sequence[str]],
    *,
    responses: Collection[Meaning] = (),
) -> dict[str, Meaning]:
    """Map each text to the meaning of its most specific matching pattern.

    A number also matches BrainVision's ``S 12``. For the meanings in ``responses``
    it matches ``R 12``, and ``S 12`` only if ``texts`` has no such ``R`` marker.
    """
    codes = (_CODE.fullmatch(_normalize_text(x).rpartition("/")[2]) for x in texts)
    response_codes = {int(code[2]) for code in codes if code and code[1] == "r"}
    matches = {}
    for text in texts:
        by_rank: dict[float, list[Meaning]] = {}
        for meaning, entries in patterns.items():
            preferred = response_codes if meaning in responses else None
            if ranks := {_rank_match(x, text, preferred) for x in entries} - {inf}:
                by_rank.setdefault(min(ranks), []).append(meaning)
        if by_rank:
            matches[text], *conflicts = by_rank[min(by_rank)]
            if conflicts:
                raise InputError(
                    f"the study file lists {text!r} both as {matches[text]} and as "
                    f"{conflicts[0]}. Keep one."
                )
    return matches


def matches_any(entry: str, texts: Iterable[str], *, is_response: bool = False) -> bool:
    """Return whether the pattern ``entry`` matches any of ``texts``."""
    codes = set[int]() if is_response else None
    return any(_rank_match(entry, text, codes) < inf for text in texts)


def _normalize_text(text: str) -> str:
    return "".join(text.casefold().split())


def _rank_match(entry: str, text: str, response_codes: set[int] | None) -> float:
    """Rank a match: exact, normalized, number, range, wildcard; inf for none."""
    if entry == text:
        return 0
    pattern, full_text = _normalize_text(entry), _normalize_text(text)
    last_part = full_text.rpartition("/")[2]
    if pattern in (full_text, last_part, {"true": "1", "false": "0"}.get(full_text)):
        return 1
    if "*" in pattern:
        wildcard = re.sub(r"[\[?]", r"[\g<0>]", pattern)
        is_match = any(fnmatch.fnmatchcase(x, wildcard) for x in (full_text, last_part))
        return (5 if pattern == "*" else 4) if is_match else inf
    span = _RANGE.fullmatch(pattern) or _CODE.fullmatch(pattern)
    if not span or not (code := _CODE.fullmatch(last_part)):
        return inf
    number, prefixes = int(code[2]), {span[1]}
    if not span[1] and response_codes is not None:
        prefixes.add("r")
    if not span[1] and number not in (response_codes or ()):
        prefixes.add("s")
    if code[1] in prefixes and int(span[2]) <= number <= int(span.groups()[-1]):
        return len(span.groups())
    return inf
