"""Match events between two continuous clocks, allowing for gaps and drift."""

from typing import NamedTuple, Self

import numpy as np

ANY_CODE = -1
"""The code of a row or marker without a category."""
MAX_DRIFT = 0.01
MIN_MATCHED_FRACTION = 0.8
_MIN_PAIRS = 4


class EventSequence(NamedTuple):
    """Log rows or markers in order. A new ``clock`` starts after a pause or reset."""

    times: np.ndarray
    codes: np.ndarray
    clock: np.ndarray
    names: np.ndarray
    """Each event's identifier in messages: its line in the log, or its onset."""

    def select_events(self, indices: np.ndarray) -> EventSequence:
        """Return the events at ``indices``."""
        return EventSequence(*(values[indices] for values in self))


class ClockMap(NamedTuple):
    """The linear map from the log's clock to the recording's."""

    offset: float
    rate: float

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray) -> Self:
        """Fit by medians, which is robust to mismatched pairs."""
        half, rate = len(x) // 2, 1.0
        spans = x[len(x) - half :] - x[:half]
        if half >= 3 and (spans > 0).all():
            rate = float(np.median((y[len(x) - half :] - y[:half]) / spans))
            rate = min(max(rate, 1 - MAX_DRIFT), 1 + MAX_DRIFT)
        return cls(float(np.median(y - rate * x)), rate)

    def map_times(self, x: np.ndarray) -> np.ndarray:
        """Convert log times to recording times."""
        return self.offset + self.rate * x


class ClockMatch(NamedTuple):
    """Paired row and marker indices, and the count of pairs with unequal codes."""

    rows: np.ndarray
    markers: np.ndarray
    clock_map: ClockMap
    conflict_count: int


def compare_codes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a mask of the codes that are equal, or that are `ANY_CODE`."""
    return (a == b) | (a == ANY_CODE) | (b == ANY_CODE)


def find_matches(
    rows: EventSequence, markers: EventSequence, tolerance: float
) -> list[ClockMatch]:
    """Return the plausible matches of ``rows`` to ``markers``, each on one clock."""
    if min(len(rows.times), len(markers.times)) < _MIN_PAIRS:
        return []
    search = _MatchSearch(rows, markers, tolerance)
    for anchor in np.unique(np.linspace(0, len(markers.times) - 1, 9).astype(int)):
        for row in search.rank_rows(anchor):
            search.extend_match(row, anchor)
    search.extend_shifts(max(search.matches, key=lambda match: len(match.rows)))
    return list(filter(_is_plausible, search.matches))


def _is_plausible(match: ClockMatch) -> bool:
    """Return whether most events within the span of ``match`` are paired."""
    pair_count = len(match.rows)
    if pair_count < _MIN_PAIRS or match.conflict_count > 0.1 * pair_count:
        return False
    span = min(np.ptp(match.rows), np.ptp(match.markers)) + 1
    return bool(pair_count >= MIN_MATCHED_FRACTION * span)


class _MatchSearch:
    """Extends seed pairs of a row (times ``t``) and a marker (``m``) to matches."""

    def __init__(
        self, rows: EventSequence, markers: EventSequence, tolerance: float
    ) -> None:
        self.t, self.row_codes = rows.times, rows.codes
        self.m, self.marker_codes = markers.times, markers.codes
        self.tolerance = tolerance
        self.matches: list[ClockMatch] = []
        self._midpoints = (self.t[1:] + self.t[:-1]) / 2

    def rank_rows(self, anchor: int) -> np.ndarray:
        """Return the five rows that best match the markers around ``anchor``."""
        window = slice(max(anchor - 12, 0), anchor + 13)
        lags = self.m[window] - self.m[anchor]
        times = self.t[:, None] + lags
        nearest = np.searchsorted(self._midpoints, times)
        is_match = np.abs(self.t[nearest] - times) <= self._compute_tolerance(lags)
        is_match &= compare_codes(self.row_codes[nearest], self.marker_codes[window])
        # With evenly spaced trials many rows tie; those that overlap most come first.
        shift = self.m[anchor] - self.t
        start = np.maximum(self.t[0] + shift, self.m[0])
        stop = np.minimum(self.t[-1] + shift, self.m[-1])
        return np.lexsort([stop - start, is_match.sum(1)])[:-6:-1]

    def extend_shifts(self, best: ClockMatch) -> None:
        """Extend every shift of ``best`` that could match about as many markers."""
        rows, markers, n = best.rows, best.markers, len(self.t)
        if len(rows) < 2:
            return
        shifts = np.arange(-n, n)
        overlap = np.searchsorted(rows, n - shifts) - np.searchsorted(rows, -shifts)
        unmatched_count = len(self.m) - len(rows)
        shifts = shifts[overlap >= max(len(rows) - unmatched_count - 2, len(rows) / 2)]
        k = np.unique(np.linspace(0, len(rows) - 2, 40).astype(int))
        a, b = rows[k] + shifts[:, None], rows[k + 1] + shifts[:, None]
        valid = (a >= 0) & (b < n)
        a, b = a.clip(0, n - 1), b.clip(0, n - 1)
        steps = self.m[markers[k + 1]] - self.m[markers[k]]
        error = np.abs(self.t[b] - self.t[a] - steps)
        is_match = valid & (error <= self._compute_tolerance(steps))
        is_match &= compare_codes(self.row_codes[a], self.marker_codes[markers[k]])
        for s in np.flatnonzero(is_match.sum(1) > MIN_MATCHED_FRACTION * valid.sum(1)):
            middle = np.flatnonzero(is_match[s])[is_match[s].sum() // 2]
            self.extend_match(a[s, middle], markers[k[middle]])

    def extend_match(self, row: int, anchor: int) -> None:
        """Double the window around ``anchor``, refitting ``clock_map`` each time."""
        if any(row in match.rows[match.markers == anchor] for match in self.matches):
            return
        clock_map, radius = ClockMap(self.m[anchor] - self.t[row], 1.0), 4
        while True:
            window = np.arange(len(self.m))[max(anchor - radius, 0) : anchor + radius]
            tolerance = self.tolerance * (2 if radius == 4 else 1)
            match = self._pair_markers(window, clock_map, tolerance)
            # Stop early if the seed pair matches under a quarter of the window.
            is_poor = 4 * len(match.rows) < min(len(window), len(self.t))
            is_complete = radius >= 4 * len(self.m)
            if is_complete or (radius > 32 and is_poor) or not match.rows.size:
                return self.matches.append(match)
            clock_map = ClockMap.fit(self.t[match.rows], self.m[match.markers])
            radius *= 2

    def _compute_tolerance(self, lags: np.ndarray) -> np.ndarray:
        return 2 * self.tolerance + 0.002 * np.abs(lags)

    def _pair_markers(
        self, markers: np.ndarray, clock_map: ClockMap, tolerance: float
    ) -> ClockMatch:
        """Pair each row with the nearest marker of its code, and count conflicts."""
        times = self.m[markers]
        log_times = (times - clock_map.offset) / clock_map.rate
        rows = np.searchsorted(self._midpoints, log_times)
        error = np.abs(clock_map.map_times(self.t[rows]) - times)
        is_in_tolerance = error <= tolerance
        is_match = compare_codes(self.row_codes[rows], self.marker_codes[markers])
        is_match &= is_in_tolerance
        order = np.flatnonzero(is_match)[np.argsort(error[is_match], kind="stable")]
        paired, first = np.unique(rows[order], return_index=True)
        conflict_count = len(np.unique(rows[is_in_tolerance])) - len(paired)
        return ClockMatch(paired, markers[order[first]], clock_map, conflict_count)
