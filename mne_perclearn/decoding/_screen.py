"""Approximate leave-one-out Az for all permutations of a window."""

import numpy as np

from ._az import compute_az
from ._design import Array, DesignMatrix
from ._solver import Whitening, fit_permutations, split_blocks

_TOLERANCE = 0.02
_N_PILOTS = 128
_N_WARM_STARTS = 100


def _compute_rank_one_factors(curvatures: Array, whitening: Whitening) -> Array:
    """Return the inverse Hessian's update factor for each trial's excess curvature.

    This Sherman–Morrison factor is exact if only that trial's curvature differs.
    """
    excess = curvatures - whitening.curvature.astype(np.float32)
    divisor = excess * whitening.squared_norms.astype(np.float32)
    divisor += 1
    excess /= np.maximum(divisor, 1e-6, out=divisor)
    return excess


def _compute_sigmoid(odds: Array) -> Array:
    p = np.tanh(odds * 0.5)  # many times faster than expit
    p *= 0.5
    p += 0.5
    return p


def _compute_influences(whitening: Whitening) -> tuple[Array, Array]:
    """Return each trial's influence on its amplitude, and the pairwise couplings."""
    rows = whitening.rows.astype(np.float32)
    inflation = whitening.inflation.astype(np.float32)
    intercepts = rows @ whitening.basis[0].astype(np.float32)
    self_weights = (whitening.curvature * intercepts).astype(np.float32)
    couplings = (rows * inflation[:, None]) @ rows.T
    np.fill_diagonal(couplings, 0)
    for block in split_blocks(len(rows), len(rows)):
        couplings[block] *= (
            intercepts + (self_weights[block, None] - 1) * couplings[block]
        )
    influences = (whitening.squared_norms - intercepts) * inflation
    return influences.astype(np.float32), couplings


def screen_permutations(
    design: DesignMatrix, labels: Array
) -> tuple[Array, dict[int, Array]]:
    """Return each permutation's approximate Az, and the coefficients of the highest.

    Holding a trial out changes its amplitude by residual × influence (one Newton step).
    Each permutation's influences are a first-order expansion around a reference
    curvature, chosen so that the mean deviation from it is zero.
    """
    train = np.ones((1, labels.shape[1]), bool)
    coefs = fit_permutations(design, labels, train, _TOLERANCE).astype(np.float32)
    matrix = design.matrix.T.astype(np.float32)
    p = _compute_sigmoid(coefs[:_N_PILOTS] @ matrix)
    curvatures = p * (1 - p)
    whitening = Whitening(design, curvatures.mean(axis=0, dtype=float))
    shift = _compute_rank_one_factors(curvatures, whitening).mean(axis=0)
    shift = shift / (1 - shift * whitening.squared_norms)
    whitening = Whitening(design, np.maximum(whitening.curvature + shift, 0))
    base_influence, couplings = _compute_influences(whitening)

    az = np.empty(len(labels))
    for block in split_blocks(*labels.shape):
        odds = coefs[block] @ matrix
        p = _compute_sigmoid(odds)
        influence = _compute_rank_one_factors(p - p * p, whitening) @ couplings.T
        influence += base_influence
        p -= labels[block]
        p *= influence
        odds += p
        az[block] = compute_az(odds, labels[block])
    highest = np.argsort(az)[-_N_WARM_STARTS:]
    return az, dict(zip(highest.tolist(), coefs[highest].astype(float), strict=True))
