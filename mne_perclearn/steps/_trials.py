"""A subject's trial table, with the reason why any trial has no epoch."""

from collections.abc import Iterator

import pandas as pd

from ._context import StepContext
from ._epochs import EPOCHS
from ._step import Output, OutputSpec, define_step
from ._survey import REFUSED_RUNS, read_refused_runs

TRIALS = OutputSpec("subject", "trials", "beh.tsv", "A row for each presented trial.")


@define_step(
    "trials",
    "Trial table",
    "subject",
    inputs=[REFUSED_RUNS, *EPOCHS.values()],
    outputs=[TRIALS],
    modules=[".steps._survey"],
)
def annotate_trials(context: StepContext) -> Iterator[Output]:
    """Exclude duplicate runs, and add a ``<lock>_dropped`` column for each lock."""
    table, problems = context.trials, read_refused_runs(context)
    keys = pd.MultiIndex.from_frame(table[["session", "run", "trial"]])
    is_duplicate = [problems.get(key[:2]) == "duplicate" for key in keys]
    table["excluded"] = table["excluded"].mask(is_duplicate, "duplicate")
    for lock, spec in EPOCHS.items():
        if not (records := context.load_metadata(spec)):
            continue
        reasons: dict[tuple, str | None] = dict(problems)
        for unit, record in records.items():
            reasons |= {(unit.session, run): None for run in record["Runs"]}
            for trial in record["DroppedTrials"]:
                reasons[unit.session, trial["run"], trial["trial"]] = trial["reason"]
        column = [reasons.get(k, reasons.get(k[:2], "no recording")) for k in keys]
        dropped = pd.Series(column, dtype=object)
        table[f"{lock}_dropped"] = dropped.mask(table["excluded"].notna(), "excluded")
    yield Output(TRIALS, table)
