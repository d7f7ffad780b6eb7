"""Do the trial amplitudes predict the choices, and the model's decision variable?"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd

from .. import viz
from .._errors import UnsupportedError
from .._frames import has_values, require_columns
from .._wording import capitalize_first, join_words
from ..stats import Sample
from ..steps import AMPLITUDES, LEARNING_TRIALS
from ._analysis import Analysis, Results, run_part
from ._blocks import POINTS_NOTE, Blocks, FigureBlock
from ._data import StudyData, is_continuous
from ._findings import Finding, Hypothesis, Remark, format_statistics
from ._regression import (
    NO_REGRESSION,
    Slopes,
    add_session_progress,
    expand_by_cell,
    fit_regression,
    test_slopes,
)

_METHOD = (
    "Trial-by-trial links were estimated per subject, with terms for each session and "
    "stimulus and a cubic in trial number."
)
_HYPOTHESES = {
    "choice": Hypothesis(
        "choice_association", "the choice", "log-odds per SD", method=_METHOD
    ),
    "dv": Hypothesis(
        "dv_association", "the model's decision variable", "per SD", method=_METHOD
    ),
}
_SOURCES = {"choice": "Eq. 3", "dv": "Fig. 4f"}


class AssociationAnalysis(Analysis):
    """Regress each outcome on the amplitudes, across stimuli and within each."""

    title = "Trial-by-trial links"
    required_inputs = (AMPLITUDES, LEARNING_TRIALS)
    missing_reason = NO_REGRESSION

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        columns = list(data.amplitude_columns.values())
        return add_session_progress(data.trials).dropna(subset=columns)

    def test_hypotheses(self, trials: pd.DataFrame, data: StudyData) -> Results:
        for outcome, hypothesis in _HYPOTHESES.items():
            title = f"Amplitudes and {hypothesis.measure}"
            yield from run_part(title, _test_outcome(trials, data, outcome, title))

    def format_finding(self, finding: Finding) -> str:
        sentence = super().format_finding(finding)
        if finding.hypothesis.required_sign * finding.test.significant_sign < 0:
            sentence += (
                " A negative slope does not count: it arises when an amplitude only "
                "cancels noise that it shares with another."
            )
        return sentence

    def list_blocks(self, trials: pd.DataFrame, data: StudyData) -> Blocks:
        for outcome, within_stimulus in product(_HYPOTHESES, [True, False]):
            # "Not run" already gives the reason, and the other regressions may exist.
            with suppress(UnsupportedError):
                yield _make_slope_block(trials, data, outcome, within_stimulus)


def _make_slope_block(
    trials: pd.DataFrame, data: StudyData, outcome: str, within_stimulus: bool
) -> FigureBlock:
    """Show each subject's slopes in one regression."""
    fits = _fit_slopes(trials, data, outcome, within_stimulus=within_stimulus)
    slopes = pd.concat({subject: fit.estimates for subject, fit in fits.items()})
    slopes = slopes.rename(capitalize_first, level=1)
    table = slopes.rename_axis(["subject", "component"]).reset_index(name="slope")
    plot = partial(viz.plot_subject_points, table, "component", "slope")
    draw = partial(plot, xlabel="Component", ylabel="Slope per SD of amplitude")
    name, hypothesis = f"{outcome}slopes", _HYPOTHESES[outcome]
    scope = f"across stimuli (Diaz et al., {_SOURCES[outcome]})"
    if within_stimulus:
        name, scope = f"{name}within", "with the stimulus held fixed"
    caption = f"Regression of {hypothesis.measure} on the amplitudes, {scope}."
    return FigureBlock(name, draw, caption, POINTS_NOTE, [hypothesis])


