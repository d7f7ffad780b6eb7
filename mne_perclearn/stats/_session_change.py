"""Change between test sessions, by ANOVA and by paired tests within each cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import stats
from .._errors import UnsupportedError
from .._frames import list_factors, split_cells
from ._hypothesis_test import Factor, HypothesisTest, Sample


def compare_sessions(
    table: pd.DataFrame,
    response: str,
    *,
    analysis: str | None = None,
    within: Sequence[str] = (),
) -> Iterator[HypothesisTest]:
    """Test each cell's change from the first session to the last, and then the ANOVA.

    Parameters
    ----------
    table : DataFrame
        Long format, with ``subject``, an ordered ``session``, and optionally ``group``.
    response : str
        The column of the dependent variable.
    analysis : str | None
        The tests' name in the group table; by default, ``response``.
    within : list of str
        Further within-subject factors.

    Yields
    ------
    HypothesisTest
        Bonferroni-corrected paired t-tests, which have no ``factors``, and then each
        effect of the mixed ANOVA.
    """
    analysis = analysis or response
    table = select_comparable_sessions(table.dropna(subset=response), within)
    if table.empty:
        raise UnsupportedError("the choices identify no subject's estimate")
    if table["subject"].nunique() < 2:
        raise UnsupportedError("it needs two subjects or more")
    factors = list_factors(table, "group", *within)
    if has_sessions := table["session"].nunique() > 1:
        yield from _test_cells(select_end_sessions(table), response, analysis, factors)
    if has_sessions or factors:
        yield from compute_anova_tests(table, response, analysis, within)
    if not has_sessions:
        raise UnsupportedError("it needs two test sessions or more")


def format_term(name: str, cell: Mapping[str, Any]) -> str:
    """Name an effect within a cell, as in ``change[group=a,condition=b]``."""
    levels = ",".join(f"{factor}={level}" for factor, level in cell.items())
    return f"{name}[{levels}]" if levels else name


def select_comparable_sessions(
    table: pd.DataFrame, within: Sequence[str] = ()
) -> pd.DataFrame:
    """Select the sessions in which every group had every level, if there are two.

    A day on which each group trained on its own condition compares with no other.
    """
    factors = list_factors(table, "group", *within)
    table = table.dropna(subset=factors)
    cells = table.drop_duplicates(["session", *factors])
    cell_counts = cells.groupby("session", observed=True).size()
    complete = cell_counts.index[cell_counts == cell_counts.max()]
    return table[table["session"].isin(complete)] if len(complete) > 1 else table


def select_end_sessions(table: pd.DataFrame) -> pd.DataFrame:
    """Select the first and the last session."""
    sessions = table["session"]
    return table[sessions.isin([sessions.min(), sessions.max()])]


def make_sample(table: pd.DataFrame, cell: Mapping[str, Any], **options: Any) -> Sample:
    """Return the sample of a test of ``cell``, whose usable rows are ``table``."""
    axes = table["over"].unique() if "over" in table else ()
    is_grouped = "group" in table and table["group"].notna().all()
    columns = ["group", *axes] if is_grouped else list(axes)
    return Sample(
        table, group=cell.get("group"), columns=columns, by_condition=True, **options
    )


def _test_cells(
    table: pd.DataFrame, response: str, analysis: str, by: list[str]
) -> Iterator[HypothesisTest]:
    effects = stats.simple_effects(
        table, dv=response, subject="subject", factor="session", by=by
    )
    # Where no subject has both sessions, the test is Welch's and uses everyone.
    paired = bool(table.groupby("subject")["session"].nunique().max() > 1)
    rows_by_cell = {tuple(c.values()): rows for c, rows in split_cells(table, *by)}
    for effect in effects.to_dict("records"):
        cell = {factor: effect[factor] for factor in by}
        rows = rows_by_cell[tuple(cell.values())]
        session_counts = rows.groupby("subject")["session"].nunique()
        subjects = set(session_counts.index[session_counts >= (2 if paired else 1)])
        sessions = [effect["first"], effect["second"]]
        note = f"{effect['second']} minus {effect['first']}"
        if (test_count := effects["p"].count()) > 1:
            note += f"; p_corrected is Bonferroni's over {test_count} tests"
        yield HypothesisTest(
            analysis,
            format_term("change", cell),
            **{key: effect[key] for key in ("estimate", "lower", "upper", "df", "p")},
            statistic=effect["t"],
            n_subjects=effect["n_subjects"],
            statistic_name="t",
            p_corrected=effect["p_bonferroni"],
            effect_size=effect["cohen_d"],
            note=note,
            sample=make_sample(
                rows, cell, subjects=subjects, sessions=sessions, paired=paired
            ),
            levels={factor: [level] for factor, level in cell.items()},
        )


def compute_anova_tests(
    table: pd.DataFrame,
    response: str,
    analysis: str,
    within: Sequence[str] = (),
    cell: Mapping[str, Any] | None = None,
) -> Iterator[HypothesisTest]:
    """Cross session, ``within`` and group, over the subjects who have every cell."""
    within = list_factors(table, "session", *within)
    table = table.dropna(subset=list_factors(table, "group"))
    by_cell = table.groupby(["subject", *within], observed=True)[response].mean()
    scores = (by_cell.unstack(within) if within else by_cell.to_frame()).dropna()
    sample = make_sample(table, cell or {}, subjects=set(scores.index), paired=True)
    table = table[table["subject"].isin(scores.index)]
    between = list_factors(table, "group")
    if len(scores) < 2:
        raise UnsupportedError("it needs two subjects with every session and condition")
    if not within + between:
        raise UnsupportedError("it needs two sessions, or two groups")
    anova = stats.mixed_anova(
        table, dv=response, subject="subject", within=within, between=between
    )
    groups = pd.Series("all", scores.index)
    if between:
        groups = table.groupby("subject")["group"].first()
    for name, effect in anova.iterrows():
        factors = tuple(sorted(name.split(":"), key=list(Factor).index))
        note = f"p_corrected has Greenhouse-Geisser ε = {effect['gg_epsilon']:.3f}"
        test = HypothesisTest(
            analysis,
            ":".join(factors),
            statistic=effect["F"],
            df=effect["df1"],
            p=effect["p"],
            n_subjects=len(scores),
            statistic_name="F",
            df2=effect["df2"],
            p_corrected=effect["p_gg"],
            effect_size=effect["partial_eta_sq"],
            note=note if effect["gg_epsilon"] < 1 else None,
            sample=sample,
            factors=factors,
            levels={f: list(table[f].sort_values().unique()) for f in factors},
        )
        yield _add_contrast(test, scores, groups) if test.df == 1 else test


def _add_contrast(
    test: HypothesisTest, scores: pd.DataFrame, groups: pd.Series
) -> HypothesisTest:
    """Estimate an effect of two-level factors: second minus first along each."""
    from scipy.special import stdtrit

    weights = np.full(scores.shape[1], 1 / scores.shape[1])
    for name in set(test.factors) - {Factor.GROUP}:
        level = scores.columns.get_level_values(name)
        weights *= np.where(level == level.max(), 2, -2)
    by_group = (scores @ weights).groupby(groups)
    means, n = by_group.mean(), by_group.size()
    is_between = Factor.GROUP in test.factors
    weights = np.array([-1, 1]) if is_between else np.full(len(n), 1 / len(n))
    df = n.sum() - len(n)
    variance = (by_group.var(ddof=0) @ n) / df * (weights**2 / n).sum()
    mean, margin = means @ weights, stdtrit(df, 0.975) * np.sqrt(variance)
    return replace(test, estimate=mean, lower=mean - margin, upper=mean + margin)
