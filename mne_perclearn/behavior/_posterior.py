"""The mode and curvature of a log posterior that is cheap to evaluate in batches."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._jit import compile_cached

# (n_starts, candidates per parameter) of the initial search, and of a wider search that
# runs if the initial starts converge to different maxima.
_SEARCHES = ((4, 24), (12, 160))
_DIFFERENCE_STEP = 3e-4
_CURVATURE_STEPS = np.array([1e-3, 3e-3, 1e-2, 3e-2, 1e-1])
_MAX_ITERATIONS = 200

type BatchObjective = Callable[[np.ndarray], np.ndarray]


class PosteriorMode(NamedTuple):
    """A maximum, with the negative Hessian there."""

    point: np.ndarray
    value: float
    precision: np.ndarray
    converged: bool


class _OptimizerState(NamedTuple):
    """Each start's best point so far, the derivatives there, and its next step."""

    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    precision: np.ndarray
    step: np.ndarray
    radius: np.ndarray
    is_active: np.ndarray
    is_distinct: np.ndarray


def find_mode(
    log_posterior: BatchObjective, mean: np.ndarray, sd: np.ndarray
) -> PosteriorMode:
    """Maximise by Newton's method from the best quasi-random points of a normal prior.

    ``log_posterior`` maps points (n_points, n_parameters) to values (n_points,).
    """
    scale = np.minimum(sd, 1.0)

    def evaluate_objective(points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, len(mean))
        return log_posterior(flat * scale).reshape(points.shape[:-1])

    points = np.empty((0, len(mean)))
    for n_starts, density in _SEARCHES:
        candidates = (mean + sd * _make_quasi_random_points(len(mean), density)) / scale
        best = np.argsort(-evaluate_objective(candidates), kind="stable")[:n_starts]
        points, values, converged = _maximize_from_starts(
            evaluate_objective, np.vstack([points, candidates[best]])
        )
        if len(points) == 1:
            break
    precision, is_maximum = _estimate_precision(evaluate_objective, points[0])
    precision /= np.outer(scale, scale)
    has_converged = bool(converged[0] and is_maximum)
    return PosteriorMode(points[0] * scale, values[0], precision, has_converged)


@lru_cache
def _make_quasi_random_points(n_parameters: int, density: int) -> np.ndarray:
    """Return low-discrepancy points from a normal with mean 0 and SD 1.25."""
    # An additive recurrence with powers of the generalised golden ratio.
    ratio = np.abs(np.roots([1, *[0] * (n_parameters - 1), -1, -1])).max()
    counts = np.arange(density * n_parameters)[:, None]
    return 1.25 * ndtri((0.5 + counts / ratio ** np.arange(1, n_parameters + 1)) % 1)


@lru_cache
def _make_stencil(k: int) -> np.ndarray:
    """Return finite-difference offsets: 0, ±e_i, and e_i + e_j for each j < i."""
    axes = np.eye(k)
    first, second = np.tril_indices(k, -1)
    return np.vstack([np.zeros(k), axes, -axes, axes[first] + axes[second]])


@compile_cached()
def _compute_derivatives(
    values: np.ndarray, step: float, gradient: np.ndarray, precision: np.ndarray
) -> None:
    """Set the gradient and the negative Hessian from the values on a stencil."""
    k = len(gradient)
    for i in range(k):
        forward, backward = values[1 + i] - values[0], values[1 + k + i] - values[0]
        is_finite = np.isfinite(forward + backward)
        gradient[i] = (forward - backward) / (2 * step) if is_finite else 0.0
        for j in range(i + 1):
            pair = 1 + 2 * k + i * (i - 1) // 2 + j
            # The second difference along axes i and j.
            d2 = values[pair] - values[1 + j] - forward if j < i else forward + backward
            d2 = d2 if np.isfinite(d2) else 0.0
            precision[i, j] = precision[j, i] = -d2 / step**2


