"""A session's clean epochs: from its recordings, or from externally cleaned epochs."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import mne
import pandas as pd

from .. import preprocessing
from .._errors import InputError, UnsupportedError
from .._frames import has_values
from .._wording import format_count, join_words
from ..io.signals._headers import filter_info
from ._context import StepContext
from ._recordings import (
    SIGNAL_DECLARATIONS,
    make_cleaning,
    read_cleaned_epochs,
    read_runs,
    select_recorded_trials,
)
from ._step import Output, OutputSpec, Unit, define_step
from ._survey import REFUSED_RUNS, UNUSABLE_CHANNELS, drop_runs, read_refused_runs

EPOCHS = {
    lock: OutputSpec(
        "session", lock, "epo.fif", f"Cleaned data locked to the {lock}.", "epochs"
    )
    for lock in ("stimulus", "response", "feedback")
}
EYES = OutputSpec(
    "session", "eyes", "proj.fif", "Eye patterns that were projected out.", "eyes"
)
EVOKEDS = OutputSpec(
    "session", "stimulus", "ave.fif", "Evoked responses by category.", "evokeds"
)


def _describe_preprocessing(context: StepContext) -> Iterator[str]:
    records = list(context.load_metadata(EPOCHS["stimulus"]).values())
    if (cleaning := records[0].get("Cleaning")) is None:
        yield "The epochs had been cleaned beforehand, and were used as they were."
        return
    lowpassed = [cleaning["lowpass"] < r["SamplingFrequency"] / 2 for r in records]
    filters = []
    if cleaning["highpass"]:
        filters.append(f"high-pass filtered at {cleaning['highpass']:g} Hz")
    if any(lowpassed):
        scope = "" if all(lowpassed) else " where the sampling rate allowed"
        filters.append(f"low-pass filtered at {cleaning['lowpass']:g} Hz{scope}")
    if filters:
        yield f"Recordings were {join_words(filters)} (Butterworth, zero phase)."
    if (reference := cleaning["reference"]) == "recorded":
        yield "Any EEG kept its recorded reference."
    else:
        names = [reference] if isinstance(reference, str) else reference
        target = "the average" if reference == "average" else join_words(names)
        yield f"Any EEG was referenced to {target}."
    if actions := {bad["action"] for r in records for bad in r["BadChannels"]}:
        yield f"Marked, flat and noisy channels were {join_words(sorted(actions))}."
    if patterns := [r["EyePatterns"] for r in records if r["EyePatterns"]]:
        kinds = join_words(dict.fromkeys(kind for row in patterns for kind in row))
        yield (
            f"Eye patterns ({kinds}; method {cleaning['eye_method']}) were projected "
            f"out in {len(patterns)} of {format_count(len(records), 'session')}."
        )
    else:
        yield "No eye artefacts were removed."
    if cleaning["reject"]:
        yield (
            "Trials were dropped if their peak-to-peak range exceeded "
            f"{cleaning['reject']:g} times the session's median."
        )
    yield "No baseline was subtracted."


@define_step(
    "epochs",
    "Preprocessing",
    "session",
    inputs=[REFUSED_RUNS, UNUSABLE_CHANNELS],
    outputs=[*EPOCHS.values(), EYES],
    describe_methods=_describe_preprocessing,
    **SIGNAL_DECLARATIONS,
)
def prepare_epochs(context: StepContext) -> Iterator[Output]:
    """Clean or import the epochs of the runs that the survey did not refuse."""
    refused_runs, recorded = read_refused_runs(context), select_recorded_trials(context)
    if (trials := drop_runs(recorded, refused_runs)).empty:
        problem = refused_runs[tuple(recorded[["session", "run"]].iloc[0])]
        raise UnsupportedError(f"the recording was refused ({problem})")
    if context.study.preprocessing.cleaned_epochs is None:
        return _clean_recordings(context, trials)
    epochs, indices = read_cleaned_epochs(context, context.unit)
    by_lock = {lock: (epochs, indices[lock]) for lock in indices}
    return import_epochs(context, by_lock, trials)


def _clean_recordings(context: StepContext, trials: pd.DataFrame) -> Iterator[Output]:
    cleaning, unusable_channels = make_cleaning(context.study), []
    if context.find_units(UNUSABLE_CHANNELS):
        unusable_channels = list(context.read_table(UNUSABLE_CHANNELS)["channel"])
    try:
        session = preprocessing.clean_session(
            read_runs(context, trials, context.failures),
            cleaning,
            calibration=_read_calibration(context),
            locks=context.inputs.event_locks,
            drop_channels=unusable_channels,
        )
    except InputError:
        # If every run is already in context.failures, this error is redundant.
        if len(context.failures) < trials["run"].nunique():
            raise
        return
    if "stimulus" not in session.epochs:
        reasons = ", ".join(session.dropped["reason"].unique())
        raise InputError(f"No trial has a stimulus-locked epoch ({reasons}).")
    for lock, epochs in session.epochs.items():
        dropped = session.dropped[session.dropped["lock"] == lock].drop(columns="lock")
        metadata = {
            "Cleaning": asdict(cleaning),
            "SamplingFrequency": epochs.info["sfreq"],
            "EyePatterns": session.eyes.kinds_ if session.eyes else [],
            "BadChannels": session.channels.to_dict("records"),
            "Runs": sorted({*epochs.metadata["run"], *dropped["run"]}),
            "DroppedTrials": dropped.to_dict("records"),
        }
        yield Output(EPOCHS[lock], epochs, metadata)
    if session.eyes is not None:
        yield Output(EYES, session.eyes)


def _read_calibration(context: StepContext) -> Any:
    """Read the session's eye calibration; several runs of it are concatenated."""
    source = context.inputs.get_source()
    recordings = source.list_recordings(context.unit.subject, context.unit.session)
    raws = [source.read_recording(r) for r in recordings if r.is_calibration]
    bads = sorted({name for raw in raws for name in raw.info["bads"]})
    for raw in raws:
        raw.info["bads"] = bads
    return mne.concatenate_raws(raws) if raws else None


