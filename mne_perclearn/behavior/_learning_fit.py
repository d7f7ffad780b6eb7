"""Laplace approximation of a learning rule's posterior, and identifiability."""

from typing import Any

import numpy as np
from scipy.special import chdtri, entr, ndtri

from .._errors import UnsupportedError
from ._detection import compute_trend_z
from ._parameter_table import ParameterTableMixin
from ._posterior import find_mode
from ._recursion import Trials, compute_log_likelihoods
from ._rules import TRANSFORMS, LearningRule

_Z = ndtri(0.975)
_CHANCE_ALPHA = 0.005  # significance level of each of the two tests against chance


class LaplaceFitMixin(ParameterTableMixin):
    """Approximate the posterior by a normal at its mode, on the priors' scales."""

    @np.errstate(invalid="ignore", over="ignore")
    def _fit_posterior(
        self, rule: LearningRule, trials: Trials, prior_sd: float | None
    ) -> np.ndarray:
        """Set the fitted attributes, and return the parameters at the mode."""
        transforms, *moments = zip(*rule.parameters.values(), strict=True)
        mean, default_sd = np.array(moments, dtype=float)
        sd = default_sd if prior_sd is None else np.full(len(mean), prior_sd)

        def get_params(points: np.ndarray) -> np.ndarray:
            params = np.empty_like(points)
            for j, transform in enumerate(transforms):
                params[..., j] = TRANSFORMS[transform][1](points[..., j])
            return params

        def evaluate_likelihood(points: np.ndarray) -> np.ndarray:
            return compute_log_likelihoods(rule, get_params(points), trials)

        def compute_log_posterior(points: np.ndarray) -> np.ndarray:
            log_prior = -(((points - mean) / sd) ** 2).sum(axis=1) / 2
            return evaluate_likelihood(points) + log_prior

        def key_by_parameter(values: np.ndarray) -> dict[str, Any]:
            return dict(zip(rule.parameters, values.tolist(), strict=True))

        mode = find_mode(compute_log_posterior, mean, np.minimum(sd, default_sd))
        if not np.isfinite(mode.value):
            raise UnsupportedError(
                f"The rule {rule.name!r} has no finite likelihood within its prior. "
                "Check evidence_scale, and that decide reads no outcome of the current "
                "trial."
            )
        # Along axes without positive curvature, use the prior's curvature.
        curvature, axes = np.linalg.eigh(mode.precision * np.outer(sd, sd))
        curvature[curvature <= 0] = 1
        posterior_sd = sd * np.sqrt((axes**2 / curvature).sum(axis=1))
        slope = (get_params(mode.point + 1e-5) - get_params(mode.point - 1e-5)) / 2e-5

        # Identified: the likelihood decreases on both sides and the variance halves.
        offsets = 2 * np.diag(default_sd)
        points = mode.point + np.vstack([0 * mean, offsets, -offsets])
        at_mode, *at_offsets = evaluate_likelihood(points)
        bounded = at_mode - np.reshape(at_offsets, (2, -1)).max(axis=0) > _Z**2 / 2
        degenerate = _classify_degeneracy(trials, at_mode, len(mean))
        identified = bounded & (posterior_sd**2 < default_sd**2 / 2) & (not degenerate)
        params = get_params(mode.point)
        limits = get_params(mode.point + np.outer([-_Z, _Z], posterior_sd))

        self.params_ = key_by_parameter(params)
        self.standard_errors_ = key_by_parameter(slope * posterior_sd)
        self.intervals_ = key_by_parameter(limits.T)
        self.priors_ = {
            name: {"transform": transforms[j], "mean": mean.item(j), "sd": sd.item(j)}
            for j, name in enumerate(rule.parameters)
        }
        self.log_likelihood_ = float(at_mode)
        # In units of the priors' SDs, their constants cancel those of the integral.
        self.log_evidence_ = float(mode.value - np.log(curvature).sum() / 2)
        self.converged_ = mode.converged
        self.params_identified_ = key_by_parameter(identified)
        self.identified_ = bool(identified.all())
        self.degenerate_ = degenerate
        return params


def _classify_degeneracy(
    trials: Trials, log_likelihood: float, n_parameters: int
) -> str:
    """Return the value of ``degenerate_``: why no parameter is identified, or ""."""
    has_choice = np.isfinite(trials.choice)
    choice, evidence = trials.choice[has_choice], trials.evidence[has_choice]
    positive_rate = choice.mean()
    if positive_rate in (0, 1):
        return "all the same"
    if ((2 * choice - 1) * evidence >= 0).all():
        return "all correct"
    z = compute_trend_z(evidence, choice, np.ones(len(choice)))
    if z < ndtri(_CHANCE_ALPHA / 10):
        return "below chance"
    # The trend test is insufficient: a rule may predict choices from their history.
    null_log_likelihood = -len(choice) * (entr(positive_rate) + entr(1 - positive_rate))
    deviance = 2 * (log_likelihood - null_log_likelihood)
    exceeds_null = deviance > chdtri(n_parameters, _CHANCE_ALPHA)
    return "" if exceeds_null or z > ndtri(1 - _CHANCE_ALPHA) else "at chance"
