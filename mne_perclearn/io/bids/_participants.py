"""Read a dataset's participants table."""

from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ..._files import prefix_errors
from ..._labels import find_label, format_items, make_natural_key, to_labels
from ...study._columns import rename_reserved_columns
from ..tables._reader import read_bids_table
from ._dataset import list_subjects


def read_participants(bids_root: str | Path) -> pd.DataFrame:
    """Read a dataset's ``participants.tsv``.

    Parameters
    ----------
    bids_root : path-like
        The dataset.

    Returns
    -------
    pandas.DataFrame
        A row per subject, listed or not, with its directory's label in ``subject``.
    """
    root = Path(bids_root)
    subjects = list_subjects(root)
    table = pd.DataFrame(index=pd.Index([], dtype=object))
    if (path := root / "participants.tsv").exists(follow_symlinks=False):
        table = read_bids_table(path)
        with prefix_errors(path):
            if "participant_id" not in table:
                raise InputError("the required column `participant_id` is missing.")
            labels = to_labels(table.pop("participant_id")).map(
                lambda x: find_label(x, subjects) or x.removeprefix("sub-"),
                na_action="ignore",
            )
            table = drop_repeated_subjects(table.set_axis(labels))
    table = rename_reserved_columns(table, ["subject"])
    table = table.reindex(sorted({*table.index, *subjects}, key=make_natural_key))
    return table.rename_axis("subject").reset_index().infer_objects()


def drop_repeated_subjects(table: pd.DataFrame) -> pd.DataFrame:
    """Drop unlabelled and identical rows; raise if a subject's rows differ."""
    table = table[table.index.notna()]
    table = table[~table.reset_index(allow_duplicates=True).duplicated().to_numpy()]
    if table.index.has_duplicates:
        subjects = format_items(table.index[table.index.duplicated()].unique())
        raise InputError(f"subject {subjects} has rows that differ. Keep one.")
    return table
