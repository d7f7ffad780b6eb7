"""One penalised logistic regression, by damped Newton steps."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.special import expit

from .._errors import InputError
from ._design import Array, DesignMatrix

_MAX_STEPS = 500
_CONVERGENCE_MESSAGE = "The logistic fit does not converge. Decrease C."


class NewtonResult(NamedTuple):
    """The solution, and the last point at which the Hessian was factored."""

    coefs: Array
    last_iterate: Array
    cholesky: Array


def factor_hessian(design: DesignMatrix, curvature: Array) -> Array:
    """Return the upper Cholesky factor, given each trial's p (1 − p)."""
    weighted = design.matrix * np.sqrt(curvature)[:, None]
    hessian = weighted.T @ weighted
    hessian.flat[:: len(hessian) + 1] += design.penalty
    cholesky, failed = dpotrf(hessian.T, overwrite_a=True)
    if failed:
        raise InputError(_CONVERGENCE_MESSAGE)
    return cholesky


def _scale_first_step(margins: Array, penalty: float, train: Array | float) -> float:
    """Return a step multiplier for zero coefficients, where curvature is maximal."""
    p_error = expit(margins)
    slopes = train * p_error * margins
    curvature = (slopes * margins) @ (1 - p_error) + penalty + 1e-300
    return min(1 - (slopes.sum() + penalty) / curvature, 3)


def fit_logistic(
    design: DesignMatrix,
    y: Array,
    train: Array | float = 1.0,
    start: Array | None = None,
    tolerance: float = 1e-5,
) -> NewtonResult:
    """Minimise the log-loss of the ``train`` trials plus ‖w‖² / 2C.

    Iteration stops when a step changes no log-odds by more than ``tolerance``. The
    remaining error is about ``tolerance ** 2``.
    """
    matrix, penalty, sign = design.matrix, design.penalty, 1.0 - 2.0 * y

    def compute_loss(coefs: Array) -> float:
        losses = np.logaddexp(0, sign * (matrix @ coefs))
        return (train * losses).sum() + penalty @ coefs**2 / 2

    coefs = np.zeros(matrix.shape[1]) if start is None else start
    for _ in range(_MAX_STEPS):
        p_error = expit(sign * (matrix @ coefs))
        gradient = (train * sign * p_error) @ matrix + penalty * coefs
        cholesky = factor_hessian(design, train * p_error * (1 - p_error))
        step, _ = dpotrs(cholesky, gradient)
        odds_change = matrix @ step
        max_change = np.abs(odds_change).max()
        if max_change < tolerance:
            return NewtonResult(coefs - step, coefs, cholesky)
        if not coefs.any():
            step *= _scale_first_step(-sign * odds_change, penalty @ step**2, train)
        elif max_change > 1:  # smaller steps always decrease the loss
            current_loss = compute_loss(coefs)
            while max_change > 1 and compute_loss(coefs - step) > current_loss:
                step, max_change = step / 2, max_change / 2
        coefs = coefs - step
    raise InputError(_CONVERGENCE_MESSAGE)


def fit_filter(design: DesignMatrix, y: Array) -> Array:
    """Return the channel weights fitted to all trials of ``design``."""
    return design.compute_filters(fit_logistic(design, y).coefs)
