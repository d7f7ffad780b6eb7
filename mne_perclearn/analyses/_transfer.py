"""Does a filter serve at other times, in other sessions and in other conditions?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import decoding, stats, viz
from .._errors import UnsupportedError
from .._wording import capitalize_first, format_session
from ..decoding._az import MIN_PER_CLASS
from ..stats import HypothesisTest, Sample
from ..steps import CURVE, WINDOWS, Output, OutputSpec, StepContext, define_step
from ..steps._discrimination import GENERALIZATION, encode_categories
from ..steps._windows import (
    DECODING_MODULES,
    FILTER_SETTINGS,
    concatenate_sessions,
    is_in_span,
    make_discriminator,
)
from ._analysis import Analysis, Results
from ._blocks import Blocks, FigureBlock, limit_sessions
from ._data import StudyData
from ._findings import Finding, Hypothesis, format_missing, format_statistics
from ._gain import GainAnalysis

# A weaker set's filter loses Az even on the same pattern, so both directions must lose.
_HYPOTHESES = {
    "session": Hypothesis("topography", unit="Az", required_sign=-1),
    "condition": Hypothesis("topography_by_condition", unit="Az", required_sign=-1),
}
TRANSFER = OutputSpec(
    "subject",
    "transfer",
    "decoding.tsv",
    "Az from one session or condition to another.",
)


@define_step(
    "transfer",
    "Transfer",
    "subject",
    inputs=[WINDOWS["stimulus"], CURVE],
    outputs=[TRANSFER],
    settings=[*FILTER_SETTINGS, "study.analysis.cv"],
    modules=[*DECODING_MODULES, ".steps._discrimination"],
)
def compute_transfer(context: StepContext) -> Iterator[Output]:
    """Train on each session or condition, and test on every other."""
    means, trials = concatenate_sessions(context, "stimulus")
    y, tables = encode_categories(context, trials), []
    # A session's stored curve is the diagonal, if it has the same folds and channels.
    session_az = {
        unit.session: context.load_value(CURVE, unit).az
        for unit, metadata in context.load_metadata(CURVE).items()
        if context.study.analysis.cv == "trial"
        and metadata["ChannelCount"] == len(means.ch_names)
    }
    for factor in trials.columns.intersection(["session", "condition"]):
        counts = pd.crosstab(trials[factor], y).reindex(columns=[0, 1], fill_value=0)
        levels = counts.index[counts.min(axis=1) >= MIN_PER_CLASS]
        rows = np.flatnonzero(trials[factor].isin(levels) & y.notna())
        if len(levels) > 1:
            result = decoding.cross_val_transfer(
                make_discriminator(context),
                means[rows],
                y.to_numpy()[rows].astype(int),
                trials[factor].to_numpy(str)[rows],
                within_az=session_az if factor == "session" else None,
                n_jobs=context.n_jobs,
            )
            tables.append(result.to_data_frame().assign(factor=factor))
    if not tables:
        message = "it needs two sessions or conditions with both categories"
        raise UnsupportedError(message)
    yield Output(TRANSFER, pd.concat(tables).round(6))


class GeneralizationAnalysis(Analysis):
    """Show the temporal generalization of each session, averaged over subjects."""

    title, section = "Temporal generalisation", "Generalisation and transfer"
    required_inputs = (GENERALIZATION,)
    has_subject_section = True

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        units, means = data.context.require_units(GENERALIZATION), {}
        recorded = {unit.session for unit in units}
        for session in limit_sessions(s for s in data.design.sessions if s in recorded):
            members = [unit for unit in units if unit.session == session]
            # One table at a time, so that memory does not grow with the subjects.
            tables = (data.context.load_value(GENERALIZATION, unit) for unit in members)
            total: Any = sum(t.set_index(["train_time", "test_time"]) for t in tables)
            means[session] = total / len(members)
        return pd.concat(means, names=["session"]).reset_index()

    def list_blocks(self, means: pd.DataFrame, data: StudyData) -> Blocks:
        for session, table in means.groupby("session", sort=False):
            yield FigureBlock(
                format_session(session, "ses-{}_") + "generalization",
                partial(viz.plot_generalization, table),
                f"Temporal generalisation{format_session(session, ', session {}')}: "
                "held-out Az of each window's filter in every other window.",
            )


class TransferAnalysis(Analysis):
    """Test how much Az a set of trials loses when the filter comes from another set."""

    title, topic = "Transfer of the pattern", GainAnalysis.topic
    section = GeneralizationAnalysis.section
    required_inputs = (TRANSFER,)
    missing_reason = "too few trials"
    has_subject_section = True

    def test_hypotheses(self, curves: pd.DataFrame, data: StudyData) -> Results:
        is_retained = data.trials.filter(["stimulus_dropped"]).isna().all(axis=1)
        trials = data.trials[is_retained]
        for factor, table in curves.groupby("factor"):
            ends: list[str] = []
            if factor == "session":
                order = [s for s in data.design.sessions if s in set(table["train"])]
                ends = [order[0], order[-1]]
                table = table[table["train"].isin(ends) & table["test"].isin(ends)]
            for name, span in data.study.analysis.components.items():
                windows = table[is_in_span(table["time"], span)]
                az = windows.pivot_table("az", "subject", ["train", "test"])
                tests = _test_pairs(az, trials, factor, name, ends)
                yield from _bind_pairs(tests, factor, name)

    def format_finding(self, finding: Finding) -> str:
        start = "The" if finding.is_supported else "There is no evidence that the"
        tests = (finding.test, *finding.hypothesis.controls)
        changes = "; ".join(f"{test.term}: {format_statistics(test)}" for test in tests)
        return (
            f"{start} {finding.hypothesis.statement} (change in Az with the other's "
            f"filter, {changes}{format_missing([finding], '; {}')})."
        )

    def list_blocks(self, curves: pd.DataFrame, data: StudyData) -> Blocks:
        for factor, table in curves.groupby("factor", sort=False):
            shown = limit_sessions(table["train"].unique())
            table = table[table["train"].isin(shown) & table["test"].isin(shown)]
            labels = [f"{factor} " + table[role] for role in ("train", "test")]
            means = table.groupby([*labels, "time"], sort=False)["az"].mean()
            yield FigureBlock(
                f"transfer{factor}",
                partial(viz.plot_transfer, means.reset_index()),
                f"Transfer between {factor}s. Where another {factor}'s filter does as "
                f"well as the {factor}'s own, the pattern is the same, whatever its "
                "strength.",
                hypotheses=[_HYPOTHESES[factor]],
            )


def _test_pairs(
    az: pd.DataFrame, trials: pd.DataFrame, factor: str, component: str, ends: list[str]
) -> dict[tuple[str, str], HypothesisTest]:
    """Test each (train, test) column of ``az`` against the test set's own filter."""
    tests, analysis = {}, f"{factor}_transfer_{component}"
    for train, test in az.columns:
        if train != test:
            rows = trials[trials[factor].isin([train, test])]
            sample = Sample(rows, sessions=ends, by_condition=not ends, paired=True)
            change, term = az[train, test] - az[test, test], f"{train} to {test}"
            tests[train, test] = stats.compute_t_test(change, analysis, term, sample)
    return tests


def _bind_pairs(
    tests: dict[tuple[str, str], HypothesisTest], factor: str, component: str
) -> Results:
    """Make one finding of each pair, with the reverse direction as its control."""
    for (first, second), test in tests.items():
        if first > second:
            yield test
            continue
        yield _HYPOTHESES[factor].bind_test(
            test,
            statement=f"pattern of the {capitalize_first(component)} component "
            f"differed between {factor}s {first} and {second}",
            controls=[tests[second, first]],
            component=component,
            condition=f"{second}-{first}" if factor == "condition" else None,
        )
