"""Hypotheses, the rule that turns their tests into findings, and their wording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._wording import capitalize_first, format_number
from ..stats import Factor, HypothesisTest, Sample
from ..stats._hypothesis_test import ALPHA

if TYPE_CHECKING:
    from ._analysis import Analysis

_STATISTIC_SYMBOLS = {"chi2": "χ²", "mass": "cluster mass"}
_KEY_FACTORS = (Factor.COMPONENT, Factor.CONDITION, Factor.GROUP)


@dataclass(frozen=True)
class Hypothesis:
    """What a finding is about, and how it is decided and worded.

    Parameters
    ----------
    name : str
        Its label in the findings table.
    measure : str
        The subject of the sentence, as in "accuracy rose with training".
    unit : str
        The unit of the reported estimate.
    scale : float
        The factor from the test's estimate to that unit.
    is_logarithmic : bool
        Whether the test is of logarithms, and is reported as a change in percent.
    verbs, context
        The words for a positive and a negative change, and those that follow them.
    statement : str
        A whole clause, which replaces ``measure``, ``verbs`` and ``context``.
    required_sign : int
        1 or -1 if only an estimate of that sign supports the hypothesis.
    controls : list of HypothesisTest
        Further tests that must be significant with the same sign.
    is_criterion_met : bool | None
        Replaces the p-value's verdict, for evidence that has no p-value.
    component, condition, group : str | None
        What it is limited to, or the difference that it is about.
    method : str
        The methods text of its kind of test.
    """

    name: str
    measure: str = ""
    unit: str = ""
    scale: float = 1.0
    is_logarithmic: bool = False
    verbs: tuple[str, str] = ("rose", "fell")
    context: str = "with training"
    statement: str = ""
    required_sign: int = 0
    controls: Sequence[HypothesisTest] = ()
    is_criterion_met: bool | None = None
    component: str | None = None
    condition: str | None = None
    group: str | None = None
    method: str = ""

    def bind_test(self, test: HypothesisTest, **changes: Any) -> Claim:
        """Make ``test`` a finding; ``changes`` replace fields of the hypothesis."""
        keys: dict[str, Any] = {
            factor: "-".join(map(str, levels[::-1])) if len(levels) < 3 else "any"
            for factor, levels in test.levels.items()
            if factor in _KEY_FACTORS
        }
        return Claim(replace(self, **keys | changes), test)

    def convert_estimate(self, value: float) -> float:
        """Express an estimate, or a limit of its interval, in ``unit``."""
        return 100 * np.expm1(value) if self.is_logarithmic else self.scale * value


class Claim(NamedTuple):
    """A test whose hypothesis awaits the decision rule."""

    hypothesis: Hypothesis
    test: HypothesisTest


@dataclass(frozen=True)
class Remark:
    """A descriptive sentence that rests on no decision.

    Parameters
    ----------
    text : str
        The sentence, without its full stop.
    samples : list of Sample
        Its data, whose missing subjects are named after ``text``.
    continuation : str
        Further sentences.
    """

    text: str
    samples: Sequence[Sample] = ()
    continuation: str = ""


@dataclass(frozen=True, eq=False)
class Finding:
    """A hypothesis with its test and its conclusion.

    Attributes
    ----------
    hypothesis : Hypothesis
    test : HypothesisTest
    p_adjusted : float
        The p-value that the conclusion rests on.
    reason : str | None
        Why the finding is inconclusive; None if it is supported.
    missing : str | None
        The subjects and sessions that the test does not use, with the reason.
    """

    analysis: "Analysis"
    hypothesis: Hypothesis
    test: HypothesisTest
    p_adjusted: float
    reason: str | None
    missing: str | None

    @property
    def is_supported(self) -> bool:
        """Whether the conclusion is ``supported``."""
        return self.reason is None

    @property
    def supported_sign(self) -> int:
        """The sign of a supported estimate, or else 0."""
        return int(np.sign(np.nan_to_num(self.test.estimate))) * self.is_supported


def decide_findings(
    claims: Iterable[tuple["Analysis", Claim, str | None]],
) -> list[Finding]:
    """Decide all of a study's claims, each given with its missing subjects."""
    findings = []
    for analysis, (hypothesis, test), missing in claims:
        p, reason = test.final_p, _find_objection(hypothesis, test)
        findings.append(Finding(analysis, hypothesis, test, p, reason, missing))
    return findings


