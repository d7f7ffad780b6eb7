"""Find the study file that applies to a BIDS dataset, and export its public API."""

from os.path import lexists
from pathlib import Path

from .._errors import InputError
from ..study._expressions import evaluate
from ..study._file import (
    STUDY_FILE,
    Config,
    Study,
    drop_conversion_keys,
    read_study,
    to_study,
    write_study,
)
from ..study._trial_table import match_labels
from .bids._dataset import find_only_task, is_converted, list_sessions

__all__ = ["Study", "evaluate", "find_study", "read_study", "write_study"]


def find_study(bids_root: str | Path, config: Config | None = None) -> Study:
    """Find the settings that apply to a BIDS dataset.

    Parameters
    ----------
    bids_root : path-like
        The dataset.
    config : path-like | dict | Study | None
        The study file. By default, the dataset's ``code/perclearn.toml`` if it has one.

    Returns
    -------
    Study
        The settings, with ``task`` filled in from the dataset if it is unset, and the
        dataset's spelling of session labels.
    """
    root = Path(bids_root)
    if not any(root.glob("sub-*")):
        raise InputError(
            f"{root} is not a BIDS dataset: it has no sub-* directory. Check the path, "
            "or create a dataset with `mne-perclearn convert`."
        )
    stored = root / "code" / STUDY_FILE
    if config is None:
        config = stored if lexists(stored) else {}
    study = to_study(config)
    if (study.convert.recordings or study.convert.logs) and is_converted(root):
        study = drop_conversion_keys(study)
    listed = study.trials.model_dump(include={"sessions", "test_sessions"})
    matched = {k: match_labels(x, list_sessions(root)) for k, x in listed.items() if x}
    trials = study.trials.model_copy(update=matched)
    task = study.task or find_only_task(root)
    return study.model_copy(update={"task": task, "trials": trials})
