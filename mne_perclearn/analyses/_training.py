"""Does accuracy rise in each stimulus set, and was training equally hard throughout?"""

import numpy as np
import pandas as pd

from .._errors import UnsupportedError
from .._frames import list_factors, require_columns
from ..stats import Factor, compare_sessions
from ..stats._session_change import compute_anova_tests
from ._analysis import Analysis, Results
from ._blocks import Blocks, SessionPlot, select_hue
from ._changes import ANOVA_METHOD, test_session_change
from ._data import StudyData, list_cell_columns
from ._findings import Hypothesis
from ._performance import PerformanceAnalysis

TEST_ACCURACY = Hypothesis("test_accuracy", "percent correct", "points", 100)
TRAINING_ACCURACY = Hypothesis(
    "training_accuracy", unit="points", scale=100, method=ANOVA_METHOD
)
_YLABEL = "Proportion correct"
_TRAINING_STATEMENTS: dict[tuple[str, ...], str] = {
    (Factor.GROUP,): "the groups differed in accuracy during training",
    (Factor.SESSION,): "accuracy differed between the training sessions",
}


def _average_accuracy(trials: pd.DataFrame, *factors: str) -> pd.DataFrame:
    """Return the proportion correct per subject, session and factor."""
    require_columns(trials, "correct")
    by_cell = trials.groupby(list_cell_columns(trials, *factors))
    return by_cell["correct"].mean().dropna().reset_index()


class TestAccuracyAnalysis(Analysis):
    """Cross session, condition and group, and test each cell's change."""

    title, topic = "Accuracy in the tests (ANOVA)", "Training and its transfer"
    section = PerformanceAnalysis.title
    required_columns, session_type = ("correct",), "test"

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        return _average_accuracy(data.test_trials, "condition")

    def test_hypotheses(self, table: pd.DataFrame, data: StudyData) -> Results:
        # With one condition, the mixed model's trend is the finding on accuracy.
        if not list_factors(table, "condition"):
            return compare_sessions(table, "correct", analysis=TEST_ACCURACY.name)
        return test_session_change(
            table, TEST_ACCURACY.name, TEST_ACCURACY, "correct", ["condition"]
        )

    def list_blocks(self, table: pd.DataFrame, data: StudyData) -> Blocks:
        if list_factors(table, "condition", "group"):
            plot = SessionPlot("correct", _YLABEL, [TEST_ACCURACY], by_group=True)
            caption = "Accuracy in the tests (Yang et al., Fig. 3)."
            hue = select_hue(table, "condition")
            yield plot.make_block("groupaccuracy", table, caption, hue)


class TrainingAccuracyAnalysis(Analysis):
    """Cross training day and group."""

    title, topic = "Accuracy in training (ANOVA)", TestAccuracyAnalysis.topic
    section = PerformanceAnalysis.title
    required_columns, session_type = ("correct",), "training"

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        if (trials := data.trials.drop(data.test_trials.index)).empty:
            message = "every session is a test; see [trials] test_sessions"
            raise UnsupportedError(message)
        return _average_accuracy(trials)

    def test_hypotheses(self, table: pd.DataFrame, data: StudyData) -> Results:
        for test in compute_anova_tests(table, "correct", TRAINING_ACCURACY.name):
            statement = _TRAINING_STATEMENTS.get(test.factors)
            if statement and np.isfinite(test.p):
                yield TRAINING_ACCURACY.bind_test(test, statement=statement)
            else:
                yield test

    def list_blocks(self, table: pd.DataFrame, data: StudyData) -> Blocks:
        plot = SessionPlot("correct", _YLABEL, [TRAINING_ACCURACY])
        caption, hue = "Accuracy in the training sessions.", select_hue(table, "group")
        yield plot.make_block("trainingaccuracy", table, caption, hue)