def import_epochs(
    context: StepContext,
    epochs_by_lock: Mapping[str, tuple[Any, pd.Series]],
    trials: pd.DataFrame,
) -> Iterator[Output]:
    """Copy the epochs of ``trials``, given each trial's index into them or −1."""
    channel_types = set(context.study.preprocessing.channel_types)
    for lock, (source, indices) in epochs_by_lock.items():
        has_epoch = indices[trials.index] >= 0
        if not has_epoch.any():
            continue
        epochs = source[indices[trials.index][has_epoch].to_numpy()]
        # The header, the annotations and the drop log can each hold a name or a date.
        epochs.info = filter_info(epochs.info)
        epochs.set_annotations(None)
        epochs.reset_drop_log_selection()
        types = channel_types.intersection(epochs.get_channel_types())
        if not types:
            raise InputError(
                "The epochs have no channel of [preprocessing] channel_types."
            )
        bads = list(epochs.pick(sorted(types)).info["bads"])
        epochs.drop_channels(bads)
        epochs.metadata = trials[has_epoch].reset_index(drop=True)
        dropped = trials.loc[~has_epoch, ["run", "trial"]]
        dropped = dropped.assign(reason="not in the cleaned epochs")
        metadata = {
            "BadChannels": [
                {"channel": name, "reason": "marked", "action": "left out"}
                for name in bads
            ],
            "Runs": sorted(trials["run"].unique()),
            "DroppedTrials": dropped.to_dict("records"),
        }
        yield Output(EPOCHS[lock], epochs, metadata)


def load_epochs(
    context: StepContext, spec: OutputSpec, unit: Unit | None = None
) -> tuple[Any, pd.DataFrame]:
    """Load a session's epochs, and each one's row of the trial table."""
    epochs, key = context.load_value(spec, unit), ["session", "run", "trial"]
    return epochs, epochs.metadata[key].merge(context.trials, on=key, validate="1:1")


@define_step(
    "erps",
    "Evoked responses",
    "session",
    inputs=[EPOCHS["stimulus"]],
    outputs=[EVOKEDS],
)
def average_epochs(context: StepContext) -> Iterator[Output]:
    """Average the stimulus-locked epochs of each category."""
    epochs, trials = load_epochs(context, EPOCHS["stimulus"])
    indices = {"all": trials.index}
    if has_values(trials, "category"):
        indices = trials.groupby("category").indices
    evokeds = [epochs[rows].average() for rows in indices.values()]
    for evoked, category in zip(evokeds, indices, strict=True):
        evoked.comment = category
    yield Output(EVOKEDS, evokeds)
