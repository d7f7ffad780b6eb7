"""Compare a subject's runs with each other, before any of them is analyzed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from .. import preprocessing
from .._errors import InputError
from ..preprocessing._integrity import (
    RunSample,
    find_duplicates,
    find_wrong_units,
    sample_epochs,
    sample_raw,
)
from ._context import StepContext
from ._recordings import (
    SIGNAL_DECLARATIONS,
    make_cleaning,
    read_cleaned_epochs,
    read_runs,
    select_recorded_trials,
)
from ._step import Output, OutputSpec, define_step, format_run

type RunKey = tuple[str, ...]
"""The session and run labels."""

CHECKSUMS = OutputSpec(
    "subject", "checksums", "stats.tsv", "A hash of each run's signal."
)
REFUSED_RUNS = OutputSpec(
    "subject", "refused", "stats.tsv", "Runs whose signal is not analysed."
)
UNUSABLE_CHANNELS = OutputSpec(
    "subject", "channels", "stats.tsv", "Bad channels that cannot be interpolated."
)


@define_step(
    "survey",
    "Recording checks",
    "subject",
    outputs=[CHECKSUMS, REFUSED_RUNS, UNUSABLE_CHANNELS],
    **SIGNAL_DECLARATIONS,
)
def survey_runs(context: StepContext) -> Iterator[Output]:
    """Compare the runs and, where positions are lacking, list the bad channels.

    An unreadable file is skipped here, since its session's step reports it.
    """
    if not context.list_units("session"):
        return
    trials, samples, without_positions = select_recorded_trials(context), {}, set()
    if context.study.preprocessing.cleaned_epochs is None:
        for raw, rows in read_runs(context, trials, [], preload=False):
            key = tuple(rows[["session", "run"]].iloc[0])
            samples[key] = sample_raw(raw, rows["onset"].dropna())
            if not preprocessing.can_interpolate(raw.info):
                without_positions.add(key)
    else:
        for unit in context.list_units("session"):
            with suppress(InputError):
                epochs, indices = read_cleaned_epochs(context, unit)
                samples |= sample_runs(epochs, indices["stimulus"], trials)
    problems, messages = compare_runs(context.unit.subject, samples)
    context.failures += messages
    checksums = {key: s.compute_checksum() for key, s in samples.items() if s}
    if checksums:
        yield Output(CHECKSUMS, _tabulate_runs(checksums, "checksum"))
    if problems:
        yield Output(REFUSED_RUNS, _tabulate_runs(problems, "problem"))
    bads: dict[str, str] = {}
    if without_positions - problems.keys():
        cleaning = make_cleaning(context.study)
        for raw, rows in read_runs(context, drop_runs(trials, problems), []):
            onsets = rows["onset"].dropna()
            bads |= preprocessing.find_bad_channels(raw, onsets, cleaning)
    if bads:
        table = pd.DataFrame(bads.items(), columns=["channel", "reason"])
        yield Output(UNUSABLE_CHANNELS, table)


def _tabulate_runs(values: Mapping[RunKey, Any], column: str) -> pd.DataFrame:
    records = [(*key, value) for key, value in values.items()]
    return pd.DataFrame(records, columns=["session", "run", column])


def sample_runs(
    epochs: Any, indices: pd.Series, trials: pd.DataFrame
) -> dict[RunKey, RunSample | None]:
    """Sample the epochs of each run, given each trial's index into them or −1."""
    runs = indices[indices >= 0].groupby([trials["session"], trials["run"]])
    return {key: sample_epochs(epochs[rows.to_numpy()]) for key, rows in runs}


def compare_runs(
    subject: str | None, samples: Mapping[RunKey, RunSample | None]
) -> tuple[dict[RunKey, str], list[str]]:
    """Return the problem of each run that must be refused, and the error messages."""
    keys = {format_run(subject, *key): key for key in samples}
    by_name = {name: sample for name, key in keys.items() if (sample := samples[key])}
    wrong_units = find_wrong_units(by_name)
    problems = {keys[name]: "wrong unit" for name in wrong_units}
    messages = [f"{name}: {message}" for name, message in wrong_units.items()]
    for pair in find_duplicates(by_name):
        problems |= {keys[name]: "duplicate" for name in pair}
        messages.append(_format_duplicates(pair))
    return problems, messages


def find_shared_recordings(checksums: Mapping[tuple, str | None]) -> dict[str, str]:
    """Return a message for each subject who has a run with another subject's checksum.

    ``checksums`` is keyed by subject, session and run.
    """
    runs_by_checksum = defaultdict(list)
    for key, checksum in checksums.items():
        runs_by_checksum[checksum].append(key)
    return {
        key[0]: _format_duplicates([format_run(*key) for key in keys])
        for checksum, keys in runs_by_checksum.items()
        if checksum and len({key[0] for key in keys}) > 1
        for key in keys
    }


def _format_duplicates(runs: Collection[str]) -> str:
    return (
        f"{' and '.join(runs)} hold the same samples, so they are one recording. "
        "Remove the copy."
    )


def read_refused_runs(context: StepContext) -> dict[RunKey, str]:
    """Return ``"wrong unit"`` or ``"duplicate"`` for each run that was refused."""
    if not context.find_units(REFUSED_RUNS):
        return {}
    rows = context.read_table(REFUSED_RUNS).itertuples()
    return {(row.session, row.run): row.problem for row in rows}


def drop_runs(trials: pd.DataFrame, keys: Collection[RunKey]) -> pd.DataFrame:
    """Remove the trials of some runs."""
    index = pd.MultiIndex.from_frame(trials[["session", "run"]])
    return trials[~index.isin(list(keys))]
