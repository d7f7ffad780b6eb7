"""Infer the path patterns of a study file from file names."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

_TIMESTAMP = re.compile(
    r"(?:19|20)\d\d[-_.]?(?:\d\d|[A-Za-z]{3})[-_.]?\d\d"
    r"(?:[-_ T.]?\d{1,2}[-h_.:]?\d\d[-.\d]*)?"
)
_KEYWORDS = {
    "subject": r"sub|subj|subject|s|p|pp|vp|participant|id|rat|mouse",
    "session": r"ses|sess|session|day|d|visit|t",
    "run": r"run|r|block|b|part",
}


def guess_patterns(files: Sequence[str]) -> list[str]:
    """Return a pattern for each group of paths with the same structure."""
    groups: dict[tuple[str, ...], list[list[str]]] = {}
    for file in files:
        suffix = PurePosixPath(file).suffix
        stem = _TIMESTAMP.sub("*", file.removesuffix(suffix))
        parts = re.split(r"([A-Za-z0-9]+)", stem)
        groups.setdefault((*parts[::2], suffix), []).append([*parts, suffix])
    return [_guess_pattern(group) for group in groups.values()]


def _guess_pattern(paths: list[list[str]]) -> str:
    tokens = [x for words in zip(*paths, strict=True) for x in _split_word(words)]
    fields: dict[int, str] = {}
    assigned: dict[str, tuple[str, ...]] = {}
    varies = [len(set(token)) > 1 for token in tokens]

    def assign_entity(i: int, name: str) -> None:
        if i in fields or (name == "run" and not all(map(str.isdigit, tokens[i]))):
            return
        if assigned.setdefault(name, tokens[i]) == tokens[i]:
            fields[i] = name

    for i, token in enumerate(tokens):
        prefix = "".join(earlier[0] for earlier in tokens[:i]).casefold()
        word = re.search(r"([a-z]+)[-_ ]?$", prefix)
        is_label = prefix.endswith(("sub-", "ses-")) or token[0].isdigit()
        if word and is_label and token[0].isalnum():
            for name, keywords in _KEYWORDS.items():
                if re.fullmatch(keywords, word[1]):
                    assign_entity(i, name)
    for i in (i for i, is_variable in enumerate(varies) if is_variable):
        for name in sorted(_KEYWORDS, key=lambda name: assigned.get(name) != tokens[i]):
            assign_entity(i, name)
    pieces = (
        f"{{{fields[i]}}}" if i in fields else "*" if varies[i] else token[0]
        for i, token in enumerate(tokens)
    )
    return re.sub(r"\*+", "*", "".join(pieces))


def _split_word(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Split ``S01R03`` at its numbers, if only those differ between the files."""
    parts = [re.findall(r"[0-9]+|[^0-9]+", word) for word in words]
    if len({re.sub(r"[0-9]+", "0", word) for word in words}) > 1:
        return [words]
    return list(zip(*parts, strict=True))
