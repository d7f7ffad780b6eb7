"""The likelihood that psychometric functions and uncertainty models share.

P(positive) = λ + (1 − 2λ) Φ(g (x − μ)), where the precision g depends on the signal
level. The parameters are (μ, λ, g₁, g₂, …) with a free precision per level, or
(μ, λ, ln α, β, δ²) with g = (δ² + α² exp(−2βs))^(−½).
"""

import math
from typing import NamedTuple

import numpy as np

from .._jit import compile_cached

MU, LAPSE, SPREAD = 0, 1, 2
_MAX_STEPS = 500
_TOLERANCE = 1e-10


class ChoiceCounts(NamedTuple):
    """Choices counted per distinct stimulus, sorted by signal level."""

    x: np.ndarray
    """The feature, in standard units."""
    n_positive: np.ndarray
    n_negative: np.ndarray
    levels: np.ndarray
    edges: np.ndarray
    """The stimuli of level i are the slice ``edges[i]:edges[i + 1]``."""


@compile_cached(error_model="numpy")
def _add_level(
    counts: ChoiceCounts,
    level: int,
    mu: float,
    lapse: float,
    g: float,
    sums: np.ndarray,
) -> float:
    """Return a level's log-likelihood, and write its derivatives to ``sums``.

    Rows 0 to 2 get the Hessian's lower triangle in (μ, λ, g), and row 3 the gradient.
    """
    sums[:] = 0.0
    total = 0.0
    for i in range(counts.edges[level], counts.edges[level + 1]):
        distance = counts.x[i] - mu
        z = g * distance
        density = math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        for sign, n in ((1.0, counts.n_positive[i]), (-1.0, counts.n_negative[i])):
            if n == 0:
                continue
            cdf = 0.5 * math.erfc(-sign * z / math.sqrt(2))
            p = lapse + (1 - 2 * lapse) * cdf + 1e-100
            d_z = sign * (1 - 2 * lapse) * density / p
            d_lapse = (1 - 2 * cdf) / p
            d_zz = -d_z * (z + d_z)
            d_zlapse = -2 * sign * density / p - d_z * d_lapse
            total += n * math.log(p)
            sums[0, 0] += n * d_zz * g * g
            sums[1, 0] -= n * d_zlapse * g
            sums[1, 1] -= n * d_lapse * d_lapse
            sums[2, 0] -= n * (d_zz * z + d_z)
            sums[2, 1] += n * d_zlapse * distance
            sums[2, 2] += n * d_zz * distance * distance
            sums[3, 0] -= n * d_z * g
            sums[3, 1] += n * d_lapse
            sums[3, 2] += n * d_z * distance
    return total


@compile_cached(error_model="numpy")
def evaluate_likelihood(
    theta: np.ndarray, counts: ChoiceCounts, decay: bool
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood, its gradient, and its Hessian's lower triangle."""
    n = len(theta)
    total, gradient, hessian = 0.0, np.zeros(n), np.zeros((n, n))
    sums, d_g, dd_g = np.zeros((4, 3)), np.zeros(n), np.zeros((n, n))
    for level, s in enumerate(counts.levels):
        if decay:
            variance = math.exp(2 * (theta[2] - theta[3] * s))
            g = 1 / math.sqrt(theta[4] + variance)
            d_log = (2.0, -2 * s, 0.0)
            for i in range(3):
                d_g[2 + i] = -0.5 * g**3 * (variance * d_log[i] if i < 2 else 1.0)
                for j in range(i + 1):
                    term = -0.5 * g**3 * variance * d_log[i] * d_log[j]
                    dd_g[2 + i, 2 + j] = term + 3 * d_g[2 + i] * d_g[2 + j] / g
        else:
            g = theta[SPREAD + level]
            d_g[:] = 0.0
            d_g[SPREAD + level] = 1.0
        total += _add_level(counts, level, theta[MU], theta[LAPSE], g, sums)
        for i in range(n):
            row, chain = (i, 1.0) if i < SPREAD else (SPREAD, d_g[i])
            gradient[i] += chain * sums[3, row]
            for j in range(i + 1):
                inner = sums[row, j] if j < SPREAD else sums[2, 2] * d_g[j]
                hessian[i, j] += chain * inner + sums[3, 2] * dd_g[i, j]
    return total, gradient, hessian


@compile_cached(error_model="numpy")
def _compute_newton_step(
    gradient: np.ndarray, hessian: np.ndarray, free: np.ndarray, damping: float
) -> tuple[np.ndarray, float]:
    """Return the damped step and its predicted gain, or inf if the factorisation fails.

    The Cholesky factorisation is explicit, since LAPACK raises on an indefinite matrix.
    """
    n = len(gradient)
    cholesky, step, gain = np.zeros((n, n)), np.zeros(n), 0.0
    for i in range(n):
        if not free[i]:
            cholesky[i, i] = 1.0
            continue
        ridge = damping * (abs(hessian[i, i]) + 1e-9)
        step[i] = gradient[i]
        for j in range(i + 1):
            residual = -hessian[i, j] if free[j] else 0.0
            for k in range(j):
                residual -= cholesky[i, k] * cholesky[j, k]
            if j < i:
                cholesky[i, j] = residual / cholesky[j, j]
                step[i] -= cholesky[i, j] * step[j]
            elif residual + ridge > 0:
                cholesky[i, i] = math.sqrt(residual + ridge)
            else:
                return step, np.inf
        step[i] /= cholesky[i, i]
        gain += step[i] ** 2 / 2
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            step[i] -= cholesky[j, i] * step[j]
        step[i] /= cholesky[i, i]
    return step, gain


@compile_cached(error_model="numpy")
def maximize_likelihood(
    start: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    counts: ChoiceCounts,
    decay: bool,
) -> tuple[float, np.ndarray, bool]:
    """Maximise within ``lower`` and ``upper`` by damped Newton steps.

    Equal bounds fix a parameter. Return the log-likelihood, theta and convergence.
    """
    theta, free, damping = start.copy(), np.empty(len(start), np.bool_), 1e-6
    value, gradient, hessian = evaluate_likelihood(theta, counts, decay)
    for _ in range(_MAX_STEPS):
        for i, slope in enumerate(gradient):
            free[i] = theta[i] < upper[i] if slope > 0 else theta[i] > lower[i]
        candidate, gain = _compute_newton_step(gradient, hessian, free, damping)
        if gain * (1 + damping) < _TOLERANCE * (1 + 1e-3 * abs(value)):
            return value, theta, True
        if gain < np.inf:
            for i in range(len(theta)):
                candidate[i] = min(max(theta[i] + candidate[i], lower[i]), upper[i])
            result = evaluate_likelihood(candidate, counts, decay)
            if result[0] > value:
                theta, (value, gradient, hessian) = candidate, result
                damping /= 10
                continue
        damping = max(4 * damping, 1e-4)
        if damping > 1e12:
            break
    return value, theta, gain < 1e-6
