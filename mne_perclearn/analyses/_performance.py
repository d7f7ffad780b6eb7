"""Does training make choices more accurate, or faster?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from .. import stats
from .._frames import has_values, list_factors, require_columns
from .._wording import join_words
from ..stats import Factor, Sample
from ..stats._trend import is_strength_confounded
from ._analysis import Analysis, Results, run_part
from ._blocks import Blocks, SessionPlot, select_hue
from ._changes import TREND_METHOD, bind_trend
from ._data import StudyData, bin_strength
from ._findings import Hypothesis, Remark

LEARNING = Hypothesis("learning", "accuracy", "log-odds per session")
RESPONSE_TIME = Hypothesis("response_time", "response time", "ms per session", 1000)
_STRENGTH_CONTEXT = "from the weakest stimuli to the strongest"
ACCURACY_BY_STRENGTH = Hypothesis(
    "accuracy_by_strength", "accuracy", "log-odds", context=_STRENGTH_CONTEXT
)
RESPONSE_TIME_BY_STRENGTH = Hypothesis(
    "response_time_by_strength", "response time", "ms", 1000, context=_STRENGTH_CONTEXT
)
_HYPOTHESES = {
    "correct": (LEARNING, ACCURACY_BY_STRENGTH),
    "response_time": (RESPONSE_TIME, RESPONSE_TIME_BY_STRENGTH),
}


class PerformanceAnalysis(Analysis):
    """Fit mixed models to the accuracy and the response times of the test sessions."""

    title = "Behaviour"
    session_type = "test"
    has_subject_section = True

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        return data.test_trials

    def test_hypotheses(self, trials: pd.DataFrame, data: StudyData) -> Results:
        if has_values(trials, "correct"):
            means = trials.groupby(["session", "subject"])["correct"].mean()
            text = _format_ends(means.groupby("session").mean(), "{:.1%}")
            sample = Sample(trials.dropna(subset="correct"), columns=["correct"])
            yield Remark(f"Mean accuracy was {text}", [sample])
        if has_values(trials, "strength") and is_strength_confounded(trials):
            means = trials.groupby("session")["strength"].mean()
            scope = " of one condition" if list_factors(trials, "condition") else ""
            text = (
                f"Strength hardly varies within a session{scope}, so the trends below"
            )
            if np.isclose(means, means.iloc[0]).all():
                yield Remark(f"{text} have no term for it")
            else:
                values = f"Mean strength was {_format_ends(means, '{:.3g}')}."
                yield Remark(f"{values} {text} include any effect that it has")
        yield from run_part("Accuracy", _test_trend(trials, "correct"))
        yield from run_part("Response time", _test_trend(trials, "response_time"))

    def list_blocks(self, trials: pd.DataFrame, data: StudyData) -> Blocks:
        trials = bin_strength(trials)
        hue = select_hue(trials, "condition", "strength")
        key = ["subject", "session", hue] if hue else ["subject", "session"]
        for column, name, label, panel in (
            ("correct", "accuracy", "Proportion correct", "1b"),
            ("response_time", "responsetime", "Mean response time (s)", "1c"),
        ):
            if has_values(trials, column):
                table = trials.groupby(key)[column].mean().reset_index()
                plot = SessionPlot(column, label, _HYPOTHESES[column])
                caption = f"{label} by session (Diaz et al., Fig. {panel})."
                yield plot.make_block(name, table, caption, hue)


def _test_trend(trials: pd.DataFrame, column: str) -> Results:
    require_columns(trials, column)
    is_accuracy, (trend, by_strength) = column == "correct", _HYPOTHESES[column]
    factors = [Factor.SESSION, Factor.GROUP, Factor.CONDITION]
    # This model lacks group × condition, so where both vary the ANOVA reports on them.
    if is_accuracy and len(list_factors(trials, "group", "condition")) == 2:
        factors = [Factor.SESSION]
    tests = stats.fit_session_trend(
        trials,
        column,
        analysis="accuracy" if is_accuracy else column,
        within=[Factor.STRENGTH, Factor.CONDITION],
        family="binomial" if is_accuracy else "gaussian",
    )
    sample = replace(tests[0].sample, columns=[column, *tests[0].sample.columns])
    for test in (replace(test, sample=sample) for test in tests):
        if test.factors == (Factor.STRENGTH,):
            yield by_strength.bind_test(test, method=TREND_METHOD)
        else:
            yield bind_trend(test, trend, factors)


def _format_ends(means: pd.Series, template: str) -> str:
    """Format the means of the first and the last session."""
    if len(means) == 1:
        return template.format(means.iloc[0])
    # Single sessions of a long series are noisy, so each end is an eighth of it.
    n = max(1, len(means) // 8)
    return join_words(
        f"{template.format(end.mean())} in session"
        + (f" {end.index[0]}" if n == 1 else f"s {end.index[0]} to {end.index[-1]}")
        for end in (means.iloc[:n], means.iloc[-n:])
    )
