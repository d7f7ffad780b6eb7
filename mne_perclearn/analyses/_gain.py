"""Does training separate the categories by a gain, or by reducing noise?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from .. import stats, viz
from .._errors import UnsupportedError
from .._frames import has_values
from .._wording import capitalize_first, format_session, join_words
from ..stats import Factor
from ..steps import AMPLITUDES
from ._analysis import Analysis, Results
from ._blocks import Blocks, FigureBlock, SessionPlot
from ._changes import bind_trend, limit_to_component
from ._data import StudyData, bin_strength, list_cell_columns
from ._findings import Finding, Hypothesis, format_missing, select_findings

GAIN = Hypothesis("gain", "distance between the category means", "per session")
NOISE = Hypothesis("noise", "spread within categories", "per session")
_PANELS = {
    "Fig. 3b": SessionPlot("mean_distance", "Distance between category means", [GAIN]),
    "Fig. 3c": SessionPlot("spread", "SD within categories", [NOISE]),
}
_MIN_PER_CATEGORY = 3


class GainAnalysis(Analysis):
    """Test the trends of the distance between the categories, and of their spread."""

    title, section = "Gain against noise", "Gain or noise"
    topic = "Gain, noise or a new pattern?"
    required_inputs = (AMPLITUDES,)
    required_columns = ("category",)
    missing_reason = "too few trials"
    has_subject_section = True

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        """Return each cell's mean distance and pooled SD, last component first."""
        tables = []
        for name, column in reversed(data.amplitude_columns.items()):
            trials = bin_strength(data.trials.dropna(subset=[column, "category"]))
            trials["category"] = data.design.encode_labels(trials["category"])
            key = [*list_cell_columns(trials, "strength", "condition"), "category"]
            moments = trials.groupby(key)[column].agg(["mean", "var", "count"])
            cells = moments.unstack("category").dropna()
            cells = cells[cells["count"].min(axis=1) >= _MIN_PER_CATEGORY]
            if cells.empty or cells["mean"].shape[1] < 2:
                message = "no session and strength has trials of both categories"
                raise UnsupportedError(message)
            df = cells["count"] - 1
            measures = {
                "mean_distance": cells["mean"][1] - cells["mean"][0],
                "spread": np.sqrt((cells["var"] * df).sum(axis=1) / df.sum(axis=1)),
            }
            tables.append(pd.DataFrame(measures).reset_index().assign(component=name))
        return pd.concat(tables, ignore_index=True)

    def test_hypotheses(self, cells: pd.DataFrame, data: StudyData) -> Results:
        names = list(cells["component"].unique())
        # The paper's analysis, of Late or else of the last component, has no suffix.
        main_component = "late" if "late" in names else names[0]
        within = [Factor.STRENGTH, Factor.CONDITION]
        for name, table in cells.groupby("component", sort=False):
            fit_trend = partial(stats.fit_session_trend, table, within=within)
            for column, template in ("mean_distance", GAIN), ("spread", NOISE):
                hypothesis = limit_to_component(template, name)
                analysis = column if name == main_component else f"{column}_{name}"
                for test in fit_trend(column, analysis=analysis):
                    yield bind_trend(test, hypothesis, [Factor.SESSION])

    def format_headlines(
        self, findings: list[Finding], data: StudyData
    ) -> Iterator[str]:
        trends = (select_findings(findings, h, Factor.SESSION) for h in (GAIN, NOISE))
        for gain, noise in zip(*trends, strict=False):
            name = capitalize_first(str(gain.hypothesis.component))
            verdict = _format_verdict(gain.supported_sign, noise.supported_sign)
            yield f"For the {name} component {verdict}{format_missing([gain, noise])}."

    def list_blocks(self, cells: pd.DataFrame, data: StudyData) -> Blocks:
        yield from _list_histograms(data)
        if data.subject:
            return
        caption = (
            "Two ways for the categories to overlap less: a schematic (Diaz et al., "
            "Fig. 3a)."
        )
        yield FigureBlock("gainschematic", viz.plot_gain_schematic, caption)
        hue = "strength" if has_values(cells, "strength") else None
        for name, table in cells.groupby("component", sort=False):
            amplitudes = f"the {capitalize_first(name)} amplitudes"
            for panel, plot in _PANELS.items():
                stem = plot.column.replace("_", "")
                caption = f"{plot.ylabel} of {amplitudes} (Diaz et al., {panel})."
                yield plot.make_block(stem + name, table, caption, hue)


def _format_verdict(gain_sign: int, noise_sign: int) -> str:
    if gain_sign == noise_sign == 1:
        # A stronger signal that varies from trial to trial widens the spread too.
        return "training brought a gain, and no fall in noise"
    gain = {1: "a gain", -1: "a loss of signal"}.get(gain_sign)
    noise = {1: "a rise in noise", -1: "a fall in noise"}.get(noise_sign)
    effects = list(filter(None, [gain, noise]))
    if not effects:
        return "there is no evidence that training changed the gain or the noise"
    return f"training brought {join_words(effects)}"


def _list_histograms(data: StudyData) -> Blocks:
    """Show the amplitudes of the first subject's last session."""
    trials = data.trials.dropna(subset=list(data.amplitude_columns.values()))
    trials = trials[trials["subject"] == trials["subject"].iloc[0]]
    subject, session = trials[["subject", "session"]].iloc[-1]
    trials = trials[trials["session"] == session]
    for name, column in data.amplitude_columns.items():
        yield FigureBlock(
            f"amplitudes{name}",
            partial(viz.plot_amplitudes, trials, column),
            f"Held-out {capitalize_first(name)} amplitudes of subject {subject}"
            f"{format_session(session, ', session {}')} (Diaz et al., Fig. 2a).",
        )
