"""Match a log's rows with a recording's markers, by code and by time."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from ._clocks import (
    ANY_CODE,
    MIN_MATCHED_FRACTION,
    ClockMap,
    ClockMatch,
    EventSequence,
    compare_codes,
    find_matches,
)


class Alignment(NamedTuple):
    """For each row, its marker (-1 if lost) and its time on the recording's clock."""

    marker: np.ndarray
    expected: np.ndarray


def align_events(
    rows: EventSequence, markers: EventSequence, tolerance: float
) -> Alignment:
    """Find each row's marker, or raise; without times, only codes are compared."""
    timed = np.flatnonzero(~np.isnan(rows.times))
    if not timed.size:
        return Alignment(_align_codes(rows, markers), np.full(len(rows.codes), np.nan))
    if in_order := _align_in_order(rows, markers, timed, tolerance):
        return in_order
    result = _TimeAligner(rows, markers, tolerance).result
    match_count, marker_count = int((result.marker >= 0).sum()), len(markers.codes)
    min_count, max_count = sorted([timed.size, marker_count])
    # A few events can match by chance in a long sequence.
    if match_count < max(MIN_MATCHED_FRACTION * min_count, min(20, max_count / 2)):
        raise InputError(_format_mismatch(rows, markers, match_count, tolerance))
    return result


def _align_codes(rows: EventSequence, markers: EventSequence) -> np.ndarray:
    """Align by codes, if the shorter sequence has a unique embedding in the longer."""
    row_count, marker_count = len(rows.codes), len(markers.codes)
    short, long = sorted([markers.codes, rows.codes], key=len)
    forward = _embed_subsequence(short, long)
    backward = _embed_subsequence(short[::-1], long[::-1])
    counts = f"the log has {row_count} trials and the recording {marker_count} stimuli"
    hint = (
        "Check that the files belong together, and that `select` under [trials] keeps "
        "only trials. To match by time, set the log's clock as `onset` in [columns]."
    )
    if -1 in forward or len(short) < MIN_MATCHED_FRACTION * len(long):
        is_equal = np.append(compare_codes(short, long[: len(short)]), False)
        row = rows.names[min(int(is_equal.argmin()), row_count - 1)]
        raise InputError(f"{counts}, and they disagree from row {row} on. {hint}")
    ambiguous = np.flatnonzero(forward != len(long) - 1 - backward[::-1])
    if ambiguous.size:
        pair = forward[ambiguous[0]], ambiguous[0]
        row, marker = pair if marker_count < row_count else pair[::-1]
        ambiguity = _format_ambiguity(rows.names[row], markers.names[marker])
        raise InputError(f"{counts}, and {ambiguity}. {hint}")
    if row_count < marker_count:
        return forward
    marker_indices = np.full(row_count, -1)
    marker_indices[forward] = np.arange(marker_count)
    return marker_indices


def _embed_subsequence(short: np.ndarray, long: np.ndarray) -> np.ndarray:
    """Return the earliest index in ``long`` of each code of ``short``, or -1."""
    remaining = enumerate(long.tolist())
    indices = [
        next((i for i, x in remaining if code == x or ANY_CODE in (code, x)), -1)
        for code in short.tolist()
    ]
    return np.array(indices, dtype=int)


def _align_in_order(
    rows: EventSequence, markers: EventSequence, timed: np.ndarray, tolerance: float
) -> Alignment | None:
    """Pair rows and markers by index, if none is missing or extra."""
    row_count = len(rows.codes)
    if row_count != len(markers.codes):
        return None
    if not compare_codes(rows.codes, markers.codes).all():
        return None
    breaks = np.flatnonzero(np.diff((rows.clock + markers.clock)[timed])) + 1
    segments = np.split(timed, breaks)
    # A segment of one or two trials would match any markers.
    if len(segments) > 1 and min(map(len, segments)) < 3:
        return None
    expected = np.full(row_count, np.nan)
    for segment in segments:
        clock_map = ClockMap.fit(rows.times[segment], markers.times[segment])
        expected[segment] = clock_map.map_times(rows.times[segment])
    is_match = (np.abs(expected - markers.times)[timed] <= tolerance).all()
    return Alignment(np.arange(row_count), expected) if is_match else None


