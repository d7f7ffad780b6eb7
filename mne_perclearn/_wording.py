"""Format numbers and lists for sentences."""

from collections.abc import Iterable
from typing import Any

from ._files import MISSING


def format_number(value: float) -> str:
    """Format a number with three significant digits and a typographic minus sign."""
    text = f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "−" + text[1:] if text.startswith("-") else text


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, in the singular or the plural."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_session(session: Any, template: str = " in session {}") -> str:
    """Fill ``template``, or return nothing for a study without sessions."""
    return "" if session == MISSING else template.format(session)


def capitalize_first(text: str) -> str:
    """Capitalize the first letter, and leave the rest as it is."""
    return text[:1].upper() + text[1:]


def join_words(items: Iterable[Any], limit: int | None = None) -> str:
    """Join items with commas and a final "and"; those past ``limit`` are counted."""
    words = list(map(str, items))
    if limit and len(words) > limit:
        words[limit:] = [f"{len(words) - limit} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]
