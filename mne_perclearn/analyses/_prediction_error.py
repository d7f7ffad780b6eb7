"""Does the activity after feedback follow the size of the prediction error?"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from .. import stats, viz
from .._errors import UnsupportedError
from .._frames import has_values, require_columns
from .._wording import join_words
from ..stats import Sample
from ..stats._hypothesis_test import estimate_mean
from ..steps import (
    LEARNING_TRIALS,
    WINDOWS,
    Output,
    OutputSpec,
    StepContext,
    define_step,
)
from ..steps._amplitudes import (
    AMPLITUDE_MODULES,
    AMPLITUDE_SETTINGS,
    project_trials,
    split_sessions,
)
from ..steps._discrimination import (
    CURVE_DECLARATIONS,
    average_topographies,
    discriminate_labels,
    find_peak,
    make_curve_specs,
    make_mean_curve_step,
)
from ..steps._epochs import load_epochs
from ..steps._windows import concatenate_sessions, is_in_span
from ..study._design import select_included
from ._analysis import Analysis, Results, run_part
from ._blocks import (
    POINTS_NOTE,
    SUBJECT_LINES_NOTE,
    Blocks,
    FigureBlock,
    make_topography_block,
)
from ._data import StudyData
from ._findings import Finding, Hypothesis, Remark
from ._regression import (
    NO_REGRESSION,
    add_session_progress,
    expand_by_cell,
    fit_regression,
    test_slopes,
)

PREDICTION_ERROR = Hypothesis(
    "prediction_error",
    unit="per unit of |δ|",
    statement="the activity after feedback grew with the size of the prediction "
    "error, beyond right against wrong",
    required_sign=1,
)
ERROR_CURVE, ERROR_FORWARD = make_curve_specs("predictionerror")
_TRIAL_COLUMNS = ["quartile", "quartile_amplitude", "outcome_amplitude"]
ERROR_AMPLITUDES = OutputSpec(
    "session",
    "feedbackamplitudes",
    "events.tsv",
    "Held-out amplitudes after feedback.",
    list_trial_columns=lambda _: _TRIAL_COLUMNS,
)
_PEAK_SPAN = (0.2, 0.6)
_EXTREME_QUARTILES = {1: 0.0, 4: 1.0}
_DECLARATIONS = {
    "inputs": [WINDOWS["feedback"], LEARNING_TRIALS],
    "columns": ["feedback_onset"],
}


def _require_feedback(context: StepContext) -> None:
    """Blame the trials, not the epochs, if they have no feedback times."""
    if not context.find_units(WINDOWS["feedback"]):
        require_columns(select_included(context.trials), "feedback_onset")


def _assign_quartiles(context: StepContext, trials: pd.DataFrame) -> pd.Series:
    """Return each trial's quartile of |δ| within its session."""
    key = ["session", "run", "trial"]
    model = context.read_table(LEARNING_TRIALS)
    model = trials[key].merge(model, on=key, validate="1:1")
    rank = model["delta"].abs().groupby(model["session"]).rank(method="first", pct=True)
    return np.ceil(4 * rank)


@define_step(
    "error_curve",
    "Prediction-error discrimination",
    "session",
    outputs=[ERROR_CURVE, ERROR_FORWARD],
    **_DECLARATIONS,
    **CURVE_DECLARATIONS,
)
def discriminate_errors(context: StepContext) -> Iterator[Output]:
    """Discriminate the largest prediction errors from the smallest."""
    _require_feedback(context)
    means, trials = load_epochs(context, WINDOWS["feedback"])
    y = _assign_quartiles(context, trials).map(_EXTREME_QUARTILES)
    contrast = "fourth against first quartile of |δ|, locked to the feedback"
    return discriminate_labels(context, means, trials, y, contrast)


def _describe_amplitudes(context: StepContext) -> Iterator[str]:
    yield (
        f"Prediction errors came from {context.study.analysis.learning_model}. To test "
        "for a graded signal, the held-out amplitude of a filter for error against "
        "correct was regressed on |δ| and the expected value, within each session and "
        "outcome."
    )


