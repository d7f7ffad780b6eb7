"""Cumulative Gaussian psychometric functions with a symmetric lapse rate."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from .. import viz
from .._errors import InputError
from ..viz._docs import fill_doc
from ._choice_curve import ChoiceCurve
from ._probit import LAPSE, MU, SPREAD
from ._profile import Likelihood, Mode

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_BOOTSTRAP = 100_000
_NAMES = ("threshold", "sd", "slope", "lapse")
# Bounds in SDs of the levels, far outside the measurable range.
_MAX_THRESHOLD, _MAX_PRECISION = 20.0, 1e3


class PsychometricFunction(ChoiceCurve):
    """A cumulative Gaussian from stimulus level to choice, by maximum likelihood.

    P(positive) = lapse + (1 − 2 lapse) Φ((level − threshold) / sd).

    Parameters
    ----------
    max_lapse : float
        The bound on the lapse rate at each end; 0 fits none. With a large bound,
        a few trials can make the fit a step function.
    confidence : float
        The coverage of the intervals.
    n_bootstrap : int
        With 0, the intervals come from the profile likelihood. Otherwise they are
        percentiles of this many parametric resamples, at most 100,000.
    random_state : int | Generator | None
        The seed of the resamples.

    Attributes
    ----------
    threshold_ : float
        The level at which both choices are equally likely.
    sd_ : float
        The Gaussian's SD, in the levels' units.
    slope_ : float
        The change in probability per unit of level at the threshold; negative if
        positive choices become rarer as the level rises.
    lapse_ : float
        The distance of each asymptote from 0 or 1.
    params_, standard_errors_, intervals_, params_identified_ : dict
        For each of those four: its estimate, standard error, confidence limits, and
        whether the data bound it.
    identified_ : bool
        Whether the data bound both threshold and SD. They do not if the choices are
        all equal, at chance, or a perfect step.
    log_likelihood_ : float
        The log likelihood of the single trials.
    converged_ : bool
        Whether the optimiser reached a maximum.
    classes_ : ndarray, shape (2,)
        The choices in sorted order; the last is the positive one.
    counts_ : ndarray, shape (n_levels, 4)
        Each level, a signal of 1, its positive choices and its trials.
    n_trials_ : float
        The number of trials.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> angle = rng.uniform(20, 70, 2000)
    >>> concentric = angle + rng.normal(0, 8, 2000) > 45
    >>> curve = PsychometricFunction().fit(angle, concentric)
    >>> lower, upper = curve.intervals_["sd"]
    >>> round(curve.threshold_), lower < 8 < upper
    (45, True)
    """

    def __init__(
        self,
        *,
        max_lapse: float = 0.05,
        confidence: float = 0.95,
        n_bootstrap: int = 0,
        random_state: int | np.random.Generator | None = 0,
    ) -> None:
        self.max_lapse = max_lapse
        self.confidence = confidence
        self.n_bootstrap = n_bootstrap
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the curve and its intervals.

        Parameters
        ----------
        X : array-like, shape (n_trials,) or (n_trials, 1)
            The stimulus level: a feature, or a strength signed by its category.
        y : array-like, shape (n_trials,)
            The choices, without misses.
        sample_weight : array-like, shape (n_trials,) | None
            The number of trials that each row represents.

        Returns
        -------
        self : PsychometricFunction
            The fitted estimator.
        """
        if not 0 <= self.max_lapse < 0.5:
            raise InputError(f"max_lapse must be in [0, 0.5); got {self.max_lapse}.")
        if self.n_bootstrap and self.n_bootstrap not in range(100, MAX_BOOTSTRAP + 1):
            raise InputError(
                f"n_bootstrap must be 0, or an integer from 100 to "
                f"{MAX_BOOTSTRAP:,}; got {self.n_bootstrap}."
            )
        counts, centre, scale = self._count_choices(X, y, sample_weight)
        upper = np.array([_MAX_THRESHOLD, self.max_lapse, _MAX_PRECISION])
        likelihood = Likelihood(counts, upper * [-1, 0, -1], upper)
        modes = _search_modes(likelihood)
        self.log_likelihood_, theta, self.converged_ = modes[0]

        limit_fits = likelihood.find_limits(modes, self.confidence)
        at_limits = _convert_to_natural(limit_fits, centre, scale)
        limits = at_limits[[MU, SPREAD, SPREAD, LAPSE], :, range(4)]
        identified = _mark_unbounded_limits(limits, limit_fits, self.max_lapse)
        estimates = _convert_to_natural(theta, centre, scale)
        perturbed = _convert_to_natural(theta + 1e-6 * np.eye(3), centre, scale)
        jacobian = (perturbed - estimates).T / 1e-6
        covariance = jacobian @ likelihood.compute_covariance(theta) @ jacobian.T
        se = np.sqrt(np.abs(np.diag(covariance)))
        self.threshold_, self.sd_, self.slope_, self.lapse_ = estimates.tolist()
        self.identified_ = bool(identified[:3].all())
        if self.n_bootstrap and self.identified_:
            thetas = self._run_bootstrap(likelihood, theta)
            draws = _convert_to_natural(thetas, centre, scale)
            tail = (1 - self.confidence) / 2
            se, limits = draws.std(0), np.quantile(draws, [tail, 1 - tail], axis=0).T
        rows = zip(estimates, se, limits, identified, strict=True)
        self._store_parameters(dict(zip(_NAMES, rows, strict=True)))
        return self

    def _run_bootstrap(self, likelihood: Likelihood, theta: np.ndarray) -> np.ndarray:
        """Refit to choices drawn from the fitted curve."""
        level, signal, _, n = self.counts_.T
        if (n % 1).any():
            raise InputError("n_bootstrap needs integers in sample_weight.")
        rng = np.random.default_rng(self.random_state)
        p, draws = self._predict_positive(level, signal), []
        for _ in range(self.n_bootstrap):
            k = rng.binomial(n.astype(int), p).astype(float)
            counts = likelihood.counts._replace(n_positive=k, n_negative=n - k)
            draws.append(replace(likelihood, counts=counts).find_mode(theta).theta)
        return np.array(draws)

    def _reshape_input(self, X: ArrayLike) -> ArrayLike:
        array = np.asarray(X)
        return array[:, None] if array.ndim == 1 else X

    def _get_stimuli(self, X: np.ndarray, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        if X.shape[1] != 1:
            raise InputError(f"X must be one column of levels; it has {X.shape[1]}.")
        return X[:, 0], np.ones(len(X))

    def _predict_positive(self, feature: np.ndarray, signal: np.ndarray) -> np.ndarray:
        z = np.sign(self.slope_) * (feature - self.threshold_) / self.sd_
        return self.lapse_ + (1 - 2 * self.lapse_) * ndtr(z)

    @fill_doc
    def plot(self, *, axes: "Axes | None" = None, show: bool = True) -> "Figure":
        """Draw the curve, the observed proportions and the threshold's interval.

        Parameters
        ----------
        %(axes)s
        %(show_and_returns)s
        """
        figure = viz.plot_psychometric(
            self.proportions(),
            self._sample_curves([1.0]),
            threshold=self.intervals_["threshold"] if self.identified_ else None,
            axes=axes,
            show=False,
        )
        return self._finish_plot(figure, axes or figure.axes[0], show)


def _search_modes(likelihood: Likelihood) -> list[Mode]:
    """Start from the unimodal fit without lapses, and from steeper variants of it."""
    restricted = replace(likelihood, upper=likelihood.upper * [1, 0, 1])
    no_lapse = restricted.find_modes([(0, 0, 1), (0, 0, -1)])[0]
    mu, _, g = no_lapse.theta
    lapse, shift = likelihood.upper[LAPSE], 0.3 / (1 + abs(g))
    steeper = [(mu + side * shift, lapse, 5 * g) for side in (-1, 0, 1)]
    return likelihood.find_modes([no_lapse.theta, (mu, lapse, 1.5 * g), *steeper])


def _convert_to_natural(theta: np.ndarray, centre: float, scale: float) -> np.ndarray:
    """Convert (μ, λ, g) in standard units to threshold, SD, slope and lapse."""
    mu, lapse, g = np.moveaxis(theta, -1, 0)
    sd = scale / np.maximum(np.abs(g), 1e-9)
    slope = (1 - 2 * lapse) * g / (scale * np.sqrt(2 * np.pi))
    return np.stack([centre + scale * mu, sd, slope, lapse], axis=-1)


def _mark_unbounded_limits(
    limits: np.ndarray, limit_fits: np.ndarray, max_lapse: float
) -> np.ndarray:
    """Make unbounded ``limits`` infinite or 0; return which parameters are bounded."""
    mu, g = limit_fits[MU, :, MU], limit_fits[SPREAD, :, SPREAD]
    at_bound, is_step = np.abs(mu) == _MAX_THRESHOLD, np.abs(g) == _MAX_PRECISION
    is_flat = g[0] <= 0 <= g[1]
    limits[0, at_bound | is_flat] = np.array([-np.inf, np.inf])[at_bound | is_flat]
    limits[1, is_step] = 0.0
    limits[2, is_step] = np.inf * g[is_step]
    if is_flat:
        limits[1] = limits[1].min(), np.inf
    has_threshold = not (at_bound.any() or is_flat)
    has_slope = has_threshold and not is_step.any()
    has_lapse = np.ptp(limits[3]) < max_lapse
    return np.array([has_threshold, has_slope, has_slope, has_lapse])
