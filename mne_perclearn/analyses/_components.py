"""Which components discriminate the categories, and which does training change?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import mne
import numpy as np
import pandas as pd

from .. import stats
from .._errors import UnsupportedError
from .._frames import has_values
from .._wording import capitalize_first, format_session, join_words
from ..decoding._az import MIN_PER_CLASS, compute_az
from ..stats import Factor, Sample
from ..steps import CURVE, Output, OutputSpec, StepContext, define_step
from ..steps._discrimination import FORWARD, average_topographies, find_peak
from ..steps._step import Unit
from ..steps._windows import is_in_span
from ._analysis import Analysis, Results, run_part
from ._blocks import (
    Blocks,
    Caution,
    SessionPlot,
    TextBlock,
    limit_sessions,
    make_topography_block,
)
from ._changes import bind_trend, limit_to_component
from ._data import StudyData
from ._findings import Finding, Hypothesis, Remark, format_missing, select_findings

DISCRIMINABILITY = Hypothesis("discriminability", "peak Az", "per session")
_SHIFTS = ("moved later", "moved earlier")
LATENCY = Hypothesis("latency", "peak time", "ms per session", 1000, verbs=_SHIFTS)
PEAKS = OutputSpec(
    "session", "peaks", "decoding.tsv", "Peak Az and time of each component."
)
TOPOGRAPHIES = OutputSpec(
    "group",
    "components",
    "ave.fif",
    "Mean topography by component and session.",
    "evokeds",
)
_STRENGTH_VERBS = {1: "strengthened", -1: "weakened"}
_NO_CHANGE = "There is no evidence that training changed the strength of any component"
_STAGE_READING = (
    " On Diaz et al.'s reading of the two, that is a change in {} processing."
)
_PANELS = {
    "Fig. 2c": SessionPlot("peak_az", "Peak Az", [DISCRIMINABILITY]),
    "Fig. 2d": SessionPlot("peak_time", "Peak time (s)", [LATENCY]),
}
_MODULES = [".decoding", ".steps._discrimination", ".steps._windows"]


@define_step(
    "peaks",
    "Component peaks",
    "session",
    inputs=[CURVE],
    outputs=[PEAKS],
    settings=["study.analysis.components", "study.analysis.window"],
    modules=_MODULES,
)
def find_component_peaks(context: StepContext) -> Iterator[Output]:
    """Find each component's peak, in all trials and in each condition's."""
    result, analysis = context.load_value(CURVE), context.study.analysis
    curve = result.to_data_frame()
    baseline = curve[curve["time"] + analysis.window / 2 <= 1e-9]
    has_leak = bool((baseline["az"] > baseline["threshold_corrected"]).any())
    records = [
        {"component": name, "condition": condition, **peak, "leak": has_leak}
        for condition, table in [(None, curve), *_score_conditions(context, result)]
        for name, span in analysis.components.items()
        if (peak := find_peak(table, is_in_span(table["time"], span)))
    ]
    if not records:
        raise UnsupportedError("[preprocessing] epoch holds no component's range")
    yield Output(PEAKS, pd.DataFrame(records))


def _score_conditions(
    context: StepContext, result: Any
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Score the session's held-out amplitudes within each condition."""
    if not has_values(context.trials, "condition"):
        return
    keys = pd.DataFrame(context.load_metadata(CURVE)[context.unit]["Trials"])
    trials = keys.merge(context.trials, on=["run", "trial"], validate="1:1")
    for condition, rows in trials.groupby("condition").indices.items():
        amplitudes, positive = result.amplitudes[rows], result.y[rows] == 1
        if np.bincount(positive, minlength=2).min() >= MIN_PER_CLASS:
            az = compute_az(amplitudes.T, positive)
            yield condition, pd.DataFrame({"time": result.times, "az": az})


@define_step(
    "topographies",
    "Mean topographies",
    "group",
    inputs=[PEAKS, FORWARD],
    outputs=[TOPOGRAPHIES],
    settings=["design.sessions", "study.analysis.components"],
    modules=[*_MODULES, ".analyses._data", ".study", "._wording"],
)
def tabulate_topographies(context: StepContext) -> Iterator[Output]:
    """Average the topography of each component in each session."""
    yield Output(TOPOGRAPHIES, list(_average_components(StudyData(context)).values()))


def _average_components(data: StudyData) -> dict[tuple[str, str], Any]:
    """Return an Evoked for each component and session, on their shared channels."""
    evokeds = {
        key: average_topographies(data.context, FORWARD, peaks)
        for key, peaks in _read_peaks(data).groupby(["component", "session"])
    }
    first = next(iter(evokeds.values()))
    shared = set(first.ch_names).intersection(*(e.ch_names for e in evokeds.values()))
    names = [name for name in first.ch_names if name in shared]
    info = first.copy().pick(names).info
    for (name, session), evoked in evokeds.items():
        values, comment = evoked.get_data(names), name + format_session(session, "/{}")
        picked = mne.EvokedArray(values, info, comment=comment, nave=evoked.nave)
        evokeds[name, session] = picked
    return evokeds


def _read_peaks(data: StudyData, *, by_condition: bool = False) -> pd.DataFrame:
    """Return the sessions' or conditions' peaks, with components ordered by time."""
    peaks, spans = data.read_table(PEAKS), data.study.analysis.components
    order = sorted(peaks["component"].unique(), key=spans.__getitem__)
    peaks["component"] = pd.Categorical(peaks["component"], order)
    return peaks[peaks["condition"].notna() == by_condition]