@define_step(
    "error_amplitudes",
    "Prediction-error amplitudes",
    "subject",
    outputs=[ERROR_AMPLITUDES],
    settings=AMPLITUDE_SETTINGS,
    modules=AMPLITUDE_MODULES,
    describe_methods=_describe_amplitudes,
    **_DECLARATIONS,
)
def compute_error_amplitudes(context: StepContext) -> Iterator[Output]:
    """Project each trial on a filter for the quartiles, and on one for the outcome."""
    _require_feedback(context)
    means, trials = concatenate_sessions(context, "feedback")
    project = partial(project_trials, context, means, trials, span=_PEAK_SPAN)
    table = trials.reindex(columns=["feedback_onset", "session", "run", "trial"])
    table["quartile"] = quartile = _assign_quartiles(context, trials)
    nested = not context.study.analysis.as_published
    y = quartile.map(_EXTREME_QUARTILES)
    table["quartile_amplitude"] = project(y, nested=nested)
    outcome = "reward" if has_values(trials, "reward") else "correct"
    # A subject with almost no errors still has quartiles.
    with suppress(UnsupportedError):
        require_columns(trials, outcome)
        is_error = (1 - trials[outcome]).mask(quartile.isna())
        table["outcome_amplitude"] = project(is_error, nested=True)
    onset = {"Description": "Time of the feedback from the start of its recording."}
    table = table.rename(columns={"feedback_onset": "onset"})
    return split_sessions(ERROR_AMPLITUDES, table, {"onset": onset})


class PredictionErrorAnalysis(Analysis):
    """Compare the quartiles as the paper does, and test for a graded signal."""

    title = "Prediction error"
    priority = 2
    required_inputs = (LEARNING_TRIALS, ERROR_AMPLITUDES, ERROR_CURVE)
    missing_reason = NO_REGRESSION
    has_subject_section = True
    further_steps = (make_mean_curve_step(ERROR_CURVE),)

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        data.context.require_units(ERROR_AMPLITUDES)
        trials = add_session_progress(data.trials)
        # δ is reward minus expected value, so this is the feedback that the model saw.
        trials["is_error"] = (trials["delta"] + trials["ev"] < 0.5).astype(float)
        return trials.dropna(subset="quartile").astype({"quartile": int})

    def test_hypotheses(self, trials: pd.DataFrame, data: StudyData) -> Results:
        title = "Prediction-error quartiles"
        quartiles = list(run_part(title, _test_quartiles(trials, data)))
        yield from (result for result in quartiles if not isinstance(result, Remark))
        yield from run_part("Graded prediction error", _test_graded_signal(trials))
        yield from (result for result in quartiles if isinstance(result, Remark))

    def format_finding(self, finding: Finding) -> str:
        caveat = " This test has little power where the stimuli are close in strength."
        sentence = super().format_finding(finding)
        return sentence if finding.is_supported else sentence + caveat

    def list_blocks(self, trials: pd.DataFrame, data: StudyData) -> Blocks:
        if data.context.find_units(ERROR_CURVE):
            curves, spans = data.read_table(ERROR_CURVE), {"peak range": _PEAK_SPAN}
            yield FigureBlock(
                "predictionerroraz",
                partial(viz.plot_az_curves, curves, components=spans),
                "Largest against smallest quartile of |δ|, after the feedback (Diaz et "
                "al., Fig. 5a).",
                SUBJECT_LINES_NOTE,
            )
            yield make_topography_block(
                "predictionerrortopography",
                [average_topographies(data.context, ERROR_FORWARD, _find_peaks(data))],
                ["Prediction error"],
                "Mean forward model at each session's own peak (Diaz et al., Fig. 5a, "
                "inset).",
            )
        means = _average_quartiles(trials).reset_index()
        plot = partial(viz.plot_subject_points, means, "quartile", "quartile_amplitude")
        draw = partial(plot, xlabel="Quartile of |δ|", ylabel="Held-out amplitude")
        caption = "Amplitude after the feedback, by quartile (Diaz et al., Fig. 5b)."
        yield FigureBlock(
            "predictionerrorquartiles", draw, caption, POINTS_NOTE, [PREDICTION_ERROR]
        )


