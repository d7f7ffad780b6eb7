"""Do the thresholds that a staircase finds fall over the blocks of training?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import behavior, stats, viz
from .._errors import UnsupportedError
from .._frames import has_values, require_columns, split_cells
from .._wording import format_number
from ..stats._session_change import format_term, make_sample
from ..steps import Output, OutputSpec, StepContext, define_step
from ..study._design import select_included
from ._analysis import Analysis, Results
from ._blocks import GEOMETRIC_MEAN_LINES_NOTE, Blocks, FigureBlock
from ._changes import format_cell
from ._data import StudyData
from ._findings import Hypothesis, Remark
from ._stimuli import split_axes, split_conditions

THRESHOLD = Hypothesis(
    "staircase_threshold", "the threshold", "percent", is_logarithmic=True
)
STAIRCASE = OutputSpec(
    "subject", "staircase", "beh.tsv", "Staircase threshold by block."
)
_COLUMNS = {
    "over": {"Description": "Strength, or the feature's distance from the boundary."},
    "block": {"Description": "Index of the block within its session, from 1."},
    "n_trials": {"Description": "Number of trials in the block."},
    "threshold": {"Description": "Geometric mean level in the block's second half."},
}
_AXIS_LABELS = {
    "strength": "Threshold strength",
    "feature": "Threshold distance from boundary",
}
_TEST_NOTE = "ln of the last block's threshold over the first's, from a fitted line"
_MIN_BLOCK_TRIALS, _MIN_BLOCKS = 10, 3


@define_step(
    "staircase",
    "Staircase thresholds",
    "subject",
    outputs=[STAIRCASE],
    columns=["correct"],
    settings=["study.trials.boundary"],
    modules=[".behavior", ".analyses._stimuli"],
    describe_methods=lambda context: [
        "A block's threshold is the geometric mean of the staircases' levels in its "
        "second half, and its trend is each subject's line through the logarithms."
    ],
)
def compute_thresholds(context: StepContext) -> Iterator[Output]:
    """Compute each block's threshold, wherever the level followed the responses."""
    trials, boundary = select_included(context.trials), context.study.trials.boundary
    require_columns(trials, "correct")
    records = [
        {"session": session, **condition, **record}
        for session, session_rows in trials.groupby("session", sort=False)
        for condition, rows in split_conditions(session_rows)
        for record in _list_block_thresholds(rows, boundary)
    ]
    if not records:
        reason = "no session's stimulus levels follow a staircase"
        if boundary is None and has_values(trials, "feature"):
            reason += "; for one that moves the feature, set [trials] boundary"
        raise UnsupportedError(reason)
    yield Output(STAIRCASE, pd.DataFrame(records), _COLUMNS)


def _list_block_thresholds(
    trials: pd.DataFrame, boundary: float | None
) -> Iterator[dict[str, Any]]:
    """Yield a record per block, if a staircase set the strength or the feature."""
    candidates = {}
    if has_values(trials, "strength"):
        candidates["strength"] = trials["strength"].astype(float)
    if boundary is not None and has_values(trials, "feature"):
        candidates["feature"] = (trials["feature"].astype(float) - boundary).abs()
    labels = trials[[name for name in trials if name.casefold() in ("run", "block")]]
    labels = labels.astype(str).fillna("")
    blocks = (labels != labels.shift()).any(axis=1).cumsum()
    # There is one staircase for the block, or one for each category.
    tracks = [blocks.to_numpy()]
    if has_values(trials, "category"):
        tracks.append(trials.groupby([blocks, "category"]).ngroup().to_numpy())
    correct = trials["correct"].to_numpy(float)
    for over, levels in candidates.items():
        if any(behavior.is_staircase(levels.to_numpy(), correct, t) for t in tracks):
            for block, values in levels.groupby(blocks):
                if (values > 0).sum() >= _MIN_BLOCK_TRIALS:
                    record = dict(over=over, block=block, n_trials=len(values))
                    yield record | {"threshold": behavior.staircase_threshold(values)}
            return


class StaircaseAnalysis(Analysis):
    """Test each group's trend in each condition that it trained on."""

    title = "Staircase thresholds over blocks"
    topic = section = "Learning curves"
    required_inputs = (STAIRCASE,)
    missing_reason = "too few staircase blocks"
    has_subject_section = True

    def test_hypotheses(self, table: pd.DataFrame, data: StudyData) -> Results:
        yield Remark(
            f"A staircase set the difficulty in {table['session'].nunique()} of "
            f"{len(data.design.sessions)} sessions. It holds accuracy and d′ steady, "
            "so learning shows there only in the threshold"
        )
        reason = None
        for condition, suffix, rows in split_axes(table):
            for cell, blocks in split_cells(rows, "group"):
                changes, keys = _fit_log_changes(blocks), cell | condition
                sample = make_sample(blocks, cell, subjects=set(changes.index))
                context = f"from the first block to the last{format_cell(keys)}"
                if len(changes) > 1:
                    name, term = THRESHOLD.name + suffix, format_term("block", cell)
                    test = stats.compute_t_test(changes, name, term, sample, _TEST_NOTE)
                    yield THRESHOLD.bind_test(test, context=context, **keys)
                    continue
                reason = f"it needs two subjects with {_MIN_BLOCKS} blocks each"
                for change in changes:
                    percent = format_number(THRESHOLD.convert_estimate(change))
                    text = f"The threshold's trend is {percent}% {context}"
                    yield Remark(f"{text}, with no test", [sample])
        if reason:
            raise UnsupportedError(reason)

    def list_blocks(self, table: pd.DataFrame, data: StudyData) -> Blocks:
        for index, (cell, _, blocks) in enumerate(split_axes(table), 1):
            plot = partial(viz.plot_block_curve, blocks, "threshold", log=True)
            yield FigureBlock(
                f"threshold{index}",
                partial(plot, ylabel=_AXIS_LABELS[blocks["over"].iloc[0]]),
                f"The level at which the staircases settled{format_cell(cell)}; lower "
                "is better.",
                GEOMETRIC_MEAN_LINES_NOTE,
                [THRESHOLD],
            )


def _fit_log_changes(blocks: pd.DataFrame) -> pd.Series:
    """Fit a line to each subject's ln threshold; return its rise over all blocks."""
    block_counts = blocks.groupby("session")["block"].max()
    offsets = (block_counts.cumsum() - block_counts)[blocks["session"]].to_numpy()
    progress = (blocks["block"] + offsets - 1) / max(block_counts.sum() - 1, 1)
    changes = {
        subject: np.polyfit(progress[rows.index], np.log(rows["threshold"]), 1)[0]
        for subject, rows in blocks.groupby("subject")
        if len(rows) >= _MIN_BLOCKS
    }
    return pd.Series(changes, dtype=float)