class ComponentAnalysis(Analysis):
    """Test the trends of the components' peak Az and peak time."""

    title, section = "Peaks of the components", "Discrimination"
    topic = "Sensory or decision processing?"
    required_inputs = (PEAKS,)
    missing_reason = "too few trials"
    has_subject_section = True
    further_steps = (tabulate_topographies,)

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        return _read_peaks(data)

    def test_hypotheses(self, peaks: pd.DataFrame, data: StudyData) -> Results:
        for name, rows in peaks.groupby("component"):
            text = (
                f"The {capitalize_first(name)} component peaked at Az = "
                f"{rows['peak_az'].mean():.2f} and "
                f"{1000 * rows['peak_time'].mean():.0f} ms on average"
            )
            if data.study.analysis.n_permutations:
                count = f"{(~rows['below_threshold']).sum()} of {len(rows)}"
                text += f", above the threshold for one window in {count} sessions"
            yield Remark(text, [Sample(rows)])
        for column, hypothesis in ("peak_az", DISCRIMINABILITY), ("peak_time", LATENCY):
            title = f"{capitalize_first(hypothesis.measure)} over sessions"
            yield from run_part(title, _test_peaks(peaks, data, column, hypothesis))

    def format_headlines(
        self, findings: list[Finding], data: StudyData
    ) -> Iterator[str]:
        """Answer the paper's question. One effect and one null is no difference."""
        select = partial(select_findings, findings, DISCRIMINABILITY, Factor.SESSION)
        trends, interactions = select(), select(Factor.COMPONENT)
        if len(trends) < _read_peaks(data)["component"].nunique():
            return
        signs = {str(f.hypothesis.component): f.supported_sign for f in trends}
        changed = [name for name, sign in signs.items() if sign]
        effects = [
            f"{_STRENGTH_VERBS[signs[name]]} the {capitalize_first(name)} component"
            for name in changed
        ]
        text = f"Training {join_words(effects)}" if changed else _NO_CHANGE
        stage = {"early": "sensory", "late": "decision"}.get(" ".join(changed))
        reading = ""
        if changed and interactions:
            if not interactions[0].is_supported:
                text += ", but there is no evidence that the components differed"
                text += " in this"
            elif stage and set(signs) == {"early", "late"}:
                text += ", and changed it more than the other"
                reading = _STAGE_READING.format(stage)
            else:
                text += ", and the components differed in how much they changed"
        yield f"{text}{format_missing(trends + interactions)}.{reading}"

    def list_blocks(self, peaks: pd.DataFrame, data: StudyData) -> Blocks:
        yield from _list_cautions(peaks)
        if data.subject:
            columns = ["session", "component", "peak_az", "peak_time", "on_edge"]
            if data.study.analysis.n_permutations:
                columns += ["below_threshold", "leak"]
            table = peaks[columns].rename(columns={"peak_time": "peak time (s)"})
            yield TextBlock(table=table)
        else:
            table = peaks.assign(component=peaks["component"].map(capitalize_first))
            for panel, plot in _PANELS.items():
                name = plot.column.replace("_", "")
                caption = f"{plot.ylabel} of each component (Diaz et al., {panel})."
                yield plot.make_block(name, table, caption, "component")
        evokeds = _average_components(data)
        for name in peaks["component"].cat.categories:
            label = capitalize_first(name)
            sessions = limit_sessions(key[1] for key in evokeds if key[0] == name)
            yield make_topography_block(
                f"topography{name}",
                [evokeds[name, session] for session in sessions],
                [label + format_session(s, ", session {}") for s in sessions],
                f"Forward model at each session's own {label} peak (Diaz et al., "
                "Fig. 2c).",
            )


def _test_peaks(
    peaks: pd.DataFrame, data: StudyData, column: str, hypothesis: Hypothesis
) -> Results:
    """Test the components together, each alone, and then by condition."""
    for test in stats.fit_session_trend(peaks, column, within=[Factor.COMPONENT]):
        yield bind_trend(test, hypothesis, [Factor.COMPONENT, Factor.GROUP])
    for name, rows in peaks.groupby("component"):
        specific = limit_to_component(hypothesis, name)
        for test in stats.fit_session_trend(rows, column):
            test = replace(test, term=f"{test.term}[{name}]")
            yield bind_trend(test, specific, [Factor.SESSION])
    by_condition = _read_peaks(data, by_condition=True)
    if by_condition["condition"].nunique() > 1:
        within = [Factor.COMPONENT, Factor.CONDITION]
        for test in stats.fit_session_trend(by_condition, column, within=within):
            if Factor.CONDITION in test.factors:
                yield bind_trend(test, hypothesis, [Factor.CONDITION])


def _list_cautions(peaks: pd.DataFrame) -> Iterator[Caution]:
    """Name the sessions whose peaks are unreliable."""

    def format_units(rows: pd.DataFrame) -> str:
        units = map(Unit, rows["subject"], rows["session"], strict=True)
        return join_words(dict.fromkeys(units), 6)

    if peaks["leak"].any():
        yield Caution(
            "Az is significant before the stimulus, so the labels may leak, in "
            f"{format_units(peaks[peaks['leak']])}. Check the order of the trials and "
            "the high-pass filter."
        )
    for name, rows in peaks.groupby("component"):
        for flag, problem in (
            ("on_edge", "lies on the edge of its range"),
            ("below_threshold", "is under the threshold"),
        ):
            if rows[flag].any():
                units = format_units(rows[rows[flag]])
                yield Caution(f"The {name} peak {problem} in {units}.")