def _average_quartiles(trials: pd.DataFrame) -> pd.DataFrame:
    """Return each subject's mean amplitude and share of errors in each quartile."""
    by_quartile = trials.groupby(["subject", "quartile"])
    return by_quartile[["quartile_amplitude", "is_error"]].mean()


def _find_peaks(data: StudyData) -> pd.DataFrame:
    """Return each session's peak of the curve for the extreme quartiles."""
    curves = data.read_table(ERROR_CURVE).groupby(["subject", "session"])
    records = [
        {"subject": subject, "session": session, **peak}
        for (subject, session), curve in curves
        if (peak := find_peak(curve, is_in_span(curve["time"], _PEAK_SPAN)))
    ]
    if not records:
        raise UnsupportedError("[preprocessing] epoch has no window from 0.2 to 0.6 s")
    return pd.DataFrame(records)


def _test_quartiles(trials: pd.DataFrame, data: StudyData) -> Results:
    """Give the paper's quartile means, peak, and tests between adjacent quartiles."""
    means, sample = _average_quartiles(trials).unstack("quartile"), Sample(trials)
    amplitudes, errors = means["quartile_amplitude"], means["is_error"]
    name = PREDICTION_ERROR.name
    for q in amplitudes:
        yield estimate_mean(amplitudes[q], name, f"q{q}", sample)
        yield estimate_mean(errors[q], f"{name}_share_of_errors", f"q{q}", sample)
    peaks = _find_peaks(data)
    az, time = (
        estimate_mean(peaks.groupby("subject")[term].mean(), name, term, Sample(peaks))
        for term in ("peak_az", "peak_time")
    )
    yield from (az, time)
    yield Remark(
        "The largest and smallest quartiles of |δ| were told apart at a mean peak Az "
        f"of {az.estimate:.2f}, {1000 * time.estimate:.0f} ms after the feedback",
        [az.sample],
    )
    shares = join_words(f"{share:.0%}" for share in errors.mean())
    caveat = "So differences between quartiles cannot show a graded signal."
    yield Remark(f"Errors make up {shares} of the four quartiles", [sample], caveat)
    tests, note = [], "right against wrong feedback alone can pass this test"
    for low, high in pairwise(amplitudes.columns):
        change, term = amplitudes[high] - amplitudes[low], f"q{high}-q{low}"
        tests.append(stats.compute_t_test(change, name, term, sample, note))
    yield from tests
    rise_count = sum(test.significant_sign > 0 for test in tests)
    text = f"Amplitude rose in {rise_count} of {len(tests)} steps between quartiles"
    yield Remark(text, [test.sample for test in tests])


def _test_graded_signal(trials: pd.DataFrame) -> Results:
    """Regress the outcome filter's amplitude on |δ|, within each outcome."""
    if not has_values(trials, "outcome_amplitude"):
        raise UnsupportedError("there are too few errors to train the feedback filter")
    trials, slopes = trials.dropna(subset="outcome_amplitude"), {}
    for subject, rows in trials.groupby("subject"):
        x = pd.DataFrame({"abs_delta": rows["delta"].abs(), "ev": rows["ev"]})
        progress = rows["session_progress"]
        nuisance = expand_by_cell(rows, ["session", "is_error"], 1.0, progress)
        if fit := fit_regression(rows["outcome_amplitude"], x, nuisance):
            slopes[subject] = fit
    if not slopes:
        raise UnsupportedError("the prediction error does not vary within an outcome")
    sample = Sample(trials)
    test = test_slopes(slopes, {"abs_delta": 1}, "graded_prediction_error", sample)
    yield PREDICTION_ERROR.bind_test(test)
