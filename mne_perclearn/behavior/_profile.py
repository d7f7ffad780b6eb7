"""Maximum-likelihood fits of the probit likelihood, and their profile intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ._probit import ChoiceCounts, evaluate_likelihood, maximize_likelihood


class Mode(NamedTuple):
    """A local maximum of the likelihood."""

    log_likelihood: float
    theta: np.ndarray
    converged: bool


@dataclass(frozen=True)
class Likelihood:
    """The probit likelihood of choice counts, with bounds on its parameters."""

    counts: ChoiceCounts
    lower: np.ndarray
    upper: np.ndarray
    decay: bool = False

    def find_mode(self, start: np.ndarray, fixed: int | None = None) -> Mode:
        """Maximise from ``start``, holding the parameter at index ``fixed``."""
        start = np.minimum(np.maximum(start, self.lower), self.upper)
        lower, upper = self.lower.copy(), self.upper.copy()
        if fixed is not None:
            lower[fixed] = upper[fixed] = start[fixed]
        return Mode(*maximize_likelihood(start, lower, upper, self.counts, self.decay))

    def find_modes(self, starts: Iterable[Iterable[float]]) -> list[Mode]:
        """Return the distinct maxima reached from ``starts``, in descending order."""
        modes = [self.find_mode(np.array(start, float)) for start in starts]
        modes.sort(key=lambda mode: -mode.log_likelihood)
        gaps = -np.diff([mode.log_likelihood for mode in modes], prepend=np.inf)
        return [mode for mode, gap in zip(modes, gaps, strict=True) if gap > 1e-6]

    def compute_covariance(self, theta: np.ndarray) -> np.ndarray:
        """Invert the observed information, with parameters on a bound held fixed."""
        lower_triangle = evaluate_likelihood(theta, self.counts, self.decay)[2]
        free = (self.lower < theta) & (theta < self.upper)
        hessian = lower_triangle + np.tril(lower_triangle, -1).T
        information = -hessian * np.outer(free, free)
        scale = np.sqrt(np.abs(np.diag(information))) + 1e-100
        scale = np.outer(scale, scale)
        inverse = np.linalg.pinv(information / scale, hermitian=True) / scale
        return np.where(np.outer(free, free), inverse, 0.0)

    def find_limits(self, modes: list[Mode], confidence: float) -> np.ndarray:
        """Return the fits at each parameter's lower and upper confidence limit.

        The shape is (n_parameters, 2, n_parameters). A limit is where the profile
        deviance equals the critical χ², or else the parameter's bound.
        """
        z = ndtri((1 + confidence) / 2)
        threshold = modes[0].log_likelihood - z**2 / 2
        inside = [mode for mode in modes if mode.log_likelihood > threshold]
        se = np.sqrt(np.abs(np.diag(self.compute_covariance(modes[0].theta))))
        limit_fits = np.empty((len(se), 2, len(se)))
        for index, side in np.ndindex(len(se), 2):
            sign = 2 * side - 1
            outermost = max(inside, key=lambda mode: sign * mode.theta[index])
            step = sign * min(z * se[index] or 0.01, 1 + abs(outermost.theta[index]))
            limit_fits[index, side] = self._find_limit(index, step, outermost, modes, z)
        return limit_fits

    def _find_limit(
        self, index: int, step: float, inner: Mode, modes: list[Mode], z: float
    ) -> np.ndarray:
        """Bracket the limit by doubling ``step``, then refine it by false position."""

        def compute_excess(mode: Mode) -> float:
            # The square root of the deviance is nearly linear in the parameter.
            loss = max(modes[0].log_likelihood - mode.log_likelihood, 0)
            return (2 * loss) ** 0.5 - z

        def fit_profile(value: float, starts: list[Mode]) -> Mode:
            thetas = np.array([mode.theta for mode in starts])
            thetas[:, index] = value
            fits = (self.find_mode(theta, index) for theta in thetas)
            return max(fits, key=lambda mode: mode.log_likelihood)

        bound = (self.upper if step > 0 else self.lower)[index]
        outer = None
        for attempt in range(200):
            current = inner.theta[index]
            if current == bound:
                break
            if outer is not None:
                below, above = compute_excess(inner), compute_excess(outer)
                fraction = 0.5 if attempt % 4 == 3 else below / (below - above)
                step = fraction * (outer.theta[index] - current)
            fit = fit_profile(current + step, [inner])
            if compute_excess(fit) > -1e-3 and len(modes) > 1:
                fit = fit_profile(current + step, [fit, *modes])
            if abs(compute_excess(fit)) < 1e-3:
                return fit.theta
            if outer is not None and abs(step) < 1e-6 * abs(current) + 1e-12:
                # No crossing here: the outer fit was only a local maximum.
                outer, step = None, np.sign(step) * 1e-2 * (abs(current) + 1e-6)
            elif compute_excess(fit) < 0:
                inner, step = fit, 2 * step
            else:
                outer = fit
        return inner.theta
