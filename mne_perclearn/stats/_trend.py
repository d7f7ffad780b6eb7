"""Mixed models of change over sessions, tested term by term."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._errors import UnsupportedError
from .._frames import has_values
from ._hypothesis_test import Factor, HypothesisTest, Sample

if TYPE_CHECKING:
    from ._mixed import MixedModelFit

_MIN_SESSIONS = 5  # For a single subject.
_MAX_LEVELS = 6
_MIN_WITHIN_VARIANCE_RATIO = 0.05

type Term = tuple[str, ...]


def fit_session_trend(
    table: pd.DataFrame,
    response: str,
    *,
    analysis: str | None = None,
    within: Sequence[str] = (),
    family: str = "gaussian",
) -> list[HypothesisTest]:
    """Test the linear trend over sessions, other factors, and their interactions.

    Every term that varies within subjects has a random slope, in the full model and in
    each reduced one. For a single subject, the sessions are the random units.

    Parameters
    ----------
    table : DataFrame
        Long format, with ``subject``, ``session`` and ``session_number``. A ``group``
        column enters as a factor.
    response : str
        The column of the dependent variable.
    analysis : str | None
        The tests' name in the group table; by default, ``response``.
    within : list of str
        Further factors. Those that ``table`` lacks are skipped.
    family : "gaussian" | "binomial"
        The distribution of ``response``.

    Returns
    -------
    list of HypothesisTest
        The main effects, and then each factor's interaction with session. An estimate
        for session is the change per session.
    """
    factors = [name for name in (*within, Factor.GROUP) if has_values(table, name)]
    table = table.dropna(subset=response)
    if Factor.STRENGTH in factors and is_strength_confounded(table):
        factors.remove(Factor.STRENGTH)
    table = table.dropna(subset=factors)
    subject_count = table["subject"].nunique()
    unit = "subject" if subject_count > 1 else "session"
    unit_count = table[unit].nunique()
    if subject_count < 2 and unit_count < _MIN_SESSIONS:
        raise UnsupportedError(
            f"it needs two subjects, or one with {_MIN_SESSIONS} sessions"
        )
    if not (terms := _encode_terms(table, factors)):
        raise UnsupportedError("it needs two sessions or more")
    columns = {
        term: [f"x{i}_{j}" for j in range(x.shape[1])]
        for i, (term, x) in enumerate(terms.items())
    }
    predictors = list(chain(*columns.values()))
    data = pd.DataFrame(np.hstack(list(terms.values())), columns=predictors)
    data["y"], data["unit"] = table[response].to_numpy(float), table[unit].to_numpy(str)
    from ._mixed import fit_mixed_model  # An up-to-date `run` need not load numba.

    fit = fit_mixed_model(
        f"y ~ {' + '.join(predictors)}",
        data,
        groups="unit",
        re_formula=" + ".join(["1", *_select_random_slopes(data, columns)]),
        family=family,
    )
    note = f"p_corrected allows for {unit_count} {unit}s"
    # Each term that is constant within units costs the tests a degree of freedom.
    between_term = (Factor.GROUP if subject_count > 1 else Factor.SESSION,)
    df = max(unit_count - 1 - len(columns.get(between_term, ())), 1)
    levels = {
        name: list(pd.Categorical(table[name]).remove_unused_categories().categories)
        for name in factors
    }
    template = HypothesisTest(
        analysis or response,
        "",
        n_subjects=subject_count,
        statistic_name="chi2",
        note=note if fit.converged else f"{note}; did not converge",
        sample=Sample(table, columns=tuple(factors)),
    )
    return [
        replace(
            _test_term(template, fit, names, unit_count, df),
            term=":".join(term),
            factors=term,
            levels={name: levels[name] for name in term if name in levels},
        )
        for term, names in columns.items()
    ]


def is_strength_confounded(table: pd.DataFrame) -> bool:
    """Return whether strength is almost constant within a condition's sessions.

    Its effect then cannot be separated from those of session, subject or condition. As
    a term, it would absorb the trend, or compare conditions at a level that one lacks.
    """
    if has_values(table, "condition"):
        table = table.dropna(subset="condition")  # The model omits these rows too.
    strength = table["strength"].astype(float)
    keys = table.reindex(columns=["condition", "subject", "session"]).astype(str)
    keys = [keys[name].fillna("") for name in keys]
    residuals = strength - strength.groupby(keys).transform("mean")
    within_variance = residuals.groupby(keys[0]).var().min()
    return bool(within_variance < _MIN_WITHIN_VARIANCE_RATIO * strength.var())


def _encode_terms(
    table: pd.DataFrame, factors: Sequence[str]
) -> dict[Term, np.ndarray]:
    """Encode each term as columns, omitting those that earlier terms already span."""
    session = table["session_number"].to_numpy(float)[:, None]
    session = session - np.unique(session).mean()
    encoded: dict[Term, np.ndarray] = {(Factor.SESSION,): session}
    encoded |= {(name,): _encode_factor(table[name]) for name in factors}
    encoded |= {(Factor.SESSION, name): session * encoded[name,] for name in factors}
    terms, design = dict[Term, np.ndarray](), np.ones((len(table), 1))
    for term, x in encoded.items():
        extended = np.hstack([design, x])
        has_main_effects = len(term) == 1 or all((name,) in terms for name in term)
        rank = np.linalg.matrix_rank(extended.T @ extended, hermitian=True)
        if x.size and has_main_effects and rank == extended.shape[1]:
            terms[term], design = x, extended
    return terms


def _encode_factor(values: pd.Series) -> np.ndarray:
    """Centre on the design: numbers span 1, and two levels are −½ and ½."""
    if pd.api.types.is_numeric_dtype(values):
        levels = np.unique(values)
        centred = values.to_numpy(float)[:, None] - levels.mean()
        return centred / (np.ptp(levels) or 1)
    codes = pd.Categorical(values).remove_unused_categories().codes[:, None]
    if codes.max() >= _MAX_LEVELS:
        return np.empty((len(values), 0))
    is_level = codes == np.arange(1, codes.max() + 1)
    return (is_level.astype(float) - (codes == 0)) / 2


def _select_random_slopes(
    data: pd.DataFrame, columns: dict[Term, list[str]]
) -> list[str]:
    """Select all random slopes that the data can distinguish from the residual."""
    by_unit = data.groupby("unit")
    varies = (by_unit.max() > by_unit.min()).any()
    slopes = [
        [name for name in names if varies[name]]
        for term, names in columns.items()
        if Factor.GROUP not in term
    ]
    while slopes and len(data) <= by_unit.ngroups * (1 + sum(map(len, slopes))):
        slopes.pop()
    return list(chain(*slopes))


def _test_term(
    template: HypothesisTest, fit: "MixedModelFit", names: list[str], n: int, df: int
) -> HypothesisTest:
    """Test coefficients by likelihood ratio, and correct for having only ``n`` units.

    In a balanced design χ² = n log(1 + k F / df) exactly, where F is the
    repeated-measures statistic. So solving for F corrects the χ² test, which
    rejects too often with few subjects.
    """
    from scipy import stats

    chi2, k, p = fit.test(*names)
    p_corrected = stats.f.sf(np.expm1(min(chi2 / n, 700)) * df / k, k, df)
    test = replace(template, statistic=chi2, df=k, p=p, p_corrected=p_corrected)
    if k > 1:
        return test
    estimate, (lower, upper) = fit.params[names[0]], fit.conf_int(df=df).loc[names[0]]
    # With a variance at zero, χ² pools the units' rows and that F is too large. The
    # interval's t-test then applies, so that no finding contradicts its interval.
    with np.errstate(divide="ignore", invalid="ignore"):
        t = 2 * abs(estimate) / (upper - lower) * stats.t.ppf(0.975, df)
    p_corrected = np.fmax(p_corrected, 2 * stats.t.sf(t, df))
    return replace(
        test, estimate=estimate, lower=lower, upper=upper, p_corrected=p_corrected
    )
