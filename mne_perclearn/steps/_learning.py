"""Fit the learning models to a subject's choices."""

from collections.abc import Iterator
from math import nan

from .. import behavior
from .._frames import has_values, require_columns
from ..io.derivatives._fits import tabulate_trial_values
from ..study._design import select_included
from ._context import StepContext
from ._step import DIAZ_2017, Output, OutputSpec, define_step

_STIMULUS_COLUMNS = ["p_positive", "dv", "ev"]
_TRIAL_COLUMNS = [
    *_STIMULUS_COLUMNS, "delta", "weight",
    "signal_positive", "signal_negative", "noise_positive", "noise_negative",
]  # fmt: skip
LEARNING = OutputSpec(
    "subject", "learningparams", "beh.tsv", "Fitted learning models.", "fits"
)
LEARNING_TRIALS = OutputSpec(
    "subject",
    "learningtrials",
    "beh.tsv",
    "The learning models' per-trial values.",
    list_trial_columns=lambda design: _TRIAL_COLUMNS,
)


def _describe_learning_models(context: StepContext) -> Iterator[str]:
    as_published = context.study.analysis.as_published
    priors = "priors of SD 100" if as_published else "weak priors"
    yield (
        "The three learning models of Diaz et al. (2017) and two baselines were fitted "
        "to each subject's choices, excluded trials too, by the posterior mode under "
        f"{priors}, with evidence divided by {context.design.evidence_scale:g}."
    )


@define_step(
    "learning",
    "Learning models",
    "subject",
    outputs=[LEARNING, LEARNING_TRIALS],
    columns=["choice", "evidence"],
    settings=[
        "design.evidence_scale",
        "study.analysis.learning_model",
        "study.analysis.as_published",
    ],
    modules=[".behavior"],
    describe_methods=_describe_learning_models,
    citation=DIAZ_2017,
)
def fit_learning_models(context: StepContext) -> Iterator[Output]:
    """Fit every kind, to excluded trials too, since the subject learned from them."""
    trials, analysis = context.trials, context.study.analysis
    require_columns(select_included(trials), "category", "choice")
    choice = context.design.encode_labels(trials["choice"])
    require_columns(trials, "evidence")
    # A trial of unknown evidence is fitted as a miss, and has no decision variable.
    is_unknown = trials["evidence"].isna().to_numpy()
    reward = trials["reward"] if has_values(trials, "reward") else None
    fits: list = []
    # The first fit's per-trial values are those that the analyses use.
    for kind in dict.fromkeys([analysis.learning_model, *behavior.LEARNING_KINDS]):
        model = behavior.LearningModel(
            kind,
            evidence_scale=context.design.evidence_scale,
            prior_sd=100 if analysis.as_published else None,
        ).fit(trials["evidence"].fillna(0), choice.mask(is_unknown), reward)
        model.trials_.loc[is_unknown, _STIMULUS_COLUMNS] = nan
        fits.append(({}, model))
    yield Output(LEARNING, fits)
    keys = trials[["session", "run", "trial"]]
    yield Output(LEARNING_TRIALS, *tabulate_trial_values(fits, keys))
