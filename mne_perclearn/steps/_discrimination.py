"""A session's Az curves with their forward models, and their means over subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import mne
import numpy as np
import pandas as pd

from .. import decoding
from .._errors import InputError, UnsupportedError
from .._frames import require_columns
from ._context import StepContext
from ._epochs import load_epochs
from ._step import DIAZ_2017, Output, OutputSpec, Step, Unit, define_step
from ._windows import DECODING_MODULES, FILTER_SETTINGS, WINDOWS, make_discriminator

CURVE_DECLARATIONS: dict[str, Any] = {
    "settings": [
        *FILTER_SETTINGS,
        "study.analysis.n_permutations",
        "study.analysis.shuffle",
        "study.analysis.cv",
    ],
    "modules": [*DECODING_MODULES, ".steps._discrimination"],
}


def make_curve_specs(name: str) -> tuple[OutputSpec, OutputSpec]:
    """Return the specs of a contrast's Az curve and of its forward model."""
    curve = f"Results for the contrast {name}."
    forward = f"Forward model of the contrast {name}, times the SD of its amplitudes."
    return (
        OutputSpec("session", name, "decoding.tsv", curve, "discrimination"),
        OutputSpec("session", f"{name}forward", "ave.fif", forward, "evokeds"),
    )


CURVE, FORWARD = make_curve_specs("stimulus")
GENERALIZATION = OutputSpec(
    "session", "generalization", "decoding.tsv", "Az by training and testing window."
)


def discriminate_labels(
    context: StepContext, means: Any, trials: pd.DataFrame, y: pd.Series, contrast: str
) -> Iterator[Output]:
    """Yield the step's curve and forward model for ``y``, and any generalization."""
    from sklearn.model_selection import LeaveOneGroupOut

    if y.nunique() < 2:
        raise UnsupportedError("the session has trials of one class only")
    analysis, rows = context.study.analysis, np.flatnonzero(y.notna())
    X, labels, trials = means[rows], y.to_numpy()[rows].astype(int), trials.iloc[rows]
    if analysis.cv == "run" and trials["run"].nunique() < 2:
        raise InputError(
            '[analysis] cv = "run" needs two runs or more in each session.'
        )
    curve_spec, forward_spec, *generalization_specs = context.step.outputs
    result = decoding.cross_val_discriminate(  # type: ignore[call-overload]
        make_discriminator(context),
        X,
        labels,
        cv=LeaveOneGroupOut() if analysis.cv == "run" else None,
        groups=trials["run"].to_numpy(str),
        n_permutations=analysis.n_permutations,
        shuffle=analysis.shuffle,
        random_state=context.random_seed,
        n_jobs=context.n_jobs,
        return_generalization=bool(generalization_specs),
    )
    for spec in generalization_specs:
        result, generalization = result
        yield Output(spec, generalization.to_data_frame().round(6))
    metadata = {
        "Contrast": contrast,
        "TrialCounts": np.bincount(labels)[::-1],
        "Trials": trials[["run", "trial"]].to_dict("list"),
        "ChannelCount": len(X.ch_names),
    }
    yield Output(curve_spec, result, metadata)
    model = decoding.ForwardModel(make_discriminator(context)).fit(X, labels)
    yield Output(forward_spec, [model.to_evoked()], {"Contrast": contrast})


def encode_categories(context: StepContext, trials: pd.DataFrame) -> pd.Series:
    """Return each trial's category as 1, 0 or NaN."""
    require_columns(trials, "category")
    return context.design.encode_labels(trials["category"])


def format_categories(categories: Sequence[str]) -> str:
    """Format the contrast of the categories, the positive one first."""
    return " against ".join(reversed(categories))


