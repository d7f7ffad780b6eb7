"""A session's window means, which are all that the decoding steps need of it."""

from collections.abc import Iterator
from typing import Any

import mne
import numpy as np
import pandas as pd

from .. import decoding
from .._errors import UnsupportedError
from ._context import StepContext
from ._epochs import EPOCHS, load_epochs
from ._step import Output, OutputSpec, define_step

WINDOWS = {
    lock: OutputSpec(
        "session",
        f"{lock}windows",
        "epo.fif",
        f"Window means after the {lock}.",
        "window_means",
        f"no trial has an epoch that is locked to the {lock}",
    )
    for lock in EPOCHS
}
_SETTINGS = (
    "study.preprocessing.epoch",
    "study.analysis.window",
    "study.analysis.step",
)
FILTER_SETTINGS = (*_SETTINGS, "study.analysis.C")
DECODING_MODULES = (".decoding", ".steps._windows", ".steps._epochs")


@define_step(
    "windows",
    "Window means",
    "session",
    inputs=list(EPOCHS.values()),
    outputs=list(WINDOWS.values()),
    settings=_SETTINGS,
    modules=DECODING_MODULES,
)
def average_windows(context: StepContext) -> Iterator[Output]:
    """Average the epochs of each lock over each window."""
    context.require_units(EPOCHS["stimulus"])
    analysis, span = context.study.analysis, context.study.preprocessing.epoch
    for lock, spec in EPOCHS.items():
        if context.find_units(spec):
            epochs = context.load_value(spec)
            means = decoding.window_means(epochs, analysis.window, analysis.step, *span)
            # FIF divides by the calibration, which would change the last bit on disk.
            for channel in means.info["chs"]:
                channel.update(cal=1.0, range=1.0)
            yield Output(WINDOWS[lock], means)


def is_in_span(times: Any, span: tuple[float, float]) -> Any:
    """Return a mask of the window centres that lie in ``span``, its ends included."""
    return (times >= span[0] - 1e-9) & (times <= span[1] + 1e-9)


def make_discriminator(
    context: StepContext, span: tuple[float, float] | None = None
) -> Any:
    """Return the discriminator of window means, for all or for those in ``span``."""
    analysis, (tmin, tmax) = context.study.analysis, context.study.preprocessing.epoch
    if span is not None:
        tmin, tmax = max(tmin, span[0]), min(tmax, span[1])
        if np.ceil(tmin / analysis.step - 1e-9) > tmax / analysis.step + 1e-9:
            raise UnsupportedError(
                f"[preprocessing] epoch has no window from {span[0]} to {span[1]} s"
            )
    return decoding.SlidingLogisticDiscriminator(
        window=0, step=analysis.step, tmin=tmin, tmax=tmax, C=analysis.C
    )


def concatenate_sessions(context: StepContext, lock: str) -> tuple[Any, pd.DataFrame]:
    """Join the window means of a subject's sessions, on their shared channels."""
    units = context.require_units(WINDOWS[lock])
    loaded = [load_epochs(context, WINDOWS[lock], unit) for unit in units]
    sessions, tables = zip(*loaded, strict=True)
    first = sessions[0]
    shared = [n for n in first.ch_names if all(n in s.ch_names for s in sessions)]
    if not shared:
        raise UnsupportedError("the subject's sessions have no channel in common")
    if not all(np.array_equal(first.times, session.times) for session in sessions):
        raise UnsupportedError("the subject's sessions have epochs of different spans")
    data = np.concatenate([session.get_data(shared) for session in sessions])
    info = mne.pick_info(first.info, [first.ch_names.index(name) for name in shared])
    means = mne.EpochsArray(data, info, tmin=first.tmin, proj=False)
    return means, pd.concat(tables, ignore_index=True)
