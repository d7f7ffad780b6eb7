"""Linear and logistic mixed models with one grouping factor."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike
from scipy.special import chdtrc, stdtrit

from .._errors import InputError
from ._mixed_design import MixedModelDesign, make_design
from ._mixed_solver import fit_design


class LikelihoodRatioTest(NamedTuple):
    """A chi-squared statistic, its degrees of freedom and its p-value."""

    statistic: float
    df: int
    p: float


@dataclass(frozen=True, eq=False, repr=False)
class MixedModelFit:
    """The result of :func:`fit_mixed_model`.

    Attributes
    ----------
    log_likelihood : float
        At the optimum. For a binomial model it is that of the 0/1 trials.
    params : Series
        The fixed effects, by name.
    bse : Series
        Their standard errors.
    random_cov : DataFrame
        The covariance of the random effects, in the response's units or in logits.
    residual_sd : float
        The SD of the residuals; NaN for a binomial model.
    singular : bool
        Whether some combination of random effects has no variance. The fit is still
        the maximum, and its tests are valid.
    converged : bool
        Whether the optimiser reached a maximum.
    n_obs : int
        The number of rows used.
    n_groups : int
        The number of groups among them.
    """

    log_likelihood: float
    params: pd.Series
    bse: pd.Series
    random_cov: pd.DataFrame
    residual_sd: float
    singular: bool
    converged: bool
    n_obs: int
    n_groups: int
    _design: MixedModelDesign = field(repr=False)
    _factor: np.ndarray = field(repr=False)

    def __repr__(self) -> str:
        """Summarise the fit."""
        table = pd.DataFrame({"estimate": self.params, "se": self.bse})
        return (
            f"<MixedModelFit | {self._design.family}, {self.n_obs} observations in "
            f"{self.n_groups} groups, log likelihood {self.log_likelihood:.3f}"
            f"{', singular' * self.singular}{', not converged' * (not self.converged)}>"
            f"\n{table.join(self.conf_int())}"
        )

    def conf_int(self, alpha: float = 0.05, *, df: int | None = None) -> pd.DataFrame:
        """Return intervals of the fixed effects corrected for few groups.

        In a balanced linear model, an effect that varies by group gets the t interval
        of the per-group estimates. For other effects they are slightly conservative.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        df : int or None
            The degrees of freedom; by default, ``n_groups - 1``. Subtract one more
            for each term that is constant within groups.

        Returns
        -------
        intervals : DataFrame
            A row per fixed effect, with ``lower`` and ``upper``.
        """
        df = self.n_groups - 1 if df is None else df
        if not (0 < alpha < 1 and 0 < df <= self.n_groups):
            raise InputError(
                f"alpha ({alpha}) must be in (0, 1), and df ({df}) in "
                f"[1, {self.n_groups}]."
            )
        # Maximum likelihood divides the between-group variance by n_groups, not df.
        margin = stdtrit(df, 1 - alpha / 2) * self.bse * np.sqrt(self.n_groups / df)
        return pd.DataFrame(
            {"lower": self.params - margin, "upper": self.params + margin}
        )

    def test(self, *terms: str) -> LikelihoodRatioTest:
        """Test fixed effects by likelihood ratio, keeping all random effects.

        Parameters
        ----------
        *terms : str
            The effects to drop together, named as in ``params``.

        Returns
        -------
        result : tuple
            The named fields ``statistic``, ``df`` and ``p``.
        """
        names, rows = self._design.fixed_names, self._design.rows
        if not terms or not all(term in names for term in terms):
            raise InputError(f"terms must be one or more of {names}; got {terms}.")
        indices = [i for i, name in enumerate(names) if name not in terms]
        reduced = self._design._replace(
            rows=rows._replace(fixed=rows.fixed[indices]),
            fixed_names=[names[i] for i in indices],
        )
        solution = fit_design(reduced, self._factor)
        log_ratio = self.log_likelihood - solution.log_likelihood
        return _compute_chi_squared_test(log_ratio, len(names) - len(indices))


def fit_mixed_model(
    formula: str,
    data: pd.DataFrame,
    *,
    groups: str | ArrayLike,
    re_formula: str | None,
    family: str = "gaussian",
) -> MixedModelFit:
    """Fit a linear or logistic mixed model by maximum likelihood.

    The results are those of lme4's ``lmer(REML = FALSE)``, and of ``glmer`` with the
    Laplace approximation. The random effects have an unrestricted covariance.

    Parameters
    ----------
    formula : str
        The response and the fixed effects, as in statsmodels: ``"rt ~ day * level"``.
        A formula can run code, so pass none that you do not trust.
    data : DataFrame
        A row per observation. Rows with a missing model variable are dropped.
    groups : str or array, shape (n_rows,)
        The column that names each row's group, usually the subject; or those names.
    re_formula : str or None
        The terms that vary by group: ``"~day"`` for an intercept and a slope,
        ``"~0 + day"`` for the slope alone, ``"1"`` or None for the intercept alone.
    family : {"gaussian", "binomial"}
        A binomial response is 0 or 1, or boolean, and has a logit link.

    Returns
    -------
    fit : MixedModelFit
        The estimates. Its ``test`` method gives likelihood-ratio tests.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> data = pd.DataFrame({"subject": np.repeat(range(8), 30), "day": [0, 1, 2] * 80})
    >>> data["rt"] = 0.7 - 0.05 * data["day"] + rng.normal(0, 0.02, 240)
    >>> fit = fit_mixed_model("rt ~ day", data, groups="subject", re_formula="~day")
    >>> print(f"{fit.params['day']:.2f}", fit.test("day").p < 0.001)
    -0.05 True
    """
    namespace = capture_context(1) or {}
    if not isinstance(data, pd.DataFrame):
        data = pd.DataFrame(data)
    design = make_design(formula, re_formula, data, groups, family, namespace)
    solution = fit_design(design)
    fixed, random = pd.Index(design.fixed_names), pd.Index(design.random_names)
    return MixedModelFit(
        log_likelihood=float(solution.log_likelihood),
        params=pd.Series(solution.coef, fixed),
        bse=pd.Series(np.sqrt(solution.compute_coef_cov().diagonal()), fixed),
        random_cov=pd.DataFrame(solution.random_cov, random, random),
        residual_sd=float(solution.residual_sd),
        singular=bool(np.linalg.svdvals(solution.factor)[-1] < 1e-4),
        converged=solution.converged,
        n_obs=int(design.rows.n_trials.sum()),
        n_groups=len(design.rows.edges) - 1,
        _design=design,
        _factor=solution.factor,
    )


def likelihood_ratio_test(
    full: MixedModelFit, reduced: MixedModelFit
) -> LikelihoodRatioTest:
    """Test a mixed model against one nested in it.

    Parameters
    ----------
    full : MixedModelFit
        The larger model.
    reduced : MixedModelFit
        A special case of it, fitted to the same observations. Where it lacks random
        terms, the test is conservative.

    Returns
    -------
    result : tuple
        The named fields ``statistic``, ``df`` and ``p``.

    Examples
    --------
    >>> data = pd.DataFrame({"subject": [1, 1, 2, 2, 3, 3], "day": [0, 1] * 3})
    >>> data["az"] = [0.60, 0.71, 0.65, 0.74, 0.70, 0.83]
    >>> full, reduced = (
    ...     fit_mixed_model(formula, data, groups="subject", re_formula="1")
    ...     for formula in ("az ~ day", "az ~ 1")
    ... )
    >>> likelihood_ratio_test(full, reduced).df
    1
    """
    samples = [(f._design.family, f.n_obs, f.n_groups) for f in (full, reduced)]
    if samples[0] != samples[1]:
        raise InputError(
            "full and reduced must have the same observations, but their (family, "
            f"rows, groups) are {samples[0]} and {samples[1]}. Drop incomplete rows "
            "before fitting."
        )
    moments = full._design.response_moments, reduced._design.response_moments
    if not np.allclose(*moments, rtol=1e-9, atol=1e-9 * np.sqrt(moments[0][1])):
        raise InputError("full and reduced must have the same response values.")
    df = _count_parameters(full) - _count_parameters(reduced)
    log_ratio = full.log_likelihood - reduced.log_likelihood
    if df < 1 or log_ratio < -1e-3:
        raise InputError(
            f"reduced is not nested in full: df is {df} and the log-likelihood ratio "
            f"is {log_ratio:.3g}. Pass the full model first."
        )
    return _compute_chi_squared_test(log_ratio, df)


def _count_parameters(fit: MixedModelFit) -> int:
    q = len(fit.random_cov)
    return len(fit.params) + q * (q + 1) // 2


def _compute_chi_squared_test(log_ratio: float, df: int) -> LikelihoodRatioTest:
    statistic = max(2 * float(log_ratio), 0.0)
    return LikelihoodRatioTest(statistic, df, float(chdtrc(df, statistic)))
