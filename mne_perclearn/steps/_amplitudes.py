"""Each trial's held-out amplitude of each component."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .. import decoding
from .._errors import UnsupportedError
from .._wording import join_words
from ._context import StepContext
from ._discrimination import encode_categories
from ._step import Output, OutputSpec, define_step
from ._windows import (
    DECODING_MODULES,
    FILTER_SETTINGS,
    WINDOWS,
    concatenate_sessions,
    is_in_span,
    make_discriminator,
)

AMPLITUDES = OutputSpec(
    "session",
    "amplitudes",
    "events.tsv",
    "Held-out amplitude of each component.",
    list_trial_columns=lambda design: design.amplitude_columns.values(),
)
AMPLITUDE_SETTINGS = (*FILTER_SETTINGS, "study.analysis.as_published")
AMPLITUDE_MODULES = (*DECODING_MODULES, ".steps._amplitudes", ".steps._discrimination")


def project_trials(
    context: StepContext,
    means: Any,
    trials: pd.DataFrame,
    y: pd.Series,
    span: tuple[float, float],
    nested: bool,
) -> Any:
    """Return each trial's held-out amplitude at the peak within ``span``."""
    return decoding.component_amplitudes(
        make_discriminator(context, span),
        means,
        y.to_numpy(float),
        trials["session"].to_numpy(str),
        nested=nested,
        random_state=context.random_seed,
    ).amplitudes


def split_sessions(
    spec: OutputSpec, table: pd.DataFrame, metadata: dict[str, Any]
) -> Iterator[Output]:
    """Yield a subject's per-trial values as one events table for each session."""
    for session, rows in table.groupby("session"):
        rows = rows.drop(columns="session")
        rows.insert(1, "duration", 0.0)
        yield Output(spec, rows, metadata, session)


def _describe_amplitudes(context: StepContext) -> Iterator[str]:
    analysis = context.study.analysis
    spans = (f"{n} ({a:g} to {b:g} s)" for n, (a, b) in analysis.components.items())
    source = (
        "each session's own filter, at the peak of the same trials"
        if analysis.as_published
        else "one filter per subject, with the filter and each session's peak taken "
        "from the other trials in five folds"
    )
    yield f"Trial amplitudes of {join_words(spans)} come from {source}."


@define_step(
    "amplitudes",
    "Trial amplitudes",
    "subject",
    inputs=[WINDOWS["stimulus"]],
    outputs=[AMPLITUDES],
    settings=[*AMPLITUDE_SETTINGS, "study.analysis.components"],
    modules=AMPLITUDE_MODULES,
    describe_methods=_describe_amplitudes,
)
def compute_amplitudes(context: StepContext) -> Iterator[Output]:
    """Project each trial on the filter of each component."""
    means, trials = concatenate_sessions(context, "stimulus")
    y = encode_categories(context, trials)
    analysis, metadata = context.study.analysis, {}
    nested = not analysis.as_published
    table = trials.reindex(columns=["onset", "session", "run", "trial", "category"])
    for name, span in analysis.components.items():
        if is_in_span(means.times, span).any():
            column = context.design.amplitude_columns[name]
            table[column] = project_trials(context, means, trials, y, span, nested)
            text = f"Held-out amplitude at the peak from {span[0]} to {span[1]} s."
            metadata[column] = {"Description": text}
    if not metadata:
        raise UnsupportedError("[preprocessing] epoch holds no component's range")
    return split_sessions(AMPLITUDES, table, metadata)
