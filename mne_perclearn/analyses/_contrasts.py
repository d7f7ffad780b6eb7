"""Does the EEG discriminate the contrasts that the study file names?"""

from collections.abc import Iterator
from functools import partial
from itertools import starmap

import pandas as pd

from .. import viz
from ..steps import WINDOWS, Output, StepContext, define_step
from ..steps._discrimination import (
    CURVE_DECLARATIONS,
    average_topographies,
    discriminate_labels,
    make_curve_specs,
    make_mean_curve_step,
)
from ..steps._epochs import load_epochs
from ..steps._step import Step
from ..study._file import Study
from ..study._settings import Contrast
from ._analysis import Analysis
from ._blocks import SUBJECT_LINES_NOTE, Blocks, FigureBlock, make_topography_block
from ._data import StudyData


def _make_contrast_step(name: str, contrast: Contrast) -> Step:
    @define_step(
        f"contrast{name}",
        f"Contrast {name}",
        "session",
        inputs=[WINDOWS[contrast.lock]],
        outputs=make_curve_specs(name),
        parameters={"contrasts": {name: contrast}},
        settings=CURVE_DECLARATIONS["settings"],
        modules=[*CURVE_DECLARATIONS["modules"], ".study"],
    )
    def discriminate_contrast(context: StepContext) -> Iterator[Output]:
        means, trials = load_epochs(context, WINDOWS[contrast.lock])
        # The expression may name a column that is empty in this session.
        columns = trials.columns.union(context.inputs.trials.columns)
        table = trials.reindex(columns=columns)
        y = context.design.evaluate_contrast(contrast.by, table)
        description = f"{contrast.by}, locked to the {contrast.lock}"
        return discriminate_labels(context, means, trials, y, description)

    return discriminate_contrast


class ContrastAnalysis(Analysis):
    """Show each contrast's Az curve, and the topography at its peak."""

    title = "Contrasts"
    has_subject_section = True

    def list_steps(self, study: Study) -> list[Step]:
        steps = starmap(_make_contrast_step, study.analysis.contrasts.items())
        return [make_mean_curve_step(step.outputs[0]) for step in steps]

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        return pd.DataFrame()

    def list_blocks(self, summary: pd.DataFrame, data: StudyData) -> Blocks:
        for name, contrast in data.study.analysis.contrasts.items():
            curve, forward = _make_contrast_step(name, contrast).outputs
            if not data.context.find_units(curve):
                continue
            curves = data.read_table(curve)
            stem, lock = f"contrast{name}", contrast.lock
            caption = f"The contrast {name} ({contrast.by}), locked to the {lock}."
            draw = partial(viz.plot_az_curves, curves)
            yield FigureBlock(f"{stem}az", draw, caption, SUBJECT_LINES_NOTE)
            peaks = curves.loc[curves.groupby(["subject", "session"])["az"].idxmax()]
            peaks = peaks.rename(columns={"time": "peak_time"})
            evoked = average_topographies(data.context, forward, peaks)
            caption = "Mean forward model at each session's highest Az."
            yield make_topography_block(f"{stem}topography", [evoked], [name], caption)
