"""Read a unit's signals together with their trials."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .. import preprocessing
from .._errors import InputError, UnsupportedError
from .._files import prefix_errors
from .._frames import require_columns
from ..study._design import select_included
from ..study._file import Study
from ._context import StepContext
from ._matching import match_epochs
from ._step import Unit

SIGNAL_DECLARATIONS: dict[str, Any] = {
    "reads_signals": True,
    "settings": [
        "study.preprocessing", "study.analysis.window", "study.analysis.as_published",
        "study.events.calibration", "study.events.column", "study.channels",
        "event_locks",
    ],
    "modules": [
        ".io.bids", ".io.markers", ".io.signals", ".io.tables", ".preprocessing",
        ".steps._matching", ".steps._recordings", ".steps._survey", ".study",
    ],
}  # fmt: skip


def make_cleaning(study: Study) -> preprocessing.Cleaning:
    """Return the preprocessing settings of a study file."""
    settings, as_published = study.preprocessing, study.analysis.as_published
    highpass, reject = (0.5, 0.0) if as_published else (0.1, 3.0)
    return preprocessing.Cleaning(
        tmin=settings.epoch[0] - study.analysis.window / 2,
        tmax=settings.epoch[1] + study.analysis.window / 2,
        highpass=highpass if settings.highpass is None else settings.highpass,
        lowpass=settings.lowpass,
        reference=settings.reference,
        reject=reject if settings.reject is None else settings.reject,
        eye_method="pca" if as_published else "difference",
        blinks_from_task=settings.blinks_from_task,
        channel_types=tuple(settings.channel_types),
    )


def select_recorded_trials(context: StepContext) -> pd.DataFrame:
    """Return the included trials, if they can be located in a signal."""
    trials = select_included(context.trials)
    if not any(context.inputs.recorded_sessions[str(context.unit.subject)].values()):
        raise UnsupportedError("the dataset has events but no signal files")
    require_columns(trials, "onset")
    return trials


def read_runs(
    context: StepContext, trials: pd.DataFrame, errors: list[str], preload: bool = True
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Read each run with its trials; an unreadable one is added to ``errors``."""
    source = context.inputs.get_source()
    for recording in source.list_recordings(context.unit.subject, context.unit.session):
        rows = trials[trials["session"] == recording.session]
        rows = rows[rows["run"] == recording.run]
        if len(rows) and not recording.is_calibration:
            try:
                yield source.read_recording(recording, preload), rows
            except InputError as error:
                errors.append(str(error))


def read_cleaned_epochs(context: StepContext, unit: Unit) -> tuple[Any, pd.DataFrame]:
    """Read a session's cleaned epochs, and each trial's index at each lock, or −1."""
    source = context.inputs.get_source()
    epochs, first_times = source.read_epochs(unit.subject, unit.session)
    trials = context.trials[context.trials["session"] == unit.session]
    with prefix_errors(epochs.filename):
        return epochs, match_epochs(epochs, trials, first_times)