class _TimeAligner:
    """Matches the best pair of clock segments, then the events before and after it."""

    def __init__(
        self, rows: EventSequence, markers: EventSequence, tolerance: float
    ) -> None:
        timed = np.flatnonzero(~np.isnan(rows.times))
        row_count, marker_count = len(rows.codes), len(markers.codes)
        self.rows, self.markers, self.tolerance = rows, markers, tolerance
        self.is_continuous = not np.ptp(rows.clock[timed]) and not np.ptp(markers.clock)
        max_pairs = min(row_count, marker_count)
        self.min_pairs = min(max_pairs / 2, 10) if self.is_continuous else 10
        self.result = Alignment(np.full(row_count, -1), np.full(row_count, np.nan))
        self._cache: dict[tuple[int, ...], list[ClockMatch]] = {}
        self._used_clocks: set[tuple[int, int]] = set()
        pending = [(timed, np.arange(marker_count))]
        while pending:
            pending += self._match_best(*pending.pop())

    def _match_best(
        self, i: np.ndarray, j: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Store the best match of rows ``i`` to markers ``j``, and return the rest."""
        pairs = product(_split_by_clock(self.rows, i), _split_by_clock(self.markers, j))
        candidates = [match for pair in pairs for match in self._find_cached(*pair)]
        best = max(candidates, key=lambda match: len(match.rows), default=None)
        if best is None or len(best.rows) < self.min_pairs:
            return []
        self.result.marker[best.rows] = best.markers
        if any(self._is_competing(other, best) for other in candidates):
            names = self.rows.names[best.rows[0]], self.markers.names[best.markers[0]]
            raise InputError(
                f"{_format_ambiguity(*names)}: a shifted alignment matches equally "
                "well, since timing and codes repeat. Restore the lost marker, or drop "
                "its row with `select` under [trials]."
            )
        self._used_clocks.add(self._get_clocks(best))
        first, last, expected = best.rows[0], best.rows[-1], self.result.expected
        segment = i[self.rows.clock[i] == self.rows.clock[first]]
        is_inside = (segment >= first) & (segment <= last)
        segment = segment[is_inside | np.isnan(expected[segment])]
        expected[segment] = best.clock_map.map_times(self.rows.times[segment])
        return [
            (i[i < first], j[j < best.markers[0]]),
            (i[i > last], j[j > best.markers[-1]]),
        ]

    def _find_cached(self, i: np.ndarray, j: np.ndarray) -> list[ClockMatch]:
        if (self.rows.clock[i[0]], self.markers.clock[j[0]]) in self._used_clocks:
            return []
        if (key := (i[0], i[-1], j[0], j[-1])) not in self._cache:
            rows, markers = self.rows.select_events(i), self.markers.select_events(j)
            self._cache[key] = [
                match._replace(rows=i[match.rows], markers=j[match.markers])
                for match in find_matches(rows, markers, self.tolerance)
            ]
        return self._cache[key]

    def _get_clocks(self, match: ClockMatch) -> tuple[int, int]:
        return self.rows.clock[match.rows[0]], self.markers.clock[match.markers[0]]

    def _is_competing(self, other: ClockMatch, best: ClockMatch) -> bool:
        """Return whether ``other`` contradicts ``best`` and could be correct."""
        if len(other.rows) < min(self.min_pairs, len(best.rows) / 2):
            return False
        is_shared = np.isin(other.markers, best.markers)
        is_shared |= np.isin(other.rows, best.rows)
        is_conflict = is_shared & (self.result.marker[other.rows] != other.markers)
        if self._get_clocks(other) != self._get_clocks(best):
            return bool(is_conflict.any())
        # The correct match pairs every real marker, so only extra markers can make a
        # wrong one longer. A clock reset, however, can split the correct match.
        extra_count = len(self.markers.codes) - len(best.rows)
        margin = 1 + (len(best.rows) < len(self.rows.codes)) + extra_count // 5
        is_close = len(other.rows) + margin > len(best.rows)
        return bool(is_conflict.mean() > 0.5 and (is_close or not self.is_continuous))


def _split_by_clock(events: EventSequence, indices: np.ndarray) -> list[np.ndarray]:
    segments = np.split(indices, np.flatnonzero(np.diff(events.clock[indices])) + 1)
    return [segment for segment in segments if len(segment) > 1]


def _format_ambiguity(row: int, onset: float) -> str:
    return f"the match is ambiguous from row {row} and the marker at {onset:.3f} s on"


def _format_mismatch(
    rows: EventSequence, markers: EventSequence, match_count: int, tolerance: float
) -> str:
    message = (
        f"only {match_count} of the log's {len(rows.times)} trials match the "
        f"{len(markers.times)} stimulus markers in code and in time."
    )
    steps = np.diff(rows.times[~np.isnan(rows.times)]), np.diff(markers.times)
    if min(map(len, steps)) and np.median(steps[0]) > 100 * np.median(steps[1]):
        return f"{message} `onset` seems to be in milliseconds; divide it by 1000."
    return (
        f"{message} The log may belong to another subject or day. If not, check "
        f"`onset` under [columns], or raise `tolerance` under [convert] from "
        f"{tolerance:g} s."
    )
