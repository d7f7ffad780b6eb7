"""Summarize the included and excluded data, and the steps that did not run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import pandas as pd

from .. import viz
from .._files import KEY
from .._frames import has_values
from .._wording import capitalize_first, format_count, format_session, join_words
from ..analyses._blocks import Block, FigureBlock, TextBlock, limit_sessions
from ..analyses._data import StudyData
from ..steps import EPOCHS, StepContext
from ..steps._epochs import EVOKEDS, EYES
from ..steps._step import Step, Unit

_DROP_HEADINGS = {
    "response_time_dropped": (
        "Why response times are treated as missing, while the choices still count"
    ),
    "stimulus_dropped": "Why trials have no stimulus epoch",
}


def describe_study(data: StudyData) -> Iterator[Block]:
    """Describe the size of the data, the analysis mode and the failures."""
    context, trials = data.context, data.trials
    methods = "the group report's Methods" if data.subject else "Methods"
    mode = f"The default mode ran, which departs from Diaz et al. as {methods} says."
    if data.study.analysis.as_published:
        mode = (
            "The as_published mode ran: the steps of Diaz et al. are restored, for "
            "replication. They can inflate Az and cannot tell gain from noise."
        )
    levels = ["session"] if data.subject else ["subject", "session"]
    sizes = [format_count(trials[level].nunique(), level) for level in levels]
    sizes.append(format_count(len(trials), "trial"))
    yield TextBlock(text=f"{context.inputs.name}: {join_words(sizes)}. {mode}")
    missing = {} if data.subject else context.inputs.missing_subjects
    failures = [f"sub-{name} is missing: {m.message}" for name, m in missing.items()]
    failures += [
        f"{unit}: {step.title} failed. {message}"
        for step, unit, outcome in context.list_outcomes()
        for message in outcome.failures
    ]
    if failures:
        yield TextBlock(heading="Missing from these results", bullets=failures)


def count_trials(data: StudyData) -> Iterator[Block]:
    """Count the trials, and those left out for each reason."""
    trials, level = data.all_trials, "session" if data.subject else "subject"
    if rule := data.study.trials.exclude:
        counts = _count_exclusions(trials)
        text = f"The study file excludes {rule}. That leaves out {counts}."
        yield TextBlock(text=text)
    is_included = trials["excluded"].isna()
    included = trials[is_included]
    masks = {"presented": trials["trial"].notna(), "excluded": ~is_included}
    if has_values(trials, "choice") or has_values(trials, "correct"):
        masks["no response"] = included.filter(["choice", "correct"]).isna().all(axis=1)
    if has_values(included, "response_time_dropped"):
        masks["invalid response time"] = included["response_time_dropped"].notna()
    for lock in EPOCHS:
        if f"{lock}_dropped" in trials:
            masks[f"no {lock} epoch"] = included[f"{lock}_dropped"].notna()
    table = pd.DataFrame(masks).eq(True).groupby(trials[level]).sum()
    if len(table) > 1:
        table = pd.concat([table, table.sum().to_frame("all").T])
    yield TextBlock(table=table.rename_axis(level).reset_index())
    for column, heading in _DROP_HEADINGS.items():
        if has_values(included, column):
            reasons = included[column].value_counts().items()
            counts = "; ".join(f"{reason}, {count:,}" for reason, count in reasons)
            yield TextBlock(text=f"{heading}: {counts}.")


def _count_exclusions(trials: pd.DataFrame) -> str:
    parts = []
    for depth, name in enumerate(KEY[:3], 1):
        if len(rows := trials[trials["excluded"] == name]):
            units = format_count(len(rows.drop_duplicates(KEY[:depth])), name)
            parts.append(f"{units} ({format_count(len(rows), 'trial')})")
    single_count = trials["excluded"].eq("trial").sum()
    return join_words([*parts, format_count(single_count, "single trial")])


def describe_preprocessing(context: StepContext) -> Iterator[Block]:
    """List the bad channels and, for a subject, show the eye patterns and the ERPs."""
    records = context.load_metadata(EPOCHS["stimulus"])
    bads = [u.key_columns | bad for u, r in records.items() for bad in r["BadChannels"]]
    if bads:
        yield TextBlock(heading="Bad channels", table=pd.DataFrame(bads))
    elif records:
        yield TextBlock(text="No channel was bad.")
    if not context.unit.subject:
        return
    for unit in context.find_units(EYES)[:1]:
        draw = context.load_value(EYES, unit).plot
        caption = "Eye patterns that were projected out"
        yield _make_session_figure(unit, "eyes", draw, caption)
    for unit in limit_sessions(context.find_units(EVOKEDS)):
        evokeds = context.load_value(EVOKEDS, unit)
        by_category = {evoked.comment: evoked.data for evoked in evokeds}
        draw = partial(viz.plot_erps, by_category, evokeds[0].times, evokeds[0].info)
        yield _make_session_figure(unit, "erps", draw, "Evoked responses by category")


def _make_session_figure(unit: Unit, name: str, draw: Callable, caption: str) -> Block:
    prefix = format_session(unit.session, "ses-{}_")
    suffix = format_session(unit.session, ", session {}")
    return FigureBlock(prefix + name, draw, f"{caption}{suffix}.")


def list_not_run(
    context: StepContext, skipped_analyses: Mapping[str, str]
) -> TextBlock:
    """List each step and analysis that the data could not support, with the reason."""
    units_by_cause: dict[tuple[Step, str], list[Unit]] = defaultdict(list)
    for step, unit, outcome in context.list_outcomes():
        if outcome.reason:
            units_by_cause[step, outcome.reason].append(unit)
    entries = []
    for (step, reason), units in units_by_cause.items():
        is_partial = len(units) < len(context.list_units(step.level))
        scope = f" ({join_words(units, 6)})" if is_partial else ""
        entries.append((step.title + scope, reason))
    titles: dict[str, list[str]] = defaultdict(list)
    for title, reason in dict.fromkeys([*entries, *skipped_analyses.items()]):
        titles[capitalize_first(reason).rstrip(".") + "."].append(title)
    if not titles:
        return TextBlock(text="Every analysis ran.")
    rows = [("; ".join(names), reason) for reason, names in titles.items()]
    return TextBlock(table=pd.DataFrame(rows, columns=["Analyses", "Reason"]))
