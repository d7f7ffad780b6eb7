"""The leave-one-out null distribution: approximate, but exact where it affects a test.

The screening error is estimated from the permutations solved exactly so far. A
permutation is solved exactly if that error could move its Az across a threshold, or
across an observed Az with a small p-value.
"""

import numpy as np

from ._az import compute_az
from ._design import Array, DesignMatrix
from ._parallel import map_parallel
from ._screen import screen_permutations
from ._solver import TOLERANCE, fit_leave_one_out

_SMALL_P = 0.05
_MARGIN_SDS = 4.0  # standard deviations of the screening error
_AZ_TOLERANCE = 0.0004  # the permitted error of a threshold
_MAX_MARGIN = 0.08  # estimates with a larger error margin are always solved exactly
_N_PROBES = 24


def compute_threshold(null: Array, alpha: float) -> Array:
    """Return the value that Az must exceed for p ≤ alpha, along the first axis."""
    if not (rank := int(alpha * (len(null) + 1) + 1e-9)):
        return np.full(null.shape[1:], np.inf if len(null) else np.nan)
    return np.partition(null, -rank, axis=0)[-rank]


def compute_p_values(null: Array, az: Array) -> Array:
    """Return (b + 1) / (m + 1), where b of the m permutations reach ``az``."""
    if not len(null):
        return np.full(az.shape, np.nan)
    return ((null >= az).sum(axis=0) + 1) / (len(null) + 1)


def compute_null_tolerance(y: Array) -> float:
    """Return the amplitude tolerance that keeps the error of Az below about 0.0001."""
    n_pairs = int(y.sum() * (~y).sum())
    return min(4e-7 * n_pairs, 0.02) if n_pairs > 4000 else TOLERANCE


def _select_probes(approx: Array, alpha: float) -> Array:
    """Mask the permutations to solve first: near each threshold, and at any Az."""
    n_permutations, n_windows = approx.shape
    threshold = compute_threshold(approx, max(alpha, 1 / (n_permutations + 1)))
    nearest = np.argsort(np.abs(approx - threshold), axis=0, kind="stable")
    selected = np.zeros(approx.shape, bool)
    np.put_along_axis(selected, nearest[: max(2, _N_PROBES // n_windows)], True, axis=0)
    probes = np.arange(_N_PROBES)
    selected[probes % n_permutations, probes * n_windows // _N_PROBES] = True
    return selected


def _correct_bias(approx: Array, exact: Array, az_step: float) -> tuple[Array, Array]:
    """Return the bias-corrected Az and its error margin (0 where ``exact`` is set).

    The screening error is regressed on ``approx``, with an offset for each window.
    """
    solved = ~np.isnan(exact)
    counts = solved.sum(axis=0)
    x = approx - approx.mean(axis=0, where=solved)
    error = exact - approx
    offset = error.mean(axis=0, where=solved)
    x_squares = np.sum(x**2, where=solved)
    slope = np.sum(x * (error - offset), where=solved) / x_squares if x_squares else 0.0
    squares = np.sum((error - offset - slope * x) ** 2, axis=0, where=solved)
    pooled = squares.sum() / max((counts - 1).sum() - 1, 1)
    # Shrink each window's error variance towards the pooled one, its lower bound.
    variance = np.maximum(pooled, (squares + 3 * pooled) / (counts + 2))
    margin = _MARGIN_SDS * np.sqrt(variance * (1 + 1 / counts)) + az_step
    n_levels = round(1 / az_step)
    levels = np.round((approx + offset + slope * x) / az_step)
    estimate = levels.clip(0, n_levels) / n_levels
    return np.where(solved, exact, estimate), np.where(solved, 0, margin)


def _select_for_exact_fit(
    estimate: Array, margin: Array, az: Array, alpha: float
) -> Array:
    """Mask the permutations whose error could change a threshold or small p."""
    max_p, low, high = max(alpha, _SMALL_P), estimate - margin, estimate + margin
    distance = np.abs(estimate - compute_threshold(estimate, alpha))
    selected = (margin > _MAX_MARGIN) | (distance <= margin - _AZ_TOLERANCE)
    selected |= (compute_p_values(low, az) <= max_p) & (np.abs(estimate - az) <= margin)

    max_low = low.max(axis=1, keepdims=True)
    levels = az[compute_p_values(max_low, az) <= max_p]
    lowest = levels.min(initial=float(compute_threshold(estimate.max(axis=1), alpha)))
    selected |= high >= np.maximum(max_low, lowest)
    return selected & (margin > 0)


def compute_leave_one_out_null(
    designs: list[DesignMatrix],
    labels: Array,
    az: Array,
    alpha: float,
    n_jobs: int | None,
) -> Array:
    """Return each window's Az for the rows of ``labels`` after the observed first."""
    y, labels = labels[0], labels[1:]
    screened = map_parallel(lambda d: screen_permutations(d, labels), designs, n_jobs)
    columns, warm_starts = zip(*screened, strict=True)
    approx = np.transpose(columns)
    exact = np.full(approx.shape, np.nan)
    exact[(labels == y).all(axis=1)] = az
    # Only these Az can have a small corrected p-value, which depends on other windows.
    corrected = compute_p_values(approx.max(axis=1, keepdims=True), az)
    peaks = az[corrected <= 3 * max(alpha, _SMALL_P)]
    tolerances = dict.fromkeys([compute_null_tolerance(y), TOLERANCE])

    def compute_exact_az(cell: tuple[int, int]) -> float:
        window, row = cell
        design, permuted = designs[window], labels[row]
        start = warm_starts[window].get(row)
        for tolerance in tolerances:
            coefs = fit_leave_one_out(design, permuted, tolerance, start)
            value = compute_az(design.project_held_out(coefs), permuted)[0]
            # The tighter tolerance affects a p-value only near an observed Az.
            distance = np.abs(peaks - value).min(initial=abs(az[window] - value))
            if distance > _AZ_TOLERANCE:
                break
        return value

    pending = _select_probes(approx, alpha) & np.isnan(exact)
    while True:
        cells = np.argwhere(pending.T)
        exact.T[pending.T] = map_parallel(compute_exact_az, cells, n_jobs)
        estimate, margin = _correct_bias(approx, exact, 0.5 / (y.sum() * (~y).sum()))
        pending = _select_for_exact_fit(estimate, margin, az, alpha)
        if not pending.any():
            return estimate
