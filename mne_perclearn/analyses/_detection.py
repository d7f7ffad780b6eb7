"""Does training change sensitivity (d′), or the response criterion?"""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from .. import behavior, stats
from .._errors import UnsupportedError
from .._frames import list_factors, require_columns
from ..steps import Output, OutputSpec, StepContext, define_step
from ..study._design import select_included
from ._analysis import Analysis, Results, run_part
from ._blocks import (
    Blocks,
    SessionPlot,
    TextBlock,
    select_hue,
)
from ._changes import test_session_change
from ._data import StudyData
from ._findings import Hypothesis
from ._staircase import STAIRCASE, StaircaseAnalysis
from ._stimuli import split_conditions

SENSITIVITY = Hypothesis("d_prime", "sensitivity (d′)")
DETECTION = OutputSpec("subject", "detection", "beh.tsv", "d′ and response criterion.")
_SENSITIVITY_PLOT = SessionPlot("d_prime", "Sensitivity, d′", [SENSITIVITY], True)
_COLUMNS = {
    "n_trials": {"Description": "Number of trials with a response."},
    "d_prime": {"Description": "Sensitivity, over all levels of the stimulus."},
    "criterion": {"Description": "Bias against the positive category, in SDs."},
}


@define_step(
    "detection",
    "d′ and criterion",
    "subject",
    outputs=[DETECTION],
    columns=["choice", "category"],
    modules=[".behavior", ".analyses._stimuli"],
    describe_methods=lambda context: [
        "For d′ and the response criterion, half a trial was added to each count."
    ],
)
def compute_detection(context: StepContext) -> Iterator[Output]:
    """Compute d′ and the response criterion of each session and condition."""
    trials, records = select_included(context.trials), []
    require_columns(trials, "category", "choice")
    codes = trials[["category", "choice"]].apply(context.design.encode_labels).dropna()
    for session, session_rows in trials.loc[codes.index].groupby("session", sort=False):
        for condition, rows in split_conditions(session_rows):
            # A condition that has only one category has no d′.
            with suppress(UnsupportedError):
                values = behavior.signal_detection(*codes.loc[rows.index].to_numpy().T)
                labels = dict(session=session, **condition, n_trials=len(rows))
                records.append(labels | values)
    if not records:
        raise UnsupportedError("no session and condition has both categories")
    yield Output(DETECTION, pd.DataFrame(records), _COLUMNS)


class DetectionAnalysis(Analysis):
    """Test the change of d′ and of the criterion between the test sessions."""

    title, priority = "d′ and criterion in the tests", 1
    topic = section = StaircaseAnalysis.topic
    required_inputs = (DETECTION,)
    session_type, missing_reason = "test", "too few trials"
    has_subject_section = True

    def test_hypotheses(self, table: pd.DataFrame, data: StudyData) -> Results:
        table = table[table["session"].isin(data.list_sessions("test"))]
        within = ["condition"]
        yield from test_session_change(table, "d_prime", SENSITIVITY, "d_prime", within)
        tests = stats.compare_sessions(
            table, "criterion", analysis="response_criterion", within=within
        )
        yield from run_part("Response criterion", tests)

    def list_blocks(self, table: pd.DataFrame, data: StudyData) -> Blocks:
        if list_factors(table, "session", "subject"):
            hue, caption = select_hue(table, "condition"), "Sensitivity by session."
            if data.context.find_units(STAIRCASE):
                caption += (
                    " A staircase chooses its stimuli to hold d′ steady, so its "
                    "sessions show no learning and do not compare with the others."
                )
            yield _SENSITIVITY_PLOT.make_block("dprime", table, caption, hue)
            if not data.subject:
                plot = SessionPlot("criterion", "Response criterion", by_group=True)
                caption = f"Bias against choosing {data.design.categories[1]}."
                yield plot.make_block("criterion", table, caption, hue)
        if data.subject:
            yield TextBlock(table=table.drop(columns=["subject", "session_number"]))
