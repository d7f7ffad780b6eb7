"""Detect trials without a response, regardless of their logged score and time."""

import pandas as pd

from ._file import Study
from ._response_times import OUTLIER, find_invalid_times
from ._schema import ENTITIES

_MAX_ACCURACY_RATIO = 1 / 3
"""Apparent misses with more of the responses' accuracy are unlogged responses."""
_MIN_ERROR_COUNT = 10


def clear_misses(trials: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Set ``correct`` and ``response_time`` to NaN in trials without a response."""
    if trials.empty or not {"choice", "response_time"} & set(trials):
        return trials
    columns = trials.reindex(columns=[*ENTITIES, "choice", "correct", "response_time"])
    reasons = find_invalid_times(columns)
    has_choice = columns["choice"].notna()
    # An outlier is a response, although its time is excluded from the analyses.
    has_time = columns["response_time"].notna() & (reasons.isna() | reasons.eq(OUTLIER))
    if study.trials.no_response:
        # Withholding is a choice that is scored, so only its time is cleared.
        is_miss, names = ~has_choice & ~has_time, ["response_time"]
    else:
        is_miss = _find_misses(columns, has_choice, has_time)
        names = ["correct", "response_time"]
    return trials.assign(**{n: trials[n].mask(is_miss) for n in names if n in trials})


def _find_misses(
    trials: pd.DataFrame, has_choice: pd.Series, has_time: pd.Series
) -> pd.Series:
    """Return a mask of the misses, as opposed to responses that were not logged."""
    run_keys = [trials[name] for name in ENTITIES]
    is_correct, is_error = trials["correct"] == 1, trials["correct"] == 0
    logs_choices = has_choice.groupby(run_keys).transform("any")
    has_response = has_choice.where(logs_choices, has_time)
    logs_responses = has_response.groupby(run_keys).transform("any")
    # A run without any response did not log them, unless every trial is scored 0.
    is_candidate = ~has_response & (
        logs_responses | is_error.groupby(run_keys).transform("all")
    )
    # Misses are never scored 1, but unlogged responses and correct rejections are.
    correct = trials["correct"].astype(float)
    accuracy = correct.where(has_response).groupby(trials["subject"]).transform("mean")
    miss_accuracy = correct.where(is_candidate).groupby(run_keys[:2]).transform("mean")
    is_unlogged = is_correct | (miss_accuracy > _MAX_ACCURACY_RATIO * accuracy)
    is_miss = is_candidate & ~is_unlogged
    # Some logs omit the time or the choice of every error.
    is_ambiguous = is_miss & is_error & (has_time | ~logs_choices)
    if not (has_response & is_error).any() and is_ambiguous.sum() >= _MIN_ERROR_COUNT:
        is_miss &= ~is_ambiguous
    return is_miss