def _describe_discrimination(context: StepContext) -> Iterator[str]:
    analysis, (tmin, tmax) = context.study.analysis, context.study.preprocessing.epoch
    yield (
        "Following Diaz et al. (2017), a logistic discriminator of "
        f"{format_categories(context.design.categories)} was trained on the mean of "
        f"each {1000 * analysis.window:g} ms window, with centres from {tmin:g} to "
        f"{tmax:g} s in steps of {1000 * analysis.step:g} ms. Unlike theirs, it had a "
        f"ridge penalty (C = {analysis.C:g}). Az is the area under the ROC curve, "
        f"leaving one {analysis.cv} out."
    )
    if analysis.n_permutations:
        keeps_streaks = analysis.shuffle == "streaks"
        constraint = ", keeping the number of switches" if keeps_streaks else ""
        yield (
            f"Thresholds for p = 0.01 come from {analysis.n_permutations:,} shuffles "
            f"of the labels within runs{constraint}."
        )
    yield "Topographies are forward models times the SD of the amplitudes."


@define_step(
    "category",
    "Discrimination of the categories",
    "session",
    inputs=[WINDOWS["stimulus"]],
    outputs=[CURVE, FORWARD, GENERALIZATION],
    describe_methods=_describe_discrimination,
    citation=DIAZ_2017,
    **CURVE_DECLARATIONS,
)
def discriminate_categories(context: StepContext) -> Iterator[Output]:
    """Discriminate the two categories in each window, and across windows."""
    means, trials = load_epochs(context, WINDOWS["stimulus"])
    y = encode_categories(context, trials)
    contrast = format_categories(context.design.categories)
    try:
        yield from discriminate_labels(context, means, trials, y, contrast)
    except UnsupportedError as error:
        # Most analyses depend on this curve, so its absence is a failure.
        raise InputError(
            f"{str(error).rstrip('.')}. To continue without this session, name it "
            "under [trials] exclude."
        ) from error


def make_mean_curve_step(curve: OutputSpec) -> Step:
    """Return the step that averages a contrast's Az curves over subjects."""
    mean_curve = replace(curve, level="group", format="table")

    @define_step(
        f"mean{curve.desc}",
        f"Mean Az curve ({curve.desc})",
        "group",
        inputs=[curve],
        outputs=[mean_curve],
        settings=["design.sessions"],
    )
    def average_curves(context: StepContext) -> Iterator[Output]:
        curves = context.read_table(curve)
        sessions = pd.Categorical(curves["session"], list(context.design.sessions))
        by_time = curves.assign(session=sessions).groupby(["session", "time"])
        table = by_time.agg(
            az=("az", "mean"),
            az_sem=("az", "sem"),
            threshold=("threshold", "mean"),
            chance=("chance", "mean"),
            n_subjects=("az", "size"),
        )
        yield Output(mean_curve, table.reset_index())

    return average_curves


def find_peak(curve: pd.DataFrame, is_in_range: pd.Series) -> dict[str, Any] | None:
    """Describe a curve's highest point among some windows; None if there are none."""
    if (windows := curve[is_in_range]).empty:
        return None
    index = windows["az"].argmax()
    peak = windows.iloc[index]
    return {
        "peak_az": peak["az"],
        "peak_time": peak["time"],
        "on_edge": index in (0, len(windows) - 1),
        "below_threshold": bool(peak["az"] <= peak.get("threshold", np.nan)),
    }


def average_topographies(
    context: StepContext, forward: OutputSpec, peaks: pd.DataFrame
) -> Any:
    """Average the sessions' forward models, each at its ``peak_time``, as an Evoked.

    Each channel is averaged over the sessions that have it.
    """
    maps, infos = [], []
    for peak in peaks.itertuples():
        (evoked,) = context.load_value(forward, Unit(peak.subject, peak.session))
        window = np.abs(evoked.times - peak.peak_time).argmin()
        maps.append(pd.Series(evoked.data[:, window], evoked.ch_names))
        infos.append(evoked.info)
    info = max(infos, key=lambda info: info["nchan"])
    data = pd.concat(maps, axis=1).mean(axis=1)[info["ch_names"]].to_numpy()
    return mne.EvokedArray(data[:, None], info, nave=len(maps))
