"""The trial table of a BIDS dataset."""

from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ..._files import KEY, prefix_errors
from ...study._categories import find_categories, normalize_label_case
from ...study._file import Config, Study
from ...study._trial_table import complete_trials
from .._study_file import find_study
from ..markers._roles import TRIAL_ROLES, check_listed_markers
from ._dataset import list_recordings
from ._event_codes import check_event_codes
from ._events import read_run
from ._sessions import find_session_order, session_numbers


def read_trials(
    bids_root: str | Path,
    config: Config | None = None,
    *,
    subjects: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read the trial table of a BIDS dataset. No signal file is needed.

    Parameters
    ----------
    bids_root : path-like
        The dataset, from `convert_to_bids` or from another tool.
    config : path-like | dict | Study | None
        The study file. By default, the dataset's ``code/perclearn.toml`` if it has one.
    subjects : list of str | None
        The subjects to read; by default, all.

    Returns
    -------
    pandas.DataFrame
        A row per trial, in presentation order, with misses and the trials that
        ``exclude`` lists. The key is ``subject``, ``session``, ``run`` and ``trial``.
        Then come those of ``onset``, ``category``, ``strength``, ``feature``,
        ``condition``, ``choice``, ``correct``, ``response_time``, ``reward`` and
        ``feedback_onset`` that the data have, and the files' other columns. Times are
        in seconds. A miss has no ``choice``, ``correct`` or ``response_time``, even if
        the log scores it as an error.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as root:
    ...     path = Path(root, "sub-01/beh/sub-01_task-dots_beh.tsv")
    ...     path.parent.mkdir(parents=True)
    ...     pd.DataFrame({"category": ["up", "down"], "choice": "up"}).to_csv(
    ...         path, sep=chr(9), index=False
    ...     )
    ...     read_trials(root)["correct"].tolist()
    [1.0, 0.0]
    """
    root = Path(bids_root)
    study = find_study(root, config)
    check_event_codes(root, study)
    trials = _read_runs(root, study, subjects)
    categories = find_categories(trials, study)
    is_inferred = study.trials.infer_choice or study.trials.no_response
    needs_pair = "evidence" in trials or is_inferred
    if subjects is not None and needs_pair and len(categories) < 2:
        categories = find_categories(_read_runs(root, study, None), study)
    with prefix_errors(root):
        return complete_trials(trials, study, categories)


def _read_runs(
    root: Path, study: Study, subjects: Collection[str] | None
) -> pd.DataFrame:
    recordings = list_recordings(root, study, subjects=subjects)
    task_runs = [run for run in recordings if not run.is_calibration]
    tables, markers, study_order = [], set(), []
    with suppress(InputError):
        study_order = list(session_numbers(root, study))
    for _, group in groupby(task_runs, lambda run: run.subject):
        runs = list(group)
        # A subject's dates can give an order even if the study has none.
        if order := study_order or find_session_order(runs, study):
            runs.sort(key=lambda run: order.index(run.session))
        for recording in runs:
            table, run_markers = read_run(recording, study)
            tables += [table] if len(table) else []
            markers |= run_markers
    if subjects is None and markers:
        with prefix_errors(root):
            check_listed_markers(study.events, markers, TRIAL_ROLES)
    if tables:
        return normalize_label_case(pd.concat(tables, ignore_index=True), study)
    if subjects is None:
        raise InputError(
            f"{root} has no trials. Check `stimulus` under [events] and `select` "
            "under [trials]; `mne-perclearn init` lists the markers."
        )
    return pd.DataFrame(columns=KEY)
