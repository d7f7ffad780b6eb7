"""Run a study's analyses, and tabulate their tests and findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from ..stats import HypothesisTest
from ..steps import Output, OutputSpec, StepContext, define_step
from ..steps._step import Step
from ..steps._trials import TRIALS
from ._analysis import Analysis, Result, Results, SkippedPart, run_part
from ._data import StudyData
from ._findings import Claim, Finding, Remark, decide_findings, format_missing
from ._missing import MissingDataFinder

ALL_TRIALS = OutputSpec("group", "trials", "stats.tsv", TRIALS.description)
TESTS = OutputSpec("group", "group", "stats.tsv", "Every group test.")
FINDINGS = OutputSpec(
    "group", "findings", "stats.tsv", "The conclusion on each hypothesis."
)
FINDING_DTYPES = {
    **dict.fromkeys(["hypothesis", "component", "condition", "group"], "str"),
    **dict(conclusion="str", estimate="float64", lower="float64", upper="float64"),
    **dict(unit="str", p="float64", p_adjusted="float64", n_subjects="int64"),
    **dict(reason="str", sentence="str"),
}
STUDY_SETTINGS = ("design", "name", "recorded_sessions", "missing_subjects")
_TEST_COLUMNS = [f.name for f in fields(HypothesisTest) if not f.kw_only] + ["missing"]


@dataclass
class Evaluation:
    """What the analyses of one subject, or of the whole study, yielded."""

    summaries: dict[Analysis, pd.DataFrame] = field(default_factory=dict)
    test_records: list[dict[str, Any]] = field(default_factory=list)
    sentences: dict[Finding, str] = field(default_factory=dict)
    """Each finding with its sentence."""
    topics: dict[str, list[str]] = field(default_factory=dict)
    """The sentences of the report, under their headings."""
    not_run: dict[str, str] = field(default_factory=dict)


def evaluate_analyses(data: StudyData, analyses: Sequence[Analysis]) -> Evaluation:
    """Summarize the data and, for the whole study, test and word the hypotheses."""
    cache, key = data.context.inputs.shared_cache, (Evaluation, data.subject)
    if key not in cache:
        cache[key] = _Evaluator(data).run_analyses(analyses)
    return cache[key]


class _Evaluator:
    """Collects the results of all analyses, and then decides and words them."""

    def __init__(self, data: StudyData) -> None:
        self.data, self.finder = data, MissingDataFinder(data)
        self.evaluation = Evaluation()
        self.claims: list[tuple[Analysis, Claim, str | None]] = []
        # Each analysis's sentences in order; None stands for its next finding.
        self.outlines: dict[Analysis, list[str | None]] = defaultdict(list)

    def run_analyses(self, analyses: Sequence[Analysis]) -> Evaluation:
        # An error in one analysis, which may be a plugin, does not stop the others.
        capture_failure = self.data.context.capture_failure
        for analysis in analyses:
            with capture_failure(f"{analysis.title}: "):
                for result in run_part(analysis.title, self._run_analysis(analysis)):
                    self._record_result(analysis, result)
        if not self.data.subject:
            findings = decide_findings(self.claims)
            for analysis in sorted(self.evaluation.summaries, key=lambda a: a.priority):
                with capture_failure(f"{analysis.title}: "):
                    self._write_sentences(analysis, findings)
        return self.evaluation

    def _run_analysis(self, analysis: Analysis) -> Results:
        if analysis.has_subject_section or not self.data.subject:
            summary = analysis.summarize_study(self.data)
            self.evaluation.summaries[analysis] = summary
        if not self.data.subject:
            yield from analysis.test_hypotheses(summary.copy(), self.data)

    def _record_result(self, analysis: Analysis, result: Result) -> None:
        if isinstance(result, SkippedPart):
            self.evaluation.not_run.setdefault(result.title, result.reason)
        elif isinstance(result, Remark):
            absent = [self.finder.describe_missing(analysis, s) for s in result.samples]
            text = f"{result.text}{format_missing(absent)}. {result.continuation}"
            self.outlines[analysis].append(text.strip())
        else:
            test = result.test if isinstance(result, Claim) else result
            missing = self.finder.describe_missing(analysis, test.sample)
            self.evaluation.test_records.append(vars(test) | {"missing": missing})
            if isinstance(result, Claim):
                self.outlines[analysis].append(None)
                self.claims.append((analysis, result, missing))

    def _write_sentences(self, analysis: Analysis, findings: list[Finding]) -> None:
        findings = [finding for finding in findings if finding.analysis is analysis]
        by_finding = {finding: analysis.format_finding(finding) for finding in findings}
        self.evaluation.sentences |= by_finding
        remaining = iter(by_finding.values())
        sentences = list(analysis.format_headlines(findings, self.data))
        sentences += [text or next(remaining) for text in self.outlines[analysis]]
        if sentences:
            topic = analysis.topic or analysis.title
            self.evaluation.topics.setdefault(topic, []).extend(sentences)


def _tabulate_findings(evaluation: Evaluation) -> pd.DataFrame:
    records = []
    for finding, sentence in evaluation.sentences.items():
        hypothesis, test = finding.hypothesis, finding.test
        # The other columns are the fields of the same name.
        record = vars(test) | vars(hypothesis) | vars(finding)
        for name in "estimate", "lower", "upper":
            record[name] = hypothesis.convert_estimate(record[name])
        record["conclusion"] = "supported" if finding.is_supported else "inconclusive"
        record.update(hypothesis=hypothesis.name, unit=hypothesis.unit or None)
        records.append(record | {"sentence": sentence})
    return pd.DataFrame(records, columns=list(FINDING_DTYPES)).astype(FINDING_DTYPES)


def make_statistics_step(analyses: Sequence[Analysis]) -> Step:
    """Return the group's step that tabulates all trials, tests and findings."""
    inputs = [spec for analysis in analyses for spec in analysis.required_inputs]
    modules = [type(analysis).__module__ for analysis in analyses]

    @define_step(
        "statistics",
        "Group statistics",
        "group",
        inputs=[*dict.fromkeys([TRIALS, *inputs])],
        outputs=[ALL_TRIALS, TESTS, FINDINGS],
        settings=[*STUDY_SETTINGS, "study.trials", "study.analysis"],
        modules=[".analyses", ".stats", ".steps", ".study", *modules],
    )
    def tabulate_results(context: StepContext) -> Iterator[Output]:
        data = StudyData(context)
        descriptions = {
            column: {"Description": f"Held-out amplitude of the component {name}."}
            for name, column in data.design.amplitude_columns.items()
            if column in data.all_trials
        }
        yield Output(ALL_TRIALS, data.all_trials, descriptions)
        evaluation = evaluate_analyses(data, analyses)
        tests = pd.DataFrame(evaluation.test_records, columns=_TEST_COLUMNS)
        yield Output(TESTS, tests, {"NotRun": evaluation.not_run})
        findings = _tabulate_findings(evaluation)
        yield Output(FINDINGS, findings, {"Topics": evaluation.topics})

    return tabulate_results
