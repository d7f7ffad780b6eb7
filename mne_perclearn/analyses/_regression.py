"""Trial-level regressions for each subject, and the group test of their slopes."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import stats
from ..stats import HypothesisTest, Sample

NO_REGRESSION = "too few or too uniform trials for the regression"
# A standardized log-odds with a larger standard error means separable choices.
_MAX_LOGISTIC_SE = 10


class Slopes(NamedTuple):
    """One subject's coefficients, and their covariance."""

    estimates: pd.Series
    covariance: np.ndarray


def fit_regression(
    y: pd.Series, x: pd.DataFrame, nuisance: Any, *, logistic: bool = False
) -> Slopes | None:
    """Return the slopes of ``x`` given ``nuisance``, or None if not identified."""
    from scipy.linalg import orth
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    basis, k = orth(np.asarray(nuisance, float)), x.shape[1]
    design = np.hstack([x.to_numpy(float), basis * np.sqrt(len(x))])
    if len(y) < design.shape[1] + 3 or y.nunique() < 2 or not np.isfinite(design).all():
        return None
    if np.linalg.matrix_rank(design) < design.shape[1]:
        return None
    family = families.Binomial() if logistic else families.Gaussian()
    with warnings.catch_warnings():
        # Nuisance terms may separate a few trials, which does not bias the slopes.
        warnings.simplefilter("ignore")
        fit = GLM(y.to_numpy(float), design, family).fit(maxiter=30, tol=1e-7)
        covariance = fit.cov_params()[:k, :k]
    if logistic and not (np.diag(covariance) < _MAX_LOGISTIC_SE**2).all():
        return None
    return Slopes(pd.Series(fit.params[:k], x.columns), covariance)


def expand_by_cell(trials: pd.DataFrame, key: list[str], *columns: Any) -> np.ndarray:
    """Return the interaction of each of ``columns`` with the cells of ``key``."""
    cell = trials.groupby(key, dropna=False).ngroup().to_numpy()
    dummies = cell[:, None] == np.arange(cell.max(initial=-1) + 1)
    return np.hstack([dummies * np.reshape(column, (-1, 1)) for column in columns])


def add_session_progress(trials: pd.DataFrame) -> pd.DataFrame:
    """Add ``session_progress``, which runs from −1 to 1 in each subject's session."""
    by_session = trials.groupby(["subject", "session"])["trial"]
    progress = 2 * (by_session.cumcount() + 0.5) / by_session.transform("size") - 1
    return trials.assign(session_progress=progress)


def test_slopes(
    slopes: dict[str, Slopes], weights: dict[str, int], analysis: str, sample: Sample
) -> HypothesisTest:
    """Test a slope or a difference across subjects or, for one, across its trials."""
    from scipy.stats import norm

    first, term = next(iter(slopes.values())), "-".join(weights)
    w = pd.Series(weights).reindex(first.estimates.index, fill_value=0)
    values = pd.Series({subject: fit.estimates @ w for subject, fit in slopes.items()})
    if len(values) > 1:
        return stats.compute_t_test(values, analysis, term, sample)
    value, se = values.item(), np.sqrt(w @ first.covariance @ w)
    lower, upper = norm.interval(0.95, value, se)
    sample, z = replace(sample, subjects=set(slopes)), value / se
    test = HypothesisTest(analysis, term, value, lower, upper, z, sample=sample)
    p, note = 2 * norm.sf(abs(z)), "across the trials of one subject"
    return replace(test, p=p, n_subjects=1, statistic_name="z", note=note)
