"""Analyze a study that is given in memory."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import joblib
import pandas as pd

from .._errors import InputError
from .._files import KEY
from .._labels import find_name
from ..analyses._analysis import Analysis
from ..analyses._registry import load_analyses
from ..steps import EPOCHS, StepContext
from ..steps._context import StudyInputs
from ..steps._epochs import import_epochs
from ..steps._step import Step, Unit
from ..steps._survey import RunKey, compare_runs, find_shared_recordings, sample_runs
from ..steps._trials import TRIALS
from ..study._design import make_design, select_included
from ..study._file import Config, Study, to_study
from ..study._trial_table import match_labels, normalize_trials
from ._bids_inputs import find_duplicate_logs
from ._epoch_stream import SessionEpochs, iterate_sessions
from ._graph import configure_execution, list_steps
from ._memory_store import MemoryStore
from ._results import StudyResults

_LARGE_FORMATS = ("epochs", "window_means", "discrimination")


def analyze_study(
    trials: pd.DataFrame,
    epochs: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
    *,
    config: Config | None = None,
    analyses: Iterable[Analysis | type[Analysis]] | None = None,
    n_jobs: int | None = None,
) -> StudyResults:
    """Run every analysis that the trials and epochs support, without writing files.

    The steps and tests are those of :func:`run_pipeline`.

    Parameters
    ----------
    trials : DataFrame
        A row per trial in presented order, with the columns of :func:`read_trials`.
        It needs ``subject``, and gets ``session``, ``run`` and ``trial`` if it lacks
        them. It may have participants' columns, such as the one that ``between`` names.
    epochs : iterable of mne.Epochs | dict | None
        Cleaned stimulus-locked epochs, one per session and grouped by subject, whose
        metadata have the four keys. Or a dict of such iterables under ``"stimulus"``,
        ``"response"`` and ``"feedback"``. A generator is consumed session by session.
    config : path-like | dict | Study | None
        The study file. Its ``task`` is part of the random seeds.
    analyses : list of Analysis | None
        Analyses to run besides the built-in and the installed ones.
    n_jobs : int | None
        The number of threads that share the windows. It never changes the numbers.

    Returns
    -------
    StudyResults
        The findings, the tests and all tables. A step that fails for one session
        gives a warning, and the findings name that session as missing.

    Examples
    --------
    >>> from mne_perclearn import simulation
    >>> results = analyze_study(simulation.simulate_trials(n_subjects=8))
    >>> results.findings.set_index("hypothesis").loc["learning", "conclusion"]
    'supported'
    """
    inputs = _prepare_inputs(trials, to_study({} if config is None else config))
    all_analyses = load_analyses(analyses or ())
    steps = list_steps(inputs.study, all_analyses)
    runner = _Runner(steps, joblib.effective_n_jobs(n_jobs or 1))
    sessions = iterate_sessions(() if epochs is None else epochs, inputs.trials)
    for subject, items in groupby(sessions, key=lambda item: item[0].subject):
        runner.run_subject(inputs.select_subjects([subject]), items)
    for subject in inputs.trials["subject"].unique():
        if subject not in runner.recorded_sessions:
            runner.run_subject(inputs.select_subjects([subject]), ())
    inputs = replace(inputs, recorded_sessions=runner.recorded_sessions)
    runner.run_group(inputs)
    titles = {step.identifier: step.title for step in steps}
    for (identifier, unit), outcome in runner.store.outcomes.items():
        for message in outcome.failures:
            warnings.warn(f"{unit}, {titles[identifier]}: {message}", RuntimeWarning, 2)
    return StudyResults(runner.store, inputs, all_analyses)


def _prepare_inputs(table: pd.DataFrame, study: Study) -> StudyInputs:
    trials, sessions = normalize_trials(table, study)
    test_sessions = match_labels(study.trials.test_sessions or (), sessions) or None
    settings = study.trials.model_copy(update={"test_sessions": test_sessions})
    study = study.model_copy(update={"task": study.task or "main", "trials": settings})
    participants = trials[["subject"]].drop_duplicates()
    if between := study.analysis.between:
        column = find_name(between, trials.columns.drop(KEY))
        if column is None or trials.groupby("subject")[column].nunique().max() > 1:
            raise InputError(
                f"[analysis] between is {between!r}, so trials needs such a column, "
                "with one value for each subject."
            )
        participants = trials.groupby("subject")[column].first().reset_index()
        if column == "group":  # The group's tables get this column from the design.
            trials = trials.drop(columns=column)
    design, trials = make_design(trials, study, sessions, participants)
    return StudyInputs(study, design, trials, study.convert.name or str(study.task))


class _Runner:
    """Runs a subject's steps while its epochs arrive, and then frees large values."""

    def __init__(self, steps: Sequence[Step], n_jobs: int) -> None:
        self.store, self.n_jobs = MemoryStore(), n_jobs
        self.recorded_sessions: dict[str, dict[str, bool]] = {}
        self.checksums: dict[tuple, str | None] = {}
        outputs = [spec for step in steps for spec in step.outputs]
        self.large_specs = [spec for spec in outputs if spec.format in _LARGE_FORMATS]
        # The given epochs replace the steps that read signals; reports are on demand.
        steps = [step for step in steps if not step.reads_signals]
        steps = [step for step in steps if step.outputs[0].format != "report"]
        stages = [list(stage) for _, stage in groupby(steps, lambda step: step.level)]
        self.first_stage, self.session_stage, *self.later_stages = stages[:-1]
        self.group_stage = stages[-1]
        # Epochs are freed with their session, unless a later step needs their data.
        later_steps = {s for stage in self.later_stages for s in stage} - {TRIALS.step}
        later_inputs = {spec for step in later_steps for spec in step.inputs}
        self.session_specs = set(EPOCHS.values()) - later_inputs

    def run_subject(
        self, inputs: StudyInputs, sessions: Iterable[tuple[Unit, SessionEpochs]]
    ) -> None:
        subject = inputs.trials["subject"].iloc[0]
        recorded = self.recorded_sessions[subject] = {}
        samples: dict[RunKey, Any] = {}
        self._run_steps(inputs, self.first_stage, Unit(subject))
        for unit, epochs_by_lock in sessions:
            recorded[str(unit.session)] = True
            inputs = replace(inputs, recorded_sessions={subject: recorded})
            included = inputs.get_trials(unit).query("excluded.isna()")
            samples |= sample_runs(*epochs_by_lock["stimulus"], included)
            self._import_epochs(inputs, unit, epochs_by_lock)
            epochs_by_lock.clear()
            self._run_steps(inputs, self.session_stage, unit)
            self.store.release_values(self.session_specs, [unit])
        if messages := compare_runs(subject, samples)[1]:
            raise InputError("\n".join(messages))
        for key, sample in samples.items():
            self.checksums[subject, *key] = sample and sample.compute_checksum()
        for stage in self.later_stages:
            for unit in inputs.units_by_level[stage[0].level]:
                self._run_steps(inputs, stage, unit)
        self.store.release_values(self.large_specs, inputs.units_by_level["session"])

    def run_group(self, inputs: StudyInputs) -> None:
        duplicates = find_duplicate_logs(inputs.trials, set(self.checksums))
        messages = [subject.message for subject in duplicates.values()]
        messages += find_shared_recordings(self.checksums).values()
        if messages:
            raise InputError("\n".join(dict.fromkeys(messages)))
        self._run_steps(inputs, self.group_stage, Unit())

    def _run_steps(self, inputs: StudyInputs, steps: list[Step], unit: Unit) -> None:
        with configure_execution():
            for step in steps:
                context = StepContext(inputs, self.store, step, unit, self.n_jobs, True)
                self.store.run_step(context)

    def _import_epochs(
        self, inputs: StudyInputs, unit: Unit, epochs_by_lock: SessionEpochs
    ) -> None:
        def copy_epochs(context: StepContext) -> Any:
            trials = select_included(context.trials)
            return import_epochs(context, epochs_by_lock, trials)

        context = StepContext(
            inputs, self.store, EPOCHS["stimulus"].step, unit, 1, True
        )
        with configure_execution():
            self.store.run_step(context, copy_epochs)
