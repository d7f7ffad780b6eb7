"""Detect logged response times that are not measurements."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

_MAX_MEDIAN_TIME = 30.0
_NOT_POSITIVE = "not positive"
_SENTINEL = "missing-value code"
_TIMEOUT = "timeout"
OUTLIER = "over 5 robust SDs from the session's median"

_SENTINELS = (99, 999, 9999, 99999, 999999, 9.999, 99.999, 999.999)
"""In seconds, so a log in milliseconds gives 9.999. 0.999 s is a plausible time."""
_MAX_DEVIATION = 5.0
_MAD_TO_SD = 1.4826
_MIN_LOG_SD = 0.1
"""The MAD is 0 if over half of a session's times are equal, as on a coarse clock."""
_TIMEOUT_JITTERS = (0.0, 0.004, 0.017)
"""The spread of a timeout's logged values in seconds: none, polling, or one frame."""
_TIMEOUT_ALPHA = 1e-3
_MIN_DISTINCT_TIMES = 5


def is_in_milliseconds(column: pd.Series) -> bool:
    """Return whether the median response time is too large to be in seconds."""
    times = pd.to_numeric(column, errors="coerce").astype(float)
    # Each value counts once, so that no missing-value code can be the median.
    distinct = times[(times > 0) & ~_is_sentinel(times)].drop_duplicates()
    return len(distinct) > 0 and bool(distinct.median() > _MAX_MEDIAN_TIME)


def find_invalid_times(trials: pd.DataFrame) -> pd.Series:
    """Return why each ``response_time`` is invalid; NaN if it is valid or missing.

    A table without ``subject`` and ``session`` columns is one session.
    """
    times = trials["response_time"].astype(float)
    labels = trials.reindex(columns=["subject", "session"], fill_value="")
    subject, session = labels["subject"], labels["session"]
    reasons = pd.Series(np.nan, index=trials.index, dtype=object)
    reasons[times <= 0] = _NOT_POSITIVE
    reasons[_is_sentinel(times)] = _SENTINEL

    times = times.where(reasons.isna())
    # Pooling finds a session's single timeout; deadlines may differ within a study.
    for keys in ([np.zeros(len(times))], [subject], [subject, session]):
        reasons[times.groupby(keys).transform(_find_timeouts).eq(True)] = _TIMEOUT

    log_times = np.log(times.where(reasons.isna()))
    median = log_times.groupby([subject, session]).transform("median")
    deviation = (log_times - median).abs()
    robust_sd = _MAD_TO_SD * deviation.groupby([subject, session]).transform("median")
    reasons[deviation > _MAX_DEVIATION * robust_sd.clip(lower=_MIN_LOG_SD)] = OUTLIER
    return reasons


def _is_sentinel(times: pd.Series) -> pd.Series:
    return times.round(6).isin(_SENTINELS)


def _find_timeouts(column: pd.Series) -> np.ndarray:
    """Return a mask of the times that accumulate at a deadline."""
    times = column.to_numpy().round(6)
    is_timeout = np.zeros(len(times), dtype=bool)
    distinct = np.unique(times[np.isfinite(times)])
    # Outliers may exceed the deadline, so each value that precedes a gap is tested.
    precedes_gap = np.append(distinct[1:], np.inf) > 1.2 * distinct
    for deadline in distinct[precedes_gap][::-1]:
        if deadline < np.nanmedian(times[~is_timeout]):
            break
        p_value, jitter = min(
            (_test_accumulation(times[times <= deadline], deadline, jitter), jitter)
            for jitter in _TIMEOUT_JITTERS
        )
        if p_value < _TIMEOUT_ALPHA:
            is_timeout |= (times >= deadline - jitter) & (times <= deadline)
    return is_timeout


def _test_accumulation(times: np.ndarray, deadline: float, jitter: float) -> float:
    """Return the p-value of the count of ``times`` within ``jitter`` of ``deadline``.

    The null hypothesis is a uniform density over the preceding interval, which is
    conservative in the upper tail of a response time distribution.
    """
    earlier = times[times < deadline - jitter]
    distinct = np.unique(earlier)
    if len(distinct) < _MIN_DISTINCT_TIMES:
        return 1.0
    # Times that are quantized to frames have ties, and a tie spans one clock step.
    # Values under 2 ms apart may be one frame with timestamp noise.
    steps = np.diff(distinct)
    frame_steps = steps[steps > 0.002]
    is_quantized = len(frame_steps) > 0 and frame_steps.min() > 0.004
    resolution = frame_steps.min() if is_quantized else max(steps.min(), 0.001)
    width = jitter + resolution
    reference_width = max(0.1 * deadline, 3 * width)
    reference_count = (earlier >= deadline - jitter - reference_width).sum()
    # The maximum itself defines the interval, so it is not counted.
    count = len(times) - len(earlier) - 1
    p_null = width / (width + reference_width)
    if count <= 1:
        return 1.0
    return float(bdtrc(count - 1, count + reference_count, p_null))
