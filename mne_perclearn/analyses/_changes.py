"""Bind the tests of a trend, or of a change between sessions, to a hypothesis."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import stats
from .._frames import list_factors, split_cells
from .._wording import capitalize_first, format_number, format_session, join_words
from ..stats import Factor, HypothesisTest, Sample
from ..stats._hypothesis_test import estimate_mean
from ..stats._session_change import (
    make_sample,
    select_comparable_sessions,
    select_end_sessions,
)
from ._analysis import Result, Results, run_part
from ._findings import Claim, Hypothesis, Remark

TREND_METHOD = (
    "Trends over sessions were tested by likelihood ratio in mixed models, with random "
    "slopes for the tested terms. Findings rest on a p-value corrected for the number "
    "of subjects (for one subject, of sessions)."
)
ANOVA_METHOD = (
    "ANOVAs were of type III with the Greenhouse–Geisser correction, on the subjects "
    "who had every session. The first and the last test session were compared by "
    "paired t-tests, Bonferroni-corrected over a measure's groups and conditions; "
    "their intervals are not corrected."
)


def limit_to_component(hypothesis: Hypothesis, name: str) -> Hypothesis:
    """Return ``hypothesis`` for the measure of the component ``name``."""
    measure = f"the {capitalize_first(name)} component's {hypothesis.measure}"
    return replace(hypothesis, measure=measure, component=name)


def bind_trend(
    test: HypothesisTest, hypothesis: Hypothesis, factors: Collection[Factor]
) -> HypothesisTest | Claim:
    """Bind the trend if session is in ``factors``, and its interactions with them."""
    match test.factors:
        case (Factor.SESSION,) if Factor.SESSION in factors:
            return hypothesis.bind_test(test, method=TREND_METHOD)
        case (Factor.SESSION, factor) if factor in factors:
            statement = f"the change in {hypothesis.measure} differed between {factor}s"
            return hypothesis.bind_test(test, statement=statement, method=TREND_METHOD)
    return test


def test_session_change(
    table: pd.DataFrame,
    analysis: str,
    hypothesis: Hypothesis,
    response: str = "estimate",
    within: Sequence[str] = (),
) -> Results:
    """Test each cell's change between the test sessions, or else state its values."""
    table = select_comparable_sessions(table.dropna(subset=response), within)
    if table.empty:
        yield Remark(f"There is no estimate of {hypothesis.measure}", [Sample(table)])
    hypothesis, tested_cells = replace(hypothesis, method=ANOVA_METHOD), []
    is_log = hypothesis.is_logarithmic
    tested = table.assign(**{response: np.log(table[response])}) if is_log else table
    tests = stats.compare_sessions(tested, response, analysis=analysis, within=within)
    for test in run_part(capitalize_first(hypothesis.measure), tests):
        if not isinstance(test, HypothesisTest) or np.isnan(test.p):
            yield test
        elif test.factors:
            yield _bind_anova(test, hypothesis, table["session"].nunique())
        else:
            cell = {factor: level for factor, (level,) in test.levels.items()}
            tested_cells.append(cell)
            first, last = test.sample.sessions
            context = f"from session {first} to {last}{format_cell(cell)}"
            yield hypothesis.bind_test(test, context=context)
    for cell, rows in split_cells(table, *list_factors(table, "group", *within)):
        if len(rows) and cell not in tested_cells:
            subject = capitalize_first(hypothesis.measure) + format_cell(cell)
            values = _format_values(rows, response, hypothesis.scale)
            yield Remark(f"{subject} {values}", [make_sample(rows, cell)])


def _bind_anova(
    test: HypothesisTest, hypothesis: Hypothesis, session_count: int
) -> Result:
    measure = hypothesis.measure
    match test.factors:
        case (Factor.GROUP,) if session_count == 1:
            statement = f"{measure} differed between groups"
        case (Factor.SESSION, Factor.GROUP):
            statement = f"the change in {measure} differed between groups"
        case (Factor.SESSION, Factor.CONDITION, Factor.GROUP):
            statement = (
                f"the groups differed in the condition in which {measure} changed more"
            )
        case _:
            return test
    return hypothesis.bind_test(test, statement=statement)


def format_level(factor: str, level: Any) -> str:
    """Write "the signal group", but "group 2"."""
    is_word = str(level).isalpha() and len(level) > 2
    return f"the {level} {factor}" if is_word else f"{factor} {level}"


def format_cell(cell: Mapping[str, Any]) -> str:
    """Write " in the signal group, for condition 2", or nothing."""
    prepositions = {"group": " in", "condition": " for"}
    return ",".join(f"{prepositions[k]} {format_level(k, cell[k])}" for k in cell)


def _format_values(table: pd.DataFrame, response: str, scale: float) -> str:
    """State the first and last session's mean, or one subject's estimates."""
    parts, is_single_subject = [], table["subject"].nunique() == 1
    for session, rows in select_end_sessions(table).groupby("session", observed=True):
        values = scale * rows.groupby("subject")[response].mean()
        mean = estimate_mean(values, "", "", Sample(rows))
        limits = [mean.lower, mean.upper]
        if is_single_subject and "lower" in rows:
            limits = list(rows[["lower", "upper"]].iloc[0])
        text = format_number(mean.estimate)
        if np.isfinite(limits).all():
            text += f" (95% CI {' to '.join(map(format_number, limits))})"
        parts.append(text + format_session(session))
    return f"{'was' if is_single_subject else 'averaged'} {join_words(parts)}"