def _test_outcome(
    trials: pd.DataFrame, data: StudyData, outcome: str, title: str
) -> Results:
    """Test the paper's regression across stimuli, and then that within each."""
    hypothesis, names = _HYPOTHESES[outcome], list(data.amplitude_columns)
    slopes = _fit_slopes(trials, data, outcome, within_stimulus=False)
    sample = Sample(trials.dropna(subset=[outcome, "evidence"]))
    analysis = f"{outcome}_regression"
    published = [test_slopes(slopes, {name: 1}, analysis, sample) for name in names]
    yield from published
    for first, second in combinations(names, 2):
        yield test_slopes(slopes, {second: 1, first: -1}, analysis, sample)
    results = _test_within_stimulus(trials, data, outcome, sample)
    yield from run_part(f"{title} (in part)", results)
    estimates = join_words(
        f"{capitalize_first(test.term)} ({format_statistics(test, hypothesis)})"
        for test in published
    )
    yield Remark(
        f"Across stimuli, as in the paper, the slopes for {hypothesis.measure} were "
        f"{estimates}",
        [test.sample for test in published],
        "A shared stimulus alone gives such slopes, so they show no link.",
    )


def _test_within_stimulus(
    trials: pd.DataFrame, data: StudyData, outcome: str, sample: Sample
) -> Results:
    """Bind the slopes within each stimulus, which alone can show an association."""
    hypothesis, names = _HYPOTHESES[outcome], list(data.amplitude_columns)
    slopes = _fit_slopes(trials, data, outcome, within_stimulus=True)
    analysis = f"{outcome}_regression_within_stimulus"
    tests = {name: test_slopes(slopes, {name: 1}, analysis, sample) for name in names}
    for name, test in tests.items():
        statement = (
            f"the {capitalize_first(name)} amplitude predicted {hypothesis.measure} "
            "trial by trial, with the stimulus held fixed"
        )
        directional = replace(hypothesis, required_sign=1, component=name)
        yield directional.bind_test(test, statement=statement)
    for first, second in combinations(names, 2):
        test = test_slopes(slopes, {second: 1, first: -1}, analysis, sample)
        test = replace(test, levels={"component": [first, second]})
        pair = f"{capitalize_first(second)} and {capitalize_first(first)}"
        statement = f"{pair} differed in how they predicted {hypothesis.measure}"
        has_slope = tests[first].significant_sign or tests[second].significant_sign
        yield hypothesis.bind_test(test, statement=statement) if has_slope else test


def _fit_slopes(
    trials: pd.DataFrame, data: StudyData, outcome: str, *, within_stimulus: bool
) -> dict[str, Slopes]:
    """Regress ``choice`` or ``dv`` on each subject's standardized amplitudes."""
    if not (logistic := outcome == "choice"):
        data.context.require_units(LEARNING_TRIALS)
    require_columns(trials, outcome, "evidence")
    if logistic:
        trials = trials.assign(choice=data.design.encode_labels(trials["choice"]))
    trials = trials.dropna(subset=[outcome, "evidence"])
    has_slope = is_continuous(trials["evidence"].abs())
    columns, slopes = data.amplitude_columns, {}
    for subject, rows in trials.groupby("subject"):
        x = rows[list(columns.values())].set_axis(list(columns), axis=1)
        x, nuisance = (x - x.mean()) / x.std(), np.ones((len(rows), 1))
        if within_stimulus:
            rows, nuisance = _encode_confounds(rows, outcome, has_slope)
        y, x = rows[outcome], x.loc[rows.index]
        if len(y) and (fit := fit_regression(y, x, nuisance, logistic=logistic)):
            slopes[subject] = fit
    if not slopes:
        message = f"no subject's {outcome} varies enough for the regression"
        raise UnsupportedError(message)
    return slopes


def _encode_confounds(
    trials: pd.DataFrame, outcome: str, has_slope: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the informative trials, and their terms for stimulus and training.

    The evidence enters with a slope if ``has_slope``, and otherwise by level.
    """
    key = [n for n in ("session", "category", "condition") if has_values(trials, n)]
    if not has_slope:
        key.append("evidence")
    # A cell with a constant outcome is fitted by its intercept alone.
    trials = trials[trials.groupby(key, dropna=False)[outcome].transform("nunique") > 1]
    terms = [1.0, trials["evidence"]] if has_slope else [1.0]
    stimulus = expand_by_cell(trials, key, *terms)
    time = trials["session_progress"].to_numpy()
    training = expand_by_cell(trials, ["session", "category"], time, time**2, time**3)
    return trials, np.hstack([stimulus, training])
