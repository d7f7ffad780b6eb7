"""Does training change the slope or the midpoint of the psychometric functions?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import behavior, viz
from .._errors import UnsupportedError
from .._frames import has_values, list_factors
from .._wording import format_session
from ..stats._session_change import select_end_sessions
from ..steps import Output, OutputSpec, StepContext, define_step
from ._analysis import Analysis, Results
from ._blocks import (
    SUBJECT_LINES_NOTE,
    Blocks,
    FigureBlock,
    SessionPlot,
    select_hue,
)
from ._changes import format_cell, test_session_change
from ._data import StudyData
from ._findings import Hypothesis
from ._stimuli import (
    UNIDENTIFIED,
    find_upper_choice,
    fit_choices,
    format_choice_axis,
    list_fit_tables,
    make_fits_output,
    select_parameter,
    select_test_choices,
    split_axes,
    split_conditions,
)

SLOPE = Hypothesis("psychometric_slope", "the slope", "per unit of")
MIDPOINT = Hypothesis("psychometric_threshold", "the 50% point", "units of")
PSYCHOMETRIC = OutputSpec(
    "subject", "psychometric", "beh.tsv", "Psychometric functions.", "fits"
)
_MIN_LEVELS = 4
"""One more than a psychometric function has parameters."""
_MAX_POINTS, _MAX_CURVES = 12, 4
_AXIS_COLUMN = {
    "Description": "The feature, or the strength signed in favour of the choice."
}
_METHODS = (
    "Psychometric functions were cumulative Gaussians with a symmetric lapse rate of "
    "at most 0.05, fitted by maximum likelihood to each test session and condition; "
    "threshold and slope are at 50%. Intervals of single fits come from the profile "
    "likelihood, and estimates that the choices do not identify were left out of the "
    "group's tests."
)


@define_step(
    "psychometric",
    "Psychometric functions",
    "subject",
    outputs=[PSYCHOMETRIC],
    columns=["choice"],
    settings=["study.trials.test_sessions"],
    modules=[".behavior", ".analyses._stimuli", "._wording"],
    describe_methods=lambda context: [_METHODS],
)
def fit_psychometric_functions(context: StepContext) -> Iterator[Output]:
    """Fit each condition in each session, over whichever stimulus value varies."""
    trials, fits, skipped = select_test_choices(context), [], dict[str, Any]()
    choice = find_upper_choice(trials, context.design)
    for condition, condition_rows in split_conditions(trials):
        # All sessions share one axis, so that their slopes can be compared.
        feature_count = condition_rows.reindex(columns=["feature"])["feature"].nunique()
        over = "feature" if feature_count >= _MIN_LEVELS else "strength"
        for session, rows in condition_rows.groupby("session", sort=False):
            labels = {"session": session, **condition}
            try:
                model = _fit_curve(rows, over, choice)
                fits.append((labels | {"over": over, "choice": choice}, model))
            except UnsupportedError as error:
                name = " of ".join(["The curve", *condition.values()])
                name += format_session(session)
                skipped[name] = labels | {"reason": str(error)}
    yield make_fits_output(PSYCHOMETRIC, fits, skipped, over=_AXIS_COLUMN)


def _fit_curve(trials: pd.DataFrame, over: str, choice: str) -> Any:
    """Fit the probability of ``choice`` as a function of the column ``over``."""
    levels = _compute_levels(trials, over, choice)
    if levels.nunique() < _MIN_LEVELS:
        raise UnsupportedError(
            f"it needs {_MIN_LEVELS} levels of the feature, or of the strength signed "
            "by the category"
        )
    model = behavior.PsychometricFunction()
    return fit_choices(model, levels.to_frame(), trials["choice"] == choice)


def _compute_levels(trials: pd.DataFrame, over: str, choice: str) -> pd.Series:
    """Return the feature, or the strength signed in favour of ``choice``."""
    trials = trials.reindex(columns=[over, "category"])
    values = trials[over].astype(float)
    if over == "feature":
        return values
    signed = values.where(trials["category"] == choice, -values)
    # A stimulus without signal needs no category.
    return signed.mask(trials["category"].isna()).mask(values == 0, 0.0)


class PsychometricAnalysis(Analysis):
    """Test each condition by itself, since each has its own units."""

    title = "Psychometric functions"
    required_inputs = (PSYCHOMETRIC,)
    session_type, missing_reason = "test", UNIDENTIFIED
    has_subject_section = True

    def test_hypotheses(self, fits: pd.DataFrame, data: StudyData) -> Results:
        for cell, suffix, rows in split_axes(fits):
            for parameter, template in ("slope", SLOPE), ("threshold", MIDPOINT):
                hypothesis = replace(
                    template,
                    measure=template.measure + format_cell(cell),
                    unit=f"{template.unit} {rows['over'].iloc[0]}",
                    condition=suffix[1:] or None,
                )
                table, name = select_parameter(rows, parameter), template.name + suffix
                yield from test_session_change(table, name, hypothesis)

    def list_blocks(self, fits: pd.DataFrame, data: StudyData) -> Blocks:
        models = {
            (unit.subject, labels["session"], labels.get("condition")): model
            for unit in data.context.find_units(PSYCHOMETRIC)
            for labels, model in data.context.load_value(PSYCHOMETRIC, unit)
        }
        for index, (cell, _, rows) in enumerate(split_axes(fits), 1):
            slopes = select_parameter(rows, "slope")
            yield _make_curve_block(f"psychometric{index}", slopes, models, cell, data)
            slopes = slopes.dropna(subset="estimate")
            if not data.subject and slopes["session"].nunique() > 1:
                ylabel = f"Slope, per unit of {slopes['over'].iloc[0]}"
                plot = SessionPlot("estimate", ylabel, [SLOPE])
                caption = f"Slope of the psychometric function{format_cell(cell)}."
                hue = select_hue(slopes, "group")
                yield plot.make_block(f"slope{index}", slopes, caption, hue)
        yield from list_fit_tables(data, PSYCHOMETRIC, fits)


def _make_curve_block(
    name: str, fits: pd.DataFrame, models: dict, cell: dict[str, str], data: StudyData
) -> FigureBlock:
    """Show one condition's observed proportions and fitted curves."""
    caption = f"Psychometric functions{format_cell(cell)} (Yang et al., Fig. 4)"
    if fits["session"].nunique() > _MAX_CURVES:
        fits = select_end_sessions(fits)
        caption += ", of the first and the last session"
    over, choice = fits[["over", "choice"]].iloc[0]
    keys, condition = fits[["subject", "session"]], cell.get("condition")
    trials = data.test_trials.merge(keys).dropna(subset="choice")
    if has_values(trials, "condition"):
        trials = trials[trials["condition"].fillna("") == (condition or "")]
    if over == "feature" and list_factors(trials, "strength"):
        caption += ", over all strengths together"
    caption += ". Points are observed shares, and lines are fits."
    points = _compute_proportions(trials, over, choice)
    grid = np.linspace(points["feature"].min(), points["feature"].max(), 100)
    curves = fits.merge(pd.DataFrame({"feature": grid}), "cross")
    fitted = [models[*key, condition].predict_proba(grid) for key in keys.to_numpy()]
    curves["fitted"] = np.concatenate(fitted)[:, 1]
    xlabel = "Feature" if over == "feature" else f"Strength, + for “{choice}”"
    plot = partial(viz.plot_psychometric_curves, points, curves)
    draw = partial(plot, xlabel=xlabel, ylabel=format_choice_axis(choice))
    return FigureBlock(name, draw, caption, SUBJECT_LINES_NOTE, [SLOPE, MIDPOINT])


def _compute_proportions(trials: pd.DataFrame, over: str, choice: str) -> pd.DataFrame:
    """Return the proportion of ``choice`` by subject, session and binned level."""
    levels = _compute_levels(trials, over, choice)
    if levels.nunique() > _MAX_POINTS:
        bins = pd.qcut(levels, _MAX_POINTS, labels=False, duplicates="drop")
        # Signed strengths can be bimodal, and no bin may span the gap around zero.
        key = [bins, np.sign(levels)] if over == "strength" else [bins]
        levels = levels.groupby(key).transform("mean")
    trials = trials.assign(feature=levels, observed=trials["choice"] == choice)
    by_level = trials.groupby(["subject", "session", "feature"])
    return by_level["observed"].mean().reset_index()
