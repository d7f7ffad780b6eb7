"""Minimise many logistic losses simultaneously from a common starting point.

In coordinates where the Hessian at that point is the identity, the gradient at the
displacement Δ is g₀ + Δ + Zᵀ r(ZΔ), where r is the sigmoid minus its tangent. So one
iteration of all fits costs two matrix products and one elementwise pass.
"""

from typing import Any

import numpy as np
from numba import njit
from scipy.special import factorial

from .._jit import compile_cached
from ._design import Array

_compile_kernel = compile_cached(
    nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
)
_TAYLOR_COEFS = 1 / factorial(np.arange(13))
_MAX_ITERATIONS = 80
_MAX_ODDS_CHANGE = 40.0  # log-odds; a fit that exceeds it counts as diverged


@njit(inline="always")
def _compute_expm1(x: float, real: type[np.floating]) -> Any:
    """Return eˣ − 1 by a Taylor series and doubling; unlike libm's, it vectorises."""
    y, total = x * real(1 / 32), real(0)
    for order in range(6 if np.finfo(real).bits == 32 else 12, 0, -1):
        total = total * y + real(_TAYLOR_COEFS[order])
    total *= y
    for _ in range(5):
        total *= total + real(2)
    return total


@_compile_kernel
def _compute_sigmoid_remainder(
    deltas: Array, p: Array, curvature: Array, train: Array
) -> bool:
    """Replace each δ by σ(η + δ) − σ(η) − curvature × δ; False means divergence."""
    real, n_diverged = deltas.dtype.type, 0
    for j in range(len(deltas)):
        n_diverged += not abs(deltas[j]) < real(_MAX_ODDS_CHANGE)
        scaled_expm1 = p[j] * _compute_expm1(deltas[j], real)
        p_change = (real(1) - p[j]) * scaled_expm1 / (real(1) + scaled_expm1)
        deltas[j] = train[j] * p_change - curvature[j] * deltas[j]
    return n_diverged == 0


@_compile_kernel
def _sum_products(a: Array, b: Array) -> float:
    total = a.dtype.type(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@_compile_kernel
def minimize_batch(
    rows: Array,
    p: Array,
    curvature: Array,
    start_gradients: Array,
    train: Array,
    left_out: Array,
    squared_tolerance: Array,
) -> Array:
    """Return each fit's displacement to its minimum, or NaN if it does not converge.

    Parameters
    ----------
    rows : array, shape (n_trials, n_coefs)
        The whitened design, each row signed so that its ``p`` is at most ½.
    p, curvature : array, shape (n_trials,)
        The sigmoid at the start, and the weights that the whitening used.
    start_gradients : array, shape (n_fits, n_coefs)
        Each fit's gradient at the start; the labels enter only here.
    train : array, shape (n_fits | 1, n_trials)
        1 for the trials that a fit uses, else 0.
    left_out : array, shape (n_fits | 0,)
        A trial that the fit does not use. Its Hessian is then the identity minus a
        rank-one term, and its first step is Newton's.
    squared_tolerance : array, shape (n_fits,)
        A fit stops when its estimated squared distance to the minimum is below this.

    Notes
    -----
    The method is conjugate gradients with one evaluation per iteration: the gradient at
    a candidate point gives the curvature along the direction, and hence the step size.
    """
    real, (n_fits, n_coefs) = rows.dtype.type, start_gradients.shape
    gradients, solutions = start_gradients.copy(), np.full_like(start_gradients, np.nan)
    displacements, directions = np.zeros_like(gradients), np.zeros_like(gradients)
    step_sizes, slopes = np.ones(n_fits), np.ones(n_fits)
    # These have one row per active fit, so the products shrink as fits converge.
    active_fits, n_active = np.arange(n_fits), n_fits
    candidates, remainders = np.zeros_like(gradients), np.zeros_like(gradients)
    deltas = np.empty((n_fits, len(rows)), rows.dtype)
    eps = 3 * np.finfo(rows.dtype).eps
    for iteration in range(_MAX_ITERATIONS):
        n_kept = 0
        for slot in range(n_active):
            fit = active_fits[slot]
            if fit < 0:
                continue
            displacement = displacements[fit]
            gradient, direction = gradients[fit], directions[fit]
            change, squared_norm = remainders[slot], real(0)
            if iteration:
                for j in range(n_coefs):
                    change[j] += start_gradients[fit, j] + candidates[slot, j]
                    squared_norm += change[j] * change[j]
                    change[j] -= gradient[j]
                slope_change = _sum_products(direction, change)
                ratio = -slope_change / _sum_products(direction, gradient)
                step_scale = real(1 / ratio if ratio > 1 / 1.5 else 1.5)
                step_sizes[fit] *= step_scale
                step_size = real(step_sizes[fit])
                for j in range(n_coefs):
                    displacement[j] -= step_size * direction[j]
                    change[j] *= step_scale
                    gradient[j] += change[j]

            held_row, shift = rows[0], real(0)
            if len(left_out):
                held_row, weight = rows[left_out[fit]], curvature[left_out[fit]]
                denominator = max(1 - weight * _sum_products(held_row, held_row), 1e-6)
                shift = real(weight * _sum_products(held_row, gradient) / denominator)
            slope = _sum_products(gradient, gradient)
            slope += shift * _sum_products(held_row, gradient)
            numerator = _sum_products(gradient, change)
            numerator += shift * _sum_products(held_row, change)
            beta = real(min(max(numerator / slopes[fit], 0), 1) if iteration else 0)
            candidate, step_size = candidates[n_kept], real(step_sizes[fit])
            for j in range(n_coefs):
                direction[j] = gradient[j] + shift * held_row[j] + beta * direction[j]
                candidate[j] = displacement[j] - step_size * direction[j]

            # Slower convergence implies a larger remaining error for a given step size.
            # The gradient was interpolated, so the measured one must be small too.
            rate = np.sqrt(slope / slopes[fit]) if iteration else 1.0
            stride, limit = max(step_size, 1), squared_tolerance[fit]
            gain = stride * min(max(2 * rate, 0.2), 1) * max(iteration / 8, 1)
            residual = max(_sum_products(direction, direction), squared_norm)
            if residual * gain**2 <= limit:
                # With low curvature, rounding error can cause false convergence.
                if _sum_products(candidate, candidate) * (eps * stride) ** 2 <= limit:
                    for j in range(n_coefs):
                        solutions[fit, j] = candidate[j]
            else:
                active_fits[n_kept], slopes[fit] = fit, slope
                n_kept += 1
        n_active = n_kept
        if not n_active:
            break

        np.dot(candidates[:n_active], rows.T, deltas[:n_active])
        for slot in range(n_active):
            fit = active_fits[slot]
            held_index = left_out[fit] if len(left_out) else 0
            linear_term = -curvature[held_index] * deltas[slot, held_index]
            mask = train[fit % len(train)]
            if not _compute_sigmoid_remainder(deltas[slot], p, curvature, mask):
                active_fits[slot] = -1
            if len(left_out):
                deltas[slot, held_index] = linear_term
        np.dot(deltas[:n_active], rows, remainders[:n_active])
    return solutions