def _maximize_from_starts(
    evaluate_objective: BatchObjective, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct maxima in descending order, their values, and convergence.

    Each iteration evaluates the objective for all starts in one call.
    """
    n, k = points.shape
    gradient, step = np.zeros((2, n, k))
    is_active, is_distinct = np.ones((2, n), bool)
    value, precision, radius = np.full(n, -np.inf), np.zeros((n, k, k)), np.ones(n)
    state = _OptimizerState(
        points, value, gradient, precision, step, radius, is_active, is_distinct
    )
    offsets = _DIFFERENCE_STEP * _make_stencil(k)
    for _ in range(_MAX_ITERATIONS):
        if not len(active := is_active.nonzero()[0]):
            break
        stencils = (points + step)[active, None] + offsets
        _update_state(state, active, evaluate_objective(stencils))
    order = np.argsort(-value, kind="stable")
    order = order[is_distinct[order]]
    return points[order], value[order], ~is_active[order]


@compile_cached()
def _update_state(
    state: _OptimizerState, active: np.ndarray, values: np.ndarray
) -> None:
    """Accept each step that improves, and compute the next within its trust radius."""
    point, value, gradient, precision, step, radius, is_active, is_distinct = state
    k = point.shape[1]
    for row, n in enumerate(active):
        length = 0.0
        for i in range(k):
            length = np.hypot(length, step[n, i])
        if values[row, 0] > value[n]:
            value[n], radius[n] = values[row, 0], max(2 * length, radius[n])
            for i in range(k):
                point[n, i] += step[n, i]
            _compute_derivatives(
                values[row], _DIFFERENCE_STEP, gradient[n], precision[n]
            )
        else:
            radius[n] = length / 5
        gain = _compute_newton_step(gradient[n], precision[n], radius[n], step[n])
        is_active[n] = gain > 1e-7
    # Deactivate a start within 0.1 of a better one, since both reach one maximum.
    for n in range(len(point)):
        for other in range(len(point)):
            is_duplicate = is_distinct[other] and (value[other], n) > (value[n], other)
            for i in range(k):
                is_duplicate = is_duplicate and abs(point[n, i] - point[other, i]) < 0.1
            if is_duplicate:
                is_active[n] = is_distinct[n] = False


@compile_cached()
def _compute_newton_step(
    gradient: np.ndarray, precision: np.ndarray, radius: float, step: np.ndarray
) -> float:
    """Set an ascent ``step`` of at most ``radius`` per eigenvector; return its gain."""
    curvature, axes = np.linalg.eigh(precision)
    step[:], gain = 0.0, 0.0
    for j in range(len(step)):
        slope = 0.0
        for i in range(len(step)):
            slope += axes[i, j] * gradient[i]
        length = min(abs(slope) / (abs(curvature[j]) + 1e-12), radius)
        gain += length * abs(slope)
        for i in range(len(step)):
            step[i] += axes[i, j] * np.copysign(length, slope)
    return gain


def _estimate_precision(
    evaluate_objective: BatchObjective, point: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the negative Hessian, and whether it is positive definite.

    Use the step size to which it is least sensitive: high curvature needs a small
    step, and a non-differentiable mode (from ``abs``) a large one.
    """
    k = len(point)
    # Mixed differences are one-sided; averaging with negated steps cancels the error.
    steps = np.append(_CURVATURE_STEPS, -_CURVATURE_STEPS)
    values = evaluate_objective(point + steps[:, None, None] * _make_stencil(k))
    precisions = np.empty((len(steps), k, k))
    for row, step, precision in zip(values, steps, precisions, strict=True):
        _compute_derivatives(row, step, np.empty(k), precision)
    precisions = precisions.reshape(2, -1, k, k).mean(axis=0)
    curvatures = np.linalg.eigvalsh(precisions)
    drift = np.abs(np.diff(np.log(curvatures.clip(1e-300)), axis=0)).sum(axis=1)
    is_maximum = curvatures[:-1, 0] > 0
    best = np.where(is_maximum, drift, np.inf).argmin()
    return precisions[best], is_maximum[best]
