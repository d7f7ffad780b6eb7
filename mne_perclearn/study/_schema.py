"""The canonical columns of the trial table."""

from math import inf
from typing import Literal, NamedTuple

from .._files import KEY


class TrialColumn(NamedTuple):
    """The definition of a canonical column."""

    type: Literal["label", "integer", "number", "binary"]
    description: str
    """The text of the raw dataset's sidecars."""
    unit: str | None = None
    valid_range: tuple[float, float] = (-inf, inf)
    """The inclusive limits of a numeric column."""


TRIAL_SCHEMA: dict[str, TrialColumn] = {
    "subject": TrialColumn("label", "The subject's label"),
    "session": TrialColumn("label", "The session's label"),
    "run": TrialColumn("label", "The run's label"),
    "trial": TrialColumn(
        "integer", "The trial's number within its run, from 1", valid_range=(1, inf)
    ),
    "onset": TrialColumn("number", "Time of the event", "s"),
    "category": TrialColumn("label", "The category of the stimulus"),
    "strength": TrialColumn(
        "number", "The unsigned signal level of the stimulus", valid_range=(0, inf)
    ),
    "feature": TrialColumn(
        "number", "The stimulus value that is judged against a boundary"
    ),
    "condition": TrialColumn("label", "The stimulus set"),
    "choice": TrialColumn("label", "The category that was chosen"),
    "correct": TrialColumn(
        "binary", "1 if the response was right, 0 if it was wrong", valid_range=(0, 1)
    ),
    # Unbounded, since `find_invalid_times` reports implausible times per trial.
    "response_time": TrialColumn(
        "number", "Time from the stimulus to the first response", "s"
    ),
    "reward": TrialColumn(
        "binary", "1 if the feedback was positive, 0 if it was negative", None, (0, 1)
    ),
    "feedback_onset": TrialColumn(
        "number", "Time of the feedback, on the clock of onset", "s"
    ),
    "evidence": TrialColumn("number", "The signed signal level of the stimulus"),
}
ENTITIES = KEY[:3]
TRIAL_COLUMNS = [name for name in TRIAL_SCHEMA if name not in KEY]
STIMULUS_COLUMNS = ["category", "evidence", "strength", "feature"]
CLOCK_COLUMNS = ["onset", "feedback_onset"]
