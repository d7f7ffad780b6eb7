"""Write a recording and its channel tables with mne-bids."""

import warnings
from pathlib import Path

import mne
import mne_bids
from mne.io import BaseRaw

from ..._files import prefix_errors
from ...study._file import Study
from ..signals._channels import are_measured, get_file_positions, guess_types, set_types
from ..signals._headers import filter_header
from ..signals._raw_readers import can_be_copied, open_raw
from ._pairing import SourceRun


def open_source(path: Path, study: Study) -> BaseRaw:
    """Open a source recording, and set its channel types."""
    raw = open_raw(path)
    with prefix_errors(path):
        set_types(raw, guess_types(raw), study.channels)
    return raw


def find_datatype(raw: BaseRaw) -> str:
    """Return the BIDS datatype of a recording."""
    return "meg" if {"mag", "grad"} & set(raw.get_channel_types()) else "eeg"


def write_signal(raw: BaseRaw, run: SourceRun, study: Study, root: Path) -> list[Path]:
    """Write a run into an empty staging dataset, and list the run's files."""
    assert run.signal
    datatype = find_datatype(raw)
    # Only a rewritten file is certain to be anonymous; a copy is faster and exact.
    is_copied = not study.convert.anonymize and can_be_copied(run.signal)
    output_format = "FIF" if datatype == "meg" else "BrainVision"
    with warnings.catch_warnings(action="ignore"), mne.use_log_level("ERROR"):
        raw.set_annotations(None)
        if study.convert.line_freq:
            raw.info["line_freq"] = study.convert.line_freq
        if datatype == "eeg" and not are_measured(get_file_positions(raw)):
            raw.set_montage(None)
        if study.convert.anonymize:
            filter_header(raw)
        if not is_copied and (datatype == "eeg" or "." in run.signal.stem):
            raw.load_data()
        mne_bids.write_raw_bids(
            raw,
            mne_bids.BIDSPath(root=root, datatype=datatype, **run.entities),
            format="auto" if is_copied else output_format,
            allow_preload=raw.preload,
            overwrite=True,
        )
    return sorted((root / run.session_directory / datatype).iterdir())
