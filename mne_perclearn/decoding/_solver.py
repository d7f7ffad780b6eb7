"""Many logistic regressions on one design, solved together.

Folds and permutations differ little in curvature, so they share one Hessian and are
minimised as a batch. A fit that does not converge falls back to Newton's method.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import expit

from ._descent import minimize_batch
from ._design import Array, DesignMatrix
from ._newton import factor_hessian, fit_logistic

TOLERANCE = 6e-6
_BLOCK_CELLS = 2**17  # fits × trials that fit in the CPU cache
_FLOAT32_ERROR = 6 * float(np.finfo(np.float32).eps)
_NO_TRIALS = np.empty(0, np.intp)


def split_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Split the rows of a large array into equal blocks that fit the cache."""
    n_blocks = -(-n_rows // max(128, _BLOCK_CELLS // n_columns))
    size = -(-n_rows // n_blocks)
    return (slice(start, start + size) for start in range(0, n_rows, size))


class Whitening:
    """Coordinates in which one Hessian is the identity."""

    def __init__(
        self, design: DesignMatrix, curvature: Array, cholesky: Array | None = None
    ):
        cholesky = factor_hessian(design, curvature) if cholesky is None else cholesky
        self.curvature = curvature
        self.basis = dtrtri(cholesky)[0]  # its columns are the axes, as coefficients
        self.rows = design.matrix @ self.basis
        self.squared_norms = np.einsum("ij,ij->i", self.rows, self.rows)
        # The factor by which a trial's influence increases when it is held out.
        self.inflation = 1 / np.maximum(1 - curvature * self.squared_norms, 1e-6)
        # A strong penalty shrinks the amplitudes, so tolerances are scaled with them.
        self._scale = min(1.0, 1 / np.sqrt(design.penalty[-1]))

    def select_dtype(self, tolerance: float) -> type[np.floating]:
        """Return float32 if its rounding error is below tolerance, else float64."""
        rounding = _FLOAT32_ERROR * (self.squared_norms * self.inflation).max()
        return np.float32 if rounding < tolerance * self._scale else np.float64

    def scale_tolerance(self, tolerance: float) -> Array:
        """Convert an amplitude tolerance to each fold's squared whitened distance."""
        norms = np.maximum(self.squared_norms, self.squared_norms.mean())
        # In more dimensions, less of the error is parallel to the held-out row.
        fraction = np.clip((28 / self.rows.shape[1]) ** 2, 0.16, 4)
        return (tolerance * self._scale) ** 2 / (fraction * norms * self.inflation**2)


def fit_leave_one_out(
    design: DesignMatrix,
    y: Array,
    tolerance: float = TOLERANCE,
    start: Array | None = None,
) -> Array:
    """Return, in row ``i``, the coefficients fitted without trial ``i``."""
    fit = fit_logistic(design, y, start=start, tolerance=0.4)
    odds = design.matrix @ fit.last_iterate
    p_minor = expit(-np.abs(odds))
    whitening = Whitening(design, p_minor * (1 - p_minor), fit.cholesky)
    dtype = whitening.select_dtype(tolerance)
    limits = whitening.scale_tolerance(tolerance)
    residual = expit(odds) - y
    full_gradient = residual @ whitening.rows
    full_gradient += (design.penalty * fit.last_iterate) @ whitening.basis
    rows = whitening.rows.astype(dtype)
    gradients = rows * -residual.astype(dtype)[:, None]
    gradients += full_gradient.astype(dtype)
    rows *= np.where(odds > 0, -1, 1).astype(dtype)[:, None]
    state = rows, p_minor.astype(dtype), whitening.curvature.astype(dtype)
    trials, train = np.arange(len(y)), np.ones((1, len(y)), dtype)
    steps = [
        minimize_batch(*state, gradients[block], train, trials[block], limits[block])
        for block in split_blocks(len(y), len(y))
    ]
    coefs = fit.last_iterate + np.concatenate(steps) @ whitening.basis.T.astype(dtype)
    for trial in np.flatnonzero(np.isnan(coefs[:, 0])):
        coefs[trial] = fit_logistic(design, y, trials != trial, fit.coefs).coefs
    return coefs


def fit_permutations(
    design: DesignMatrix, labels: Array, train: Array, tolerance: float
) -> Array:
    """Return the coefficients for each row of ``labels``.

    ``train`` masks the training trials, with one row per labelling or one shared row.
    """
    pilot = fit_logistic(design, labels[0], train[0], tolerance=1.0)
    p = expit(design.matrix @ pilot.coefs)[train[0]]
    whitening = Whitening(design, np.mean(p * (1 - p)) * train.mean(axis=0))
    dtype = whitening.select_dtype(tolerance)
    limits = np.full(len(labels), whitening.scale_tolerance(tolerance).mean())
    rows, half = whitening.rows.astype(dtype), np.full(labels.shape[1], 0.5, dtype)
    state, steps = (rows, half, whitening.curvature.astype(dtype)), []
    for block in split_blocks(*labels.shape):
        mask = (train if len(train) == 1 else train[block]).astype(dtype)
        residual = half - labels[block]
        residual *= mask
        gradients = residual @ rows
        steps.append(minimize_batch(*state, gradients, mask, _NO_TRIALS, limits[block]))
    coefs = np.concatenate(steps) @ whitening.basis.T.astype(dtype)
    for row in np.flatnonzero(np.isnan(coefs[:, 0])):
        coefs[row] = fit_logistic(design, labels[row], train[row % len(train)]).coefs
    return coefs
