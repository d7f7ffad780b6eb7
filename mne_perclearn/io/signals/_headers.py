"""The allowlist of header fields that may be copied from a recording."""

from copy import deepcopy
from typing import Any

import mne
from mne.io.constants import FIFF

# Each is a number, a coordinate, a matrix or a channel name.
_ALLOWED_FIELDS = (
    *("sfreq", "highpass", "lowpass", "line_freq", "custom_ref_applied"),
    *("chs", "ch_names", "nchan", "bads", "dig", "comps"),
    *("dev_head_t", "ctf_head_t", "dev_ctf_t", "hpi_results", "hpi_subsystem"),
    *("gantry_angle", "kit_system_id", "maxshield"),
)
_ALLOWED_HPI_FIELDS = ("sfreq", "nchan", "nave", "ncoil", "hpi_coils")
_ALLOWED_MAXFILTER_FIELDS = ("sss_info", "max_st", "sss_cal")
_AVERAGE_REFERENCE = "Average EEG reference"


def filter_info(info: mne.Info) -> mne.Info:
    """Return a copy of ``info`` with only the fields that describe the signal.

    ``mne.io.anonymize_info`` overwrites a list of known fields, so it keeps others
    that contain free text, such as ``acq_pars`` and the projectors' descriptions.
    """
    fields = dict(mne.create_info(1, info["sfreq"]))
    fields |= deepcopy(_select_fields(info, _ALLOWED_FIELDS))
    fields["projs"] = [
        _rename_projector(projector, number)
        for number, projector in enumerate(info["projs"], 1)
    ]
    fields["hpi_meas"] = [
        deepcopy(_select_fields(measurement, _ALLOWED_HPI_FIELDS))
        for measurement in info["hpi_meas"]
    ]
    # The rank of Maxwell-filtered data is computed from these records.
    fields["proc_history"] = [
        {
            "max_info": {
                name: deepcopy(values) if name in _ALLOWED_MAXFILTER_FIELDS else {}
                for name, values in record["max_info"].items()
            }
        }
        for record in info["proc_history"]
    ]
    return mne.Info(fields)


def filter_header(raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
    """Apply `filter_info` to a recording in place, and remove its date."""
    raw.set_meas_date(None)
    raw.info = filter_info(raw.info)
    return raw


def _select_fields(fields: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}


def _rename_projector(projector: mne.Projection, number: int) -> mne.Projection:
    # MNE recognizes an average reference by its kind or by its description.
    is_reference = (
        projector["kind"] == FIFF.FIFFV_PROJ_ITEM_EEG_AVREF
        or projector["desc"] == _AVERAGE_REFERENCE
    )
    renamed = deepcopy(projector)
    renamed["desc"] = _AVERAGE_REFERENCE if is_reference else f"Projector {number}"
    renamed["data"]["row_names"] = None
    return renamed
