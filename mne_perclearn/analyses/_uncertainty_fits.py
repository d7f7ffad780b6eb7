"""The step that fits the uncertainty models of Yang et al. to a subject's choices."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .. import behavior
from .._errors import UnsupportedError
from .._frames import require_columns
from .._wording import format_session
from ..steps import Output, OutputSpec, StepContext, define_step
from ._stimuli import (
    CHOICE_COLUMN,
    find_upper_choice,
    fit_choices,
    make_fits_output,
    select_test_choices,
)

MAIN_KIND = "double_simple"
"""The model that σ, μ, δ and r² come from, as in the paper."""
UNCERTAINTY = OutputSpec(
    "subject", "uncertainty", "beh.tsv", "Fitted uncertainty models.", "fits"
)
PROPORTIONS = OutputSpec(
    "subject", "uncertaintyfit", "beh.tsv", "Observed and fitted shares of choices."
)
_MIN_SIGNAL_LEVELS = 3
_PROPORTION_COLUMNS = {
    "signal": {"Description": "Signal level, as a proportion."},
    "n_trials": {"Description": "Number of trials with a response."},
    "observed": {"Description": "Share of the trials with this choice."},
    "fitted": {"Description": f"The same, as {MAIN_KIND} predicts it."},
    **CHOICE_COLUMN,
}


def _fit_model(kind: str, stimuli: pd.DataFrame, is_chosen: pd.Series) -> Any:
    if stimuli["strength"].nunique() < _MIN_SIGNAL_LEVELS:
        raise UnsupportedError(
            f"it needs {_MIN_SIGNAL_LEVELS} levels of strength in a session, to tell "
            "signal from criterion uncertainty"
        )
    return fit_choices(behavior.UncertaintyModel(kind), stimuli, is_chosen)


def _describe_models(context: StepContext) -> Iterator[str]:
    scale = context.design.signal_scale
    yield (
        "The uncertainty models of Yang et al. (2014) were fitted by maximum "
        "likelihood to each subject's choices in each test session, all conditions "
        "together, integrating over the whole line. The criterion's mean μ and SD δ, "
        f"and the percept's SD σ = α exp(−β s), come from {MAIN_KIND}, with s the "
        f"strength{f' divided by {scale:g}' if scale != 1 else ''}. Findings on σ "
        "rest on its logarithm at the median signal level."
    )


@define_step(
    "uncertainty",
    "Uncertainty models",
    "subject",
    outputs=[UNCERTAINTY, PROPORTIONS],
    columns=["choice", "feature", "strength"],
    settings=["study.trials.test_sessions", "design.signal_scale"],
    modules=[".behavior", ".analyses._stimuli", "._wording"],
    describe_methods=_describe_models,
    citation="Yang, F., Wu, Q. and Li, S. (2014). Learning-induced uncertainty "
    "reduction in perceptual decisions is task-dependent. Frontiers in Human "
    "Neuroscience, 8, 282. doi:10.3389/fnhum.2014.00282",
)
def fit_uncertainty_models(context: StepContext) -> Iterator[Output]:
    """Fit the four models in each session, to all conditions together."""
    trials, fits, skipped = select_test_choices(context), [], dict[str, Any]()
    require_columns(trials, "feature", "strength")
    choice = find_upper_choice(trials, context.design)
    for session, rows in trials.groupby("session", sort=False):
        stimuli = rows[["feature", "strength"]].astype(float)
        stimuli["strength"] /= context.design.signal_scale
        suffix = format_session(session)
        for kind in sorted(behavior.UNCERTAINTY_KINDS, key=lambda k: k != MAIN_KIND):
            try:
                model = _fit_model(kind, stimuli, rows["choice"] == choice)
                fits.append(({"session": session, "choice": choice}, model))
            except UnsupportedError as error:
                entry = {"reason": str(error)}
                if kind == MAIN_KIND:
                    # The other models serve only as comparisons for the main one.
                    skipped[f"The models{suffix}"] = entry | {"session": session}
                    break
                skipped[f"The model {kind}{suffix}"] = entry
    yield make_fits_output(UNCERTAINTY, fits, skipped)
    tables = [
        pd.DataFrame({**labels, **model.proportions()})
        for labels, model in fits
        if model.kind == MAIN_KIND
    ]
    yield Output(PROPORTIONS, pd.concat(tables), _PROPORTION_COLUMNS)
