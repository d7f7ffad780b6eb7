"""Reference, eye patterns and interpolation, as one matrix per run."""

from collections.abc import Collection
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF

from .._errors import InputError
from ._channels import fit_head_origin, group_by_type, subset_info
from ._cleaning import Cleaning
from ._eog import EOGCalibrationRegressor


def apply_reference(inst: Any, cleaning: Cleaning) -> None:
    """Set the EEG reference, and apply the recording's projectors jointly."""
    projs = list(inst.info["projs"])
    inst.info["projs"].clear()
    if cleaning.reference != "recorded" and "eeg" in inst:
        projs = [p for p in projs if p["kind"] != FIFF.FIFFV_PROJ_ITEM_EEG_AVREF]
        if cleaning.reference == "average":
            inst.set_eeg_reference("average", projection=True, ch_type="eeg")
        else:
            inst.set_eeg_reference(cleaning.reference_channels, ch_type="eeg")
    inst.add_proj(projs)
    # Without renormalisation, MNE warns about projectors whose channels were dropped.
    inst.info.normalize_proj()
    inst.apply_proj()


def make_cleaning_matrix(
    info: mne.Info,
    names: list[str],
    bads: Collection[str],
    eyes: EOGCalibrationRegressor | None,
    cleaning: Cleaning,
) -> np.ndarray:
    """Return the map from a run's channels to the clean channels ``names``.

    Every step is linear, so MNE applies them to an identity matrix, and the epochs
    need one matrix product instead of three passes.
    """
    used = list(dict.fromkeys(names + cleaning.reference_channels))
    identity = np.eye(info["nchan"])[[info.ch_names.index(name) for name in used]]
    matrix = mne.EvokedArray(identity, subset_info(info, used))
    matrix.info["bads"] = [name for name in used if name in bads]
    _check_good_counts(matrix.info, names, cleaning)
    apply_reference(matrix, cleaning)
    matrix.pick(names)
    if eyes is not None:
        eyes.apply(matrix, copy=False)
    if matrix.info["bads"]:
        matrix.interpolate_bads(origin=fit_head_origin(matrix.info))
    return matrix.data


def make_clean_info(info: mne.Info, names: list[str], cleaning: Cleaning) -> mne.Info:
    """Return the info of the clean channels, without the applied projectors."""
    # MNE records a reference or a filter only by applying it, so apply to zeros.
    evoked = mne.EvokedArray(np.zeros((len(names), 2)), subset_info(info, names))
    evoked.info["bads"] = []
    evoked.info["projs"].clear()
    if cleaning.reference != "recorded" and "eeg" in evoked:
        evoked.set_eeg_reference("average", ch_type="eeg")
    if any(band := cleaning.band(info["sfreq"])):
        evoked.filter(*band, picks="all", method="iir", verbose="error")
    return evoked.info


def _check_good_counts(info: mne.Info, names: list[str], cleaning: Cleaning) -> None:
    for ch_type, picks in group_by_type(info, names).items():
        n_good = sum(names[pick] not in info["bads"] for pick in picks)
        if n_good == 0:
            raise InputError(f"Every {ch_type} channel is bad in a recording.")
        if n_good == 1 and ch_type == "eeg" and cleaning.reference == "average":
            raise InputError(
                "The average reference would zero the only good EEG channel. "
                "Use reference = 'recorded'."
            )
