"""The sections of the subject and group reports, and the steps that build them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from operator import attrgetter

import pandas as pd

from .._errors import UnsupportedError
from ..analyses._analysis import Analysis
from ..analyses._blocks import Block, Caution, TextBlock
from ..analyses._data import StudyData
from ..analyses._evaluation import STUDY_SETTINGS, Evaluation, evaluate_analyses
from ..steps import Output, OutputSpec, StepContext, define_step
from ..steps._step import Level, Step
from ._quality_summary import (
    count_trials,
    describe_preprocessing,
    describe_study,
    list_not_run,
)
from ._render import render_report

_TEST_COLUMNS = [
    "analysis", "term", "estimate", "lower", "upper", "statistic_name", "statistic",
    "df", "df2", "p", "p_corrected", "n_subjects",
]  # fmt: skip
_TESTS_NOTE = (
    "The table of group tests also has a note on each row, and who is missing from it."
)
_PACKAGES = ["analyses", "preprocessing", "report", "stats", "steps", "study", "viz"]


def make_report_step(
    level: Level, steps: Sequence[Step], analyses: Sequence[Analysis]
) -> Step:
    """Return the step that reports on ``steps``, for each subject or for the group."""
    page = OutputSpec(level, "", "html", "", "report")
    figures = OutputSpec(level, "", "svg", "", "figures")
    # Per-trial columns are joined in the order in which the analyses require them.
    inputs = [spec for analysis in analyses for spec in analysis.required_inputs]
    inputs += [spec for step in steps for spec in step.outputs]
    if level == "group":
        settings = [*STUDY_SETTINGS, "study.trials.exclude"]
    else:
        settings = ["design.sessions", "name", "study.trials.exclude"]
        inputs = [spec for spec in inputs if spec.level != "group"]
    settings += [path for step in steps for path in step.settings]
    modules = [f".{name}" for name in _PACKAGES]
    modules += [type(analysis).__module__ for analysis in analyses]

    @define_step(
        f"{level}report",
        f"{level.capitalize()} report",
        level,
        inputs=list(dict.fromkeys(inputs)),
        outputs=[page, figures],
        settings=settings,
        modules=modules,
    )
    def build_report(context: StepContext) -> Iterator[Output]:
        data = StudyData(context)
        has_many_subjects = data.trials["subject"].nunique() > 1
        sections = _list_sections(data, evaluate_analyses(data, analyses), steps)
        title = f"{data.study.task}: {context.unit}"
        report, svgs = render_report(title, sections, has_many_subjects)
        yield Output(page, report)
        yield Output(figures, svgs)

    return build_report


def list_topic_blocks(topics: Mapping[str, Sequence[str]]) -> list[Block]:
    """Return the findings' sentences under their headings."""
    return [TextBlock(heading=topic, bullets=texts) for topic, texts in topics.items()]


def collect_blocks(data: StudyData, evaluation: Evaluation) -> dict[str, list[Block]]:
    """Return the figures, tables and cautions of the analyses, by section."""
    sections: dict[str, list[Block]] = {}
    data.findings = list(evaluation.sentences)
    for analysis in sorted(evaluation.summaries, key=attrgetter("priority")):
        blocks = sections.setdefault(analysis.section or analysis.title, [])
        summary, prefix = evaluation.summaries[analysis].copy(), f"{analysis.title}: "
        with data.context.capture_failure(prefix), suppress(UnsupportedError):
            blocks.extend(analysis.list_blocks(summary, data))
    return sections


def _list_sections(
    data: StudyData, evaluation: Evaluation, steps: Sequence[Step]
) -> dict[str, list[Block]]:
    sections, context = collect_blocks(data, evaluation), data.context
    opening = [*describe_study(data), *list_topic_blocks(evaluation.topics)]
    cautions = []
    for blocks in sections.values():
        cautions += [block.text for block in blocks if isinstance(block, Caution)]
        blocks[:] = [block for block in blocks if not isinstance(block, Caution)]
    if cautions:
        opening.append(TextBlock(heading="Cautions", bullets=cautions))
    counts, preprocessing = count_trials(data), describe_preprocessing(context)
    if data.subject:
        return {
            "Summary": [*opening, *counts],
            "Preprocessing": list(preprocessing),
            **sections,
            "Not run": [list_not_run(context, {})],
        }
    subjects = map("sub-{}".format, data.trials["subject"].unique())
    links = TextBlock(links={name: f"{name}.html" for name in subjects})
    tests = pd.DataFrame(evaluation.test_records, columns=_TEST_COLUMNS)
    tests = tests.rename(columns={"statistic_name": "test", "n_subjects": "n"})
    tests["test"] = tests["test"].astype("str").str.replace("_", " ")
    return {
        "Findings": opening,
        **sections,
        "Subjects and trials": [links, *counts, *preprocessing],
        "All tests": [TextBlock(text=_TESTS_NOTE, table=tests)] if len(tests) else [],
        "Not run": [list_not_run(context, evaluation.not_run)],
        "Methods": [_describe_methods(context, evaluation, steps)],
    }


def _describe_methods(
    context: StepContext, evaluation: Evaluation, steps: Sequence[Step]
) -> TextBlock:
    """Write the methods paragraph about what ran, with the sources that it cites."""
    tools = " and ".join(f"{name} {version(name)}" for name in ("mne-perclearn", "mne"))
    mode = "as_published" if context.study.analysis.as_published else "default"
    # The signal's processing is described before the models of the choices.
    completed = [step for step in steps if any(map(context.find_units, step.outputs))]
    completed.sort(key=lambda step: (step.level == "group", not step.inputs))
    sentences = [
        f"The data were analysed with {tools}, in the {mode} mode.",
        *(text for step in completed for text in step.describe_methods(context)),
        *(analysis.methods for analysis in evaluation.summaries),
        *(finding.hypothesis.method for finding in evaluation.sentences),
        "Group tests are two-sided at 0.05, and are not corrected across analyses.",
    ]
    citations = sorted({step.citation for step in completed if step.citation})
    paragraph = " ".join(filter(None, dict.fromkeys(sentences)))
    return TextBlock(text=paragraph, bullets=citations)
