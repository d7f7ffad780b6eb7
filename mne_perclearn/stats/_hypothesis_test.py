"""The result of a group test, and the one-sample test of subjects' values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnsupportedError

ALPHA = 0.05


class Factor(StrEnum):
    """The columns that group tests use as factors, in the order of a term's name."""

    SESSION = auto()
    COMPONENT = auto()
    CONDITION = auto()
    STRENGTH = auto()
    GROUP = auto()


@dataclass(frozen=True, eq=False)
class Sample:
    """The data that a test used, from which the missing subjects are identified."""

    table: pd.DataFrame
    """The usable data, with ``subject`` and optionally ``session`` columns."""
    subjects: Collection[str] | None = None
    """The subjects that the test used; by default, all in ``table``."""
    sessions: Sequence[str] = ()
    """The sessions that the test is limited to; by default, the analysis's."""
    group: str | None = None
    """The group that the test is limited to."""
    columns: Sequence[str] = ()
    """The trial columns that the test requires, besides the analysis's."""
    by_condition: bool = False
    """Whether the test requires each condition in ``table``."""
    paired: bool = False
    """Whether a subject can be dropped for lack of a single session or condition."""


@dataclass(frozen=True, eq=False)
class HypothesisTest:
    """An estimate with its 95% interval and its test: one row of the group table."""

    analysis: str
    term: str
    estimate: float = nan
    lower: float = nan
    upper: float = nan
    statistic: float = nan
    df: float = nan
    p: float = nan
    n_subjects: int = 0
    statistic_name: str | None = None
    df2: float = nan
    p_corrected: float = nan
    """The p-value after the correction that ``note`` names."""
    effect_size: float = nan
    start: float = nan
    stop: float = nan
    note: str | None = None
    sample: Sample = field(kw_only=True, repr=False)
    factors: tuple[str, ...] = field(default=(), kw_only=True)
    """The factors whose main effect or interaction is tested."""
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict, kw_only=True)
    """For each factor, the one level that is held fixed, or the compared levels."""

    @property
    def final_p(self) -> float:
        """``p_corrected`` where there is one, and else ``p``."""
        return self.p if isnan(self.p_corrected) else self.p_corrected

    @property
    def significant_sign(self) -> int:
        """The sign of ``estimate`` if ``final_p`` is under 0.05, and else 0."""
        return int(np.sign(np.nan_to_num(self.estimate))) * bool(self.final_p < ALPHA)


def compute_t_test(
    values: pd.Series,
    analysis: str,
    term: str,
    sample: Sample | None = None,
    note: str | None = None,
) -> HypothesisTest:
    """Test whether the subjects' mean differs from zero.

    Parameters
    ----------
    values : Series
        One value per subject, indexed by subject. Non-finite values are dropped.
    analysis, term : str
        The test's name in the group table.
    sample : Sample | None
        The data behind ``values``.
    note : str | None
        What a reader of the test should know.

    Returns
    -------
    HypothesisTest
        The two-sided one-sample t-test, with Cohen's d.
    """
    from scipy.stats import ttest_1samp

    values = values.astype(float)[np.isfinite(values.to_numpy(float))]
    if len(values) < 2:
        raise UnsupportedError(f"it needs two subjects or more, and has {len(values)}")
    sample = sample or Sample(pd.DataFrame({"subject": values.index}))
    sample = replace(sample, subjects=set(values.index))
    mean = values.mean()
    test = HypothesisTest(analysis, term, mean, n_subjects=len(values), sample=sample)
    # SciPy warns of catastrophic cancellation for a constant up to rounding error.
    if np.ptp(values) <= 1e-13 * abs(mean):
        return replace(test, note="the same in all subjects")
    result = ttest_1samp(values.to_numpy(), 0)
    lower, upper = result.confidence_interval()
    return replace(
        test,
        lower=lower,
        upper=upper,
        statistic=result.statistic,
        df=int(result.df),
        p=result.pvalue,
        statistic_name="t",
        note=note,
        effect_size=mean / values.std(),
    )


def estimate_mean(
    values: pd.Series, analysis: str, term: str, sample: Sample
) -> HypothesisTest:
    """Return the mean of ``values``, indexed by subject, and its interval."""
    values = values.dropna()
    sample = replace(sample, subjects=set(values.index))
    mean = HypothesisTest(
        analysis, term, values.mean(), n_subjects=len(values), sample=sample
    )
    if len(values) < 2:
        return mean
    test = compute_t_test(values, analysis, term, sample)
    return replace(mean, estimate=test.estimate, lower=test.lower, upper=test.upper)
