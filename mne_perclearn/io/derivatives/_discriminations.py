"""Write a cross-validated discrimination as a derivative, and read it back."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import decoding
from ..._errors import InputError
from ..._files import write_atomically
from ._paths import find_path, prepare_path
from ._tables import read_sidecar, write_table
from ._values import decode_value, encode_value

if TYPE_CHECKING:
    from mne_bids import BIDSPath


def write_discrimination(
    discrimination: decoding.Discrimination,
    bids_path: "BIDSPath",
    *,
    overwrite: bool = False,
    sidecar: Mapping[str, Any] | None = None,
) -> "BIDSPath":
    """Write an Az curve, with its amplitudes and shuffles, as a BIDS derivative.

    Parameters
    ----------
    discrimination : Discrimination
        From :func:`cross_val_discriminate`.
    bids_path : BIDSPath
        Its ``root`` is the derivative, which is created if absent. It needs a
        ``subject`` and a ``task``; ``description`` distinguishes contrasts.
    overwrite : bool
        Whether to replace an earlier result of the same name.
    sidecar : dict | None
        Further sidecar entries, such as ``Sources``.

    Returns
    -------
    bids_path : BIDSPath
        The table of the curve, to pass to :func:`read_discrimination`. The arrays lie
        beside it in a ``.npz`` file that holds numbers only.
    """
    if not isinstance(discrimination, decoding.Discrimination):
        raise InputError(
            "write_discrimination takes a Discrimination, not a "
            f"{type(discrimination).__name__}."
        )
    target = prepare_path(
        bids_path,
        bids_path.description or "stimulus",
        "Single-trial discrimination.",
        overwrite=overwrite,
        datatype="meg" if bids_path.datatype == "meg" else "eeg",
        suffix="decoding",
    )
    save_discrimination(target.fpath, discrimination, sidecar or {})
    return target


def save_discrimination(
    path: Path, discrimination: decoding.Discrimination, sidecar: Mapping[str, Any]
) -> None:
    """Write the table at ``path``, and its sidecar and arrays beside it."""
    values = {f.name: getattr(discrimination, f.name) for f in fields(discrimination)}
    arrays: dict[str, Any] = {
        name: values.pop(name)
        for name, value in list(values.items())
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    }
    with write_atomically(path.with_suffix(".npz")) as temporary_path:
        np.savez(temporary_path, **arrays)
    content = {"Sources": [], **sidecar, "Discrimination": encode_value(values)}
    write_table(path, discrimination.to_data_frame(), content)


def read_discrimination(bids_path: "BIDSPath | str | Path") -> decoding.Discrimination:
    """Read a discrimination from a derivative.

    Parameters
    ----------
    bids_path : BIDSPath | path-like
        What :func:`write_discrimination` returned, or a session's ``_decoding.tsv``.

    Returns
    -------
    discrimination : Discrimination
        The curve, the held-out amplitudes and the shuffles.
    """
    path = find_path(bids_path, ["stimulus"], "decoding")
    sidecar = read_sidecar(path)
    if "Discrimination" not in sidecar:
        raise InputError(f"{path} is not the Az curve of one session or contrast.")
    values = decode_value(sidecar["Discrimination"])
    with np.load(path.with_suffix(".npz")) as arrays:
        return decoding.Discrimination(**arrays, **values)
