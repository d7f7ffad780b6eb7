"""Maximum likelihood estimation of a mixed model, on whitened predictors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._errors import UnsupportedError
from ._mixed_design import MixedModelDesign
from ._mixed_likelihood import (
    ModelRows,
    compute_binomial_loss,
    minimize_binomial,
    minimize_gaussian,
)

# Initial random-effect SDs, in residual SDs or logits. Small samples can have several
# maxima, which differ in the proportion of variance assigned to random effects.
_GAUSSIAN_STARTS = (1.0, 0.1, 5.0)
_BINOMIAL_STARTS = (0.5, 0.1)


class Solution(NamedTuple):
    """A maximum of the likelihood. ``factor`` is ``L`` for whitened random terms."""

    log_likelihood: float
    converged: bool
    factor: np.ndarray
    coef: np.ndarray
    compute_coef_cov: Callable[[], np.ndarray]
    random_cov: np.ndarray
    residual_sd: float


def fit_design(
    design: MixedModelDesign, initial_factor: np.ndarray | None = None
) -> Solution:
    """Fit the design, with a nesting model's ``initial_factor`` as an extra start."""
    rows = design.rows
    n_obs, is_binomial = rows.n_trials.sum(), design.family == "binomial"
    weight = np.sqrt(rows.n_trials / n_obs) if is_binomial else 1 / np.sqrt(n_obs)
    to_fixed = _compute_whitener(rows.fixed * weight, design.fixed_names, "fixed")
    to_random = _compute_whitener(rows.random * weight, design.random_names, "random")
    rows = rows._replace(
        fixed=to_fixed.T @ rows.fixed, random=to_random.T @ rows.random
    )

    identity = np.eye(len(to_random))
    initial_sds = _BINOMIAL_STARTS if is_binomial else _GAUSSIAN_STARTS
    starts = [sd * identity for sd in initial_sds]
    if initial_factor is not None:
        # A variance that starts at zero has zero gradient, and would remain zero.
        covariance = initial_factor @ initial_factor.T + 1e-3 * identity
        starts.append(np.linalg.cholesky(covariance))
    fit = (_solve_binomial if is_binomial else _solve_gaussian)(rows, starts)
    return fit._replace(
        coef=to_fixed @ fit.coef,
        compute_coef_cov=lambda: to_fixed @ fit.compute_coef_cov() @ to_fixed.T,
        random_cov=to_random @ fit.random_cov @ to_random.T,
    )


def _compute_whitener(columns: np.ndarray, names: list[str], kind: str) -> np.ndarray:
    """Return the matrix that makes ``columns`` orthonormal; raise if collinear."""
    triangle = np.linalg.qr(columns.T, mode="r")
    residual_norms = np.zeros(len(columns))
    residual_norms[: len(triangle)] = np.abs(np.diag(triangle))
    dependent = residual_norms <= 1e-11 * np.linalg.norm(triangle, axis=0)
    if dependent.any():
        raise UnsupportedError(
            f"The {kind} term {names[dependent.argmax()]!r} is constant, or a linear "
            "combination of the preceding terms. Remove it from the formula."
        )
    return np.linalg.inv(triangle)


def _run_multistart(
    minimize: Callable,
    starts: list[np.ndarray],
    rows: ModelRows,
    shape: tuple[int, int],
) -> tuple[float, bool, np.ndarray, np.ndarray]:
    """Return the best run's log likelihood, convergence, end point and state."""
    runs = []
    for point in starts:
        state = np.zeros(shape)
        loss, converged = minimize(point, rows, state)
        runs.append((-loss if np.isfinite(loss) else -np.inf, converged, point, state))
    return max(runs, key=lambda run: run[0] + 1e-7 * run[1])


def _solve_gaussian(rows: ModelRows, starts: list[np.ndarray]) -> Solution:
    n_obs, p, q = rows.n_trials.sum(), len(rows.fixed), len(rows.random)
    # Fitting the least-squares residuals avoids cancellation with a large mean.
    least_squares = rows.fixed @ rows.response / n_obs
    residual = rows.response - least_squares @ rows.fixed
    scale = np.linalg.norm(residual) / np.sqrt(n_obs)
    exact_fit_error = UnsupportedError(
        "The model fits the response exactly, so its likelihood has no maximum."
    )
    if scale <= 1e-13 * np.linalg.norm(rows.response) / np.sqrt(n_obs):
        raise exact_fit_error
    log_likelihood, converged, point, moments = _run_multistart(
        minimize_gaussian,
        [start.flatten() for start in starts],
        rows._replace(response=residual / scale),
        (p + 1, p + 1),
    )
    if not moments[p, p] > 1e-12 * n_obs:
        raise exact_fit_error
    variance, L = scale**2 * moments[p, p] / n_obs, point.reshape(q, q)
    return Solution(
        log_likelihood=log_likelihood - n_obs * np.log(scale),
        converged=converged,
        factor=L,
        coef=least_squares + scale * moments[:p, p],
        compute_coef_cov=lambda: variance * moments[:p, :p],
        random_cov=variance * L @ L.T,
        residual_sd=np.sqrt(variance),
    )


def _solve_binomial(rows: ModelRows, starts: list[np.ndarray]) -> Solution:
    n_obs, q = rows.n_trials.sum(), len(rows.random)
    # One scoring step from the overall rate initialises the fixed effects.
    rate = rows.response.sum() / n_obs
    working = rows.n_trials * np.log(rate / (1 - rate))
    working += (rows.response - rows.n_trials * rate) / max(rate * (1 - rate), 0.1)
    coef = rows.fixed @ working / n_obs
    log_likelihood, converged, point, modes = _run_multistart(
        minimize_binomial,
        [np.append(start, coef) for start in starts],
        rows,
        (len(rows.edges) - 1, q),
    )
    L = point[: q * q].reshape(q, q)
    return Solution(
        log_likelihood=log_likelihood,
        converged=converged,
        factor=L,
        coef=point[q * q :],
        compute_coef_cov=lambda: _compute_binomial_covariance(point, rows, modes),
        random_cov=L @ L.T,
        residual_sd=np.nan,
    )


def _compute_binomial_covariance(
    point: np.ndarray, rows: ModelRows, modes: np.ndarray
) -> np.ndarray:
    """Invert the fixed effects' information, with ``L`` as a nuisance parameter."""
    step, k = 1e-4, len(rows.random) ** 2
    above, below = np.empty((2, len(point), len(point)))
    for i, shift in enumerate(step * np.eye(len(point))):
        compute_binomial_loss(point + shift, above[i], rows, modes)
        compute_binomial_loss(point - shift, below[i], rows, modes)
    H = (above - below + (above - below).T) / (4 * step)
    # The loss is invariant to rotations of L; the pseudo-inverse omits them.
    nuisance = np.linalg.pinv(H[:k, :k], rtol=1e-6, hermitian=True)
    information = H[k:, k:] - H[k:, :k] @ nuisance @ H[:k, k:]
    if not (np.linalg.eigvalsh(information) > 1e-5).all():
        raise UnsupportedError(
            "The predictors separate the two responses perfectly, in all of the data "
            "or a subset, so an effect is infinite. Use fewer terms or more trials."
        )
    return np.linalg.inv(information)