def _find_objection(hypothesis: Hypothesis, test: HypothesisTest) -> str | None:
    if hypothesis.is_criterion_met is not None:
        return None if hypothesis.is_criterion_met else "the criterion is not met"
    if not test.final_p < ALPHA:
        return "too few data" if np.isnan(test.final_p) else "not significant"
    if hypothesis.required_sign * test.significant_sign < 0:
        return "the effect has the opposite sign"
    if any(c.significant_sign != test.significant_sign for c in hypothesis.controls):
        return "a control failed"
    return None


def select_findings(
    findings: Iterable[Finding], hypothesis: Hypothesis, *factors: Factor
) -> list[Finding]:
    """Select the findings on ``hypothesis`` that test the effect of ``factors``."""
    return [
        finding
        for finding in findings
        if (finding.hypothesis.name, finding.test.factors) == (hypothesis.name, factors)
    ]


def format_sentence(finding: Finding) -> str:
    """State a supported hypothesis, or that there is no evidence for it."""
    hypothesis, sign = finding.hypothesis, finding.supported_sign
    verb = hypothesis.verbs[sign < 0] if sign else "changed"
    text = hypothesis.statement or f"{hypothesis.measure} {verb} {hypothesis.context}"
    if not finding.is_supported:
        text = f"there is no evidence that {text}"
    evidence = format_statistics(finding.test, hypothesis)
    return f"{capitalize_first(text)} ({evidence}{format_missing([finding], '; {}')})."


def format_statistics(
    test: HypothesisTest, hypothesis: Hypothesis | None = None
) -> str:
    """Format a test's estimate, interval and statistic, in the hypothesis's unit."""
    hypothesis, parts = hypothesis or Hypothesis(""), []
    # Rounded, since an estimate of zero can come out as 1e-15.
    estimate, lower, upper = (
        format_number(round(hypothesis.convert_estimate(value), 10) + 0)
        for value in (test.estimate, test.lower, test.upper)
    )
    if np.isfinite(test.estimate):
        parts.append(f"{estimate} {hypothesis.unit}".strip())
        for factor in _KEY_FACTORS:
            if len(levels := test.levels.get(factor, ())) == 2:
                parts[-1] += f", {factor} {levels[1]} minus {levels[0]}"
    if np.isfinite(test.lower):
        parts[-1] += f", 95% CI {lower} to {upper}"
    if np.isfinite(test.statistic) and np.isfinite(test.p):
        df = ", ".join(f"{df:.4g}" for df in (test.df, test.df2) if np.isfinite(df))
        name = _STATISTIC_SYMBOLS.get(str(test.statistic_name), test.statistic_name)
        name = f"{name}({df})" if df else name
        p_values = dict.fromkeys(map(_format_p, (test.p, test.final_p)))
        p_text = ", corrected ".join(p_values)
        parts.append(f"{name} = {format_number(test.statistic)}, {p_text}")
    return "; ".join(parts) or _format_p(test.p)


def _format_p(p: float) -> str:
    """Format a p-value, with enough digits to show its side of 0.05."""
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.4f}" if abs(p - ALPHA) < 0.0005 else f"p = {p:.3f}"


def format_missing(
    sources: Iterable[Finding | str | None], template: str = " ({})"
) -> str:
    """Fill ``template`` with the missing subjects of ``sources``, if there are any."""
    texts = (s.missing if isinstance(s, Finding) else s for s in sources)
    clauses = [clause for text in texts if text for clause in text.split("; ")]
    joined = "; ".join(f"without {clause}" for clause in dict.fromkeys(clauses))
    return template.format(joined) if clauses else ""
