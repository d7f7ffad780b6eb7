"""The base class of a group analysis."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from .. import viz
from .._errors import UnsupportedError
from ..stats import HypothesisTest
from ..steps import OutputSpec
from ..steps._step import Step
from ..study._file import Study
from ._blocks import MEAN_LINES_NOTE, Blocks, FigureBlock
from ._data import StudyData
from ._findings import Claim, Finding, Remark, format_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class SkippedPart(NamedTuple):
    """A part of an analysis that the data cannot support."""

    title: str
    reason: str


type Result = HypothesisTest | Claim | Remark | SkippedPart
type Results = Iterable[Result]


class Analysis:
    """The tests, sentences, figures and methods text of one family of hypotheses.

    A subclass sets ``title``, and overrides `summarize_subject` and `test_hypotheses`.
    Any method may raise `UnsupportedError`; the report then lists the reason, and keeps
    what was yielded before.

    Attributes
    ----------
    title : str
        Names the analysis under "Not run".
    topic, section : str
        The headings of its findings and of its figures; by default, ``title``.
    priority : int
        Analyses with lower values come earlier in the report.
    required_inputs : list of OutputSpec
        The steps' outputs that it reads, besides the trials.
    further_steps : list of Step
        Steps whose outputs it does not test, such as means over subjects.
    required_columns : list of str
        The trial columns without which a session cannot contribute.
    session_type : "all" | "test" | "training"
        The sessions that it applies to.
    missing_reason : str
        Why a subject who has all inputs can still be absent from a test.
    methods : str
        Its sentences of the methods paragraph.
    has_subject_section : bool
        Whether `list_blocks` also applies to each subject's report.
    """

    title = topic = section = methods = ""
    priority = 0
    required_inputs: Sequence[OutputSpec] = ()
    further_steps: Sequence[Step] = ()
    required_columns: Sequence[str] = ()
    session_type = "all"
    missing_reason = "no usable value"
    has_subject_section = False

    def list_steps(self, study: Study) -> Iterable[Step]:
        """List the steps that must run; override it if they depend on the settings."""
        return [*(spec.step for spec in self.required_inputs), *self.further_steps]

    def summarize_subject(self, subject: StudyData) -> pd.DataFrame:
        """Reduce one subject's data to a table, typically with a row per session."""
        return subject.trials

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        """Concatenate the subjects' summaries, with their subject and group.

        If `summarize_subject` is not overridden, this is the first required input.
        """
        is_default = type(self).summarize_subject is Analysis.summarize_subject
        if is_default and self.required_inputs:
            return data.read_table(self.required_inputs[0])
        summaries, error = [], UnsupportedError("there are no subjects")
        for subject in data.trials["subject"].unique():
            try:
                summary = self.summarize_subject(data.select_subject(subject))
                summaries.append(summary.assign(subject=subject))
            except UnsupportedError as subject_error:
                error = subject_error
        if not summaries:
            raise error
        return data.add_design_columns(pd.concat(summaries, ignore_index=True))

    def test_hypotheses(self, summary: pd.DataFrame, data: StudyData) -> Results:
        """Yield each test, bound to a `Hypothesis` if a finding, and any `Remark`."""
        return ()

    def format_finding(self, finding: Finding) -> str:
        """Write a finding's sentence."""
        return format_sentence(finding)

    def format_headlines(
        self, findings: list[Finding], data: StudyData
    ) -> Iterable[str]:
        """Yield sentences that combine this analysis's findings, to open its topic."""
        return ()

    def plot_finding(
        self, summary: pd.DataFrame, finding: Finding, axes: "Axes"
    ) -> None:
        """Draw a finding; by default, the summary's last measure by session."""
        keys = ["subject", "session", "session_number", "group"]
        measures = summary.select_dtypes("number").columns.drop(keys, "ignore")
        viz.plot_by_session(summary, measures[-1], axes=axes, show=False)

    def list_blocks(self, summary: pd.DataFrame, data: StudyData) -> Blocks:
        """Yield the figures and tables of its section.

        The default is `plot_finding` for the first finding of each of its hypotheses.
        """
        is_default = type(self).plot_finding is Analysis.plot_finding
        note = MEAN_LINES_NOTE if is_default else ""
        first_findings: dict[str, Finding] = {}
        for finding in data.findings:
            if finding.analysis is self:
                first_findings.setdefault(finding.hypothesis.name, finding)
        for name, finding in first_findings.items():
            draw = partial(self._draw_finding, summary, finding)
            yield FigureBlock(name, draw, f"{self.title}.", note, [finding.hypothesis])

    def _draw_finding(
        self, summary: pd.DataFrame, finding: Finding, show: bool
    ) -> "Figure":
        import matplotlib.pyplot as plt

        from ..viz._style import finish_figure

        figure, axes = plt.subplots(figsize=(5, 3.5), layout="constrained")
        self.plot_finding(summary, finding, axes)
        return finish_figure(figure, show)


def run_part(title: str, results: Results) -> Results:
    """Yield ``results``, and then a `SkippedPart` if they end in `UnsupportedError`."""
    has_tests = False
    try:
        for result in results:
            has_tests |= isinstance(result, HypothesisTest | Claim)
            yield result
    except UnsupportedError as error:
        yield SkippedPart(f"{title} (in part)" if has_tests else title, str(error))
