"""Fit the uncertainty models, each from the solution of the one nested in it."""

from typing import Any

import numpy as np

from ._probit import MU, SPREAD, ChoiceCounts
from ._profile import Likelihood, Mode

type ParameterRows = dict[str, tuple[Any, ...]]
"""Each parameter's estimate, standard error, two limits and identifiability."""

_LOG_ALPHA, _BETA, _DELTA_SQ = SPREAD, SPREAD + 1, SPREAD + 2
# Bounds in SDs of the feature, far outside the measurable range.
_MAX_MU, _MAX_SD = 20.0, 1e3
# The maximum change in ln sigma between signal 0 and the highest level.
_MAX_DECAY = 50.0
_UNBOUNDED = np.array([-np.inf, np.inf])


def fit_uncertainty(
    kind: str, counts: ChoiceCounts, centre: float, scale: float, confidence: float
) -> tuple[Mode, np.ndarray, ParameterRows]:
    """Return the best fit, the percept's SD per level, and the parameters' rows."""
    likelihood, modes = _search_modes(kind, counts)
    theta = modes[0].theta
    se = np.sqrt(np.abs(np.diag(likelihood.compute_covariance(theta))))
    limits = np.einsum("isi->is", likelihood.find_limits(modes, confidence))
    bounds = np.column_stack([likelihood.lower, likelihood.upper])
    limits = np.where(limits == bounds, _UNBOUNDED, limits)
    bounded = np.isfinite(limits).all(axis=1)
    mu = centre + scale * theta[MU], scale * se[MU], centre + scale * limits[MU]
    rows: ParameterRows = {"mu": (*mu, bounded[MU])}
    if kind.endswith("simple"):
        rows |= _build_simple_rows(kind, theta, se, limits, scale, len(counts.levels))
        return modes[0], scale * _compute_sigma(theta, counts), rows
    sd = scale / theta[SPREAD:]
    with np.errstate(divide="ignore"):
        sd_limits = scale / limits[SPREAD:].clip(min=0)
    prefix = "total_sd" if kind == "double_full" else "sigma"
    for i, level in enumerate(counts.levels):
        error = se[SPREAD + i] * sd[i] ** 2 / scale
        name = f"{prefix}_{level:.9g}"
        rows[name] = sd[i], error, sd_limits[i], bounded[SPREAD + i]
    if kind == "double_full":
        rows["delta"] = None, None, (0, sd_limits.max(axis=1).min()), False
    return modes[0], sd, rows


def _build_simple_rows(
    kind: str,
    theta: np.ndarray,
    se: np.ndarray,
    limits: np.ndarray,
    scale: float,
    n_levels: int,
) -> ParameterRows:
    # Each signal level determines one total SD, so each SD parameter needs a level.
    has_levels = n_levels >= (3 if kind == "double_simple" else 2)
    bounded = np.isfinite(limits).all(axis=1) & has_levels
    alpha = scale * np.exp(theta[_LOG_ALPHA])
    alpha_limits = scale * np.exp(limits[_LOG_ALPHA])
    rows: ParameterRows = {
        "alpha": (alpha, alpha * se[_LOG_ALPHA], alpha_limits, bounded[_LOG_ALPHA]),
        "beta": (theta[_BETA], se[_BETA], limits[_BETA], bounded[_BETA]),
    }
    if kind == "double_simple":
        delta = scale * np.sqrt(theta[_DELTA_SQ])
        error = scale**2 * se[_DELTA_SQ] / (2 * delta) if delta else None
        # delta = 0 is a valid lower limit if beta != 0, which separates it from sigma.
        varies = has_levels and not limits[_BETA, 0] <= 0 <= limits[_BETA, 1]
        identified = bounded[_DELTA_SQ] or (varies and limits[_DELTA_SQ, 1] < np.inf)
        delta_limits = scale * np.sqrt(limits[_DELTA_SQ].clip(min=0))
        rows["delta"] = delta, error, delta_limits, identified
    return rows


def _compute_sigma(theta: np.ndarray, counts: ChoiceCounts) -> np.ndarray:
    return np.exp(theta[_LOG_ALPHA] - theta[_BETA] * counts.levels)


def _search_modes(kind: str, counts: ChoiceCounts) -> tuple[Likelihood, list[Mode]]:
    """Fit single_simple, double_simple and the full model in turn, up to ``kind``."""
    max_level = counts.levels.max() or 1.0
    log_sd = np.log(_MAX_SD)
    lower = np.array([-_MAX_MU, 0, -log_sd - _MAX_DECAY, -_MAX_DECAY / max_level, 0])
    upper = np.array([_MAX_MU, 0, log_sd + _MAX_DECAY / 2, _MAX_DECAY / max_level, 0])
    likelihood = Likelihood(counts, lower, upper, decay=True)
    modes = likelihood.find_modes([(0, 0, 0, 0, 0), (0, 0, 1, 2 / max_level, 0)])
    if kind == "single_simple":
        return likelihood, modes

    nested = modes[0].theta
    upper = np.append(upper[:_DELTA_SQ], _MAX_SD**2)
    likelihood = Likelihood(counts, lower, upper, decay=True)
    modes = likelihood.find_modes([nested, *_make_double_starts(nested, counts)])
    if kind == "double_simple":
        return likelihood, modes

    nested = modes[0].theta
    g = 1 / np.sqrt(nested[_DELTA_SQ] + _compute_sigma(nested, counts) ** 2)
    # Widen the bounds to include the nested solution.
    lower = np.append(lower[:SPREAD], np.minimum(g, 1 / _MAX_SD))
    upper = np.append(upper[:SPREAD], np.maximum(g, _MAX_SD))
    likelihood = Likelihood(counts, lower, upper)
    starts = [np.append(nested[:SPREAD], g), np.append([0, 0], np.ones_like(g))]
    return likelihood, likelihood.find_modes(starts)


def _make_double_starts(
    nested: np.ndarray, counts: ChoiceCounts
) -> list[tuple[float, ...]]:
    """Return starts with delta at the smallest sigma, and a larger ``abs(beta)``."""
    sigma = _compute_sigma(nested, counts)
    noisiest, span = counts.levels[sigma.argmax()], np.ptp(counts.levels) or 1.0
    direction = 1.0 if nested[_BETA] >= 0 else -1.0
    betas = nested[_BETA] + direction * np.array([2, 6, 20]) / span
    return [
        (nested[MU], 0, np.log(sigma.max()) + beta * noisiest, beta, sigma.min() ** 2)
        for beta in betas
    ]
