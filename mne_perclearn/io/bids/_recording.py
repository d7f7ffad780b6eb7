"""Load a BIDS recording, ready for preprocessing."""

from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from ..._errors import InputError
from ..._files import check_content, prefix_errors
from ..._labels import format_items, to_labels
from ...study._cells import to_numbers
from ...study._file import Study
from ...study._settings import EventSettings
from ..markers._roles import assign_roles
from ..signals._channels import (
    get_file_positions,
    get_template_positions,
    get_types,
    guess_types,
    set_types,
)
from ..signals._raw_readers import open_raw, read_annotated_markers
from ..tables._reader import read_bids_table
from ._dataset import Recording, read_sidecars, select_files
from ._events import read_markers

_TYPES = {
    **{name: name.lower() for name in ("EEG", "EOG", "ECG", "EMG", "MISC")},
    **{"VEOG": "eog", "HEOG": "eog", "TRIG": "stim"},
}
_NOSE_ALONG_X = ("CTF", "EEGLAB", "EEGLAB-HJ", "4DBti", "KitYokogawa")
_NOSE_ALONG_Y = ("CapTrak", "ElektaNeuromag", "NeuromagElektaMEGIN")
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}


def read_recording(
    recording: Recording, study: Study, *, preload: bool = True
) -> BaseRaw:
    """Load a recording with its channel types, bad channels and positions.

    Parameters
    ----------
    recording : Recording
        One with a signal, from `list_recordings`.
    study : Study
        The settings, from `find_study`.
    preload : bool
        Whether to read the samples, and check them.

    Returns
    -------
    mne.io.Raw
        Its annotations are the pauses, the bad spans and, in a
        calibration, the eye movements. A trial's sample is
        ``round(onset * sfreq) + first_samp``.
    """
    if recording.signal is None:
        raise InputError(f"sub-{recording.subject} has no signal for this run.")
    files = recording.signal_files
    for path in files:
        check_content(path)
    raw = open_raw(recording.signal, preload=preload)
    markers = assign_roles(read_annotated_markers(raw), EventSettings())
    for path in select_files(files, "events.tsv"):
        with prefix_errors(path):
            events = study.events.select_for_task(recording.is_calibration)
            listed = read_markers(read_bids_table(path), events).dropna()
        markers = pd.concat([markers[markers["role"].isin(["pause", "bad"])], listed])
    sidecar = read_sidecars(select_files(files, f"{recording.datatype}.json"))
    with prefix_errors(recording.signal):
        _apply_channel_table(raw, files, study)
        if preload:
            _check_signal(raw, sidecar.get("RecordingDuration"), markers)
    if isinstance(frequency := sidecar.get("PowerLineFrequency"), int | float):
        raw.info["line_freq"] = frequency
    _set_positions(raw, files)
    annotations = _make_annotations(markers, raw, recording)
    return raw.set_annotations(annotations, emit_warning=False)


def _apply_channel_table(raw: BaseRaw, files: tuple[Path, ...], study: Study) -> None:
    types = guess_types(raw)
    for path in select_files(files, "channels.tsv"):
        table = read_bids_table(path).reindex(columns=["name", "type", "status"])
        table = table.apply(to_labels).fillna("")
        if unknown := [name for name in table["name"] if name not in raw.ch_names]:
            pairs = zip(table["name"], raw.ch_names, strict=False)
            is_reordered = any(new != old and new not in unknown for new, old in pairs)
            if is_reordered or len(table) != len(raw.ch_names):
                raise InputError(
                    f"it lacks the channels {format_items(unknown)} of {path.name}."
                )
            # BIDS lists channels in the file's order, possibly under different names.
            renames = dict(zip(raw.ch_names, table["name"], strict=True))
            raw.rename_channels(renames, verbose="error")
            types = guess_types(raw)
        current_types = get_types(raw)
        for name, channel_type in zip(table["name"], table["type"], strict=True):
            if channel_type and current_types[name] in _TYPES.values():
                types[name] = _TYPES.get(channel_type.upper(), "misc")
        if table["status"].any():
            is_bad = table["status"].str.lower() == "bad"
            raw.info["bads"] = table["name"][is_bad].tolist()
    set_types(raw, types, study.channels)


def _check_signal(raw: BaseRaw, duration: Any, markers: pd.DataFrame) -> None:
    if not isinstance(duration, int | float):
        duration = markers["onset"].max()
    if raw.times[-1] < duration - 1:
        raise InputError(
            f"the data end at {raw.times[-1]:.1f} s, but the sidecars extend to "
            f"{duration:.1f} s, so the file is truncated. Copy it again."
        )
    picks = mne.pick_types(raw.info, meg=True, eeg=True, exclude=())
    sums = {raw.ch_names[i]: raw.get_data([i], verbose="error").sum() for i in picks}
    nonfinite = [name for name, total in sums.items() if not np.isfinite(total)]
    if unmarked := [name for name in nonfinite if name not in raw.info["bads"]]:
        raise InputError(
            f"the channels {format_items(unmarked)} contain NaN or infinite values. "
            "Mark them as bad in channels.tsv, or export the recording again."
        )
    if nonfinite:
        raw[nonfinite, :] = 0.0


def _set_positions(raw: BaseRaw, files: tuple[Path, ...]) -> None:
    """Set measured, template or stored positions, whichever has most channels."""
    eeg = [raw.ch_names[i] for i in mne.pick_types(raw.info, eeg=True, exclude=())]
    if not eeg or {"mag", "grad"} & set(raw.get_channel_types()):
        return
    measured = {n: p for n, p in _read_electrodes(files).items() if n in eeg}
    options = [measured, get_template_positions(eeg), get_file_positions(raw)]
    if best := max(options, key=len):
        montage = mne.channels.make_dig_montage(best, coord_frame="head")
        raw.set_montage(montage, on_missing="ignore", verbose="error")


def _read_electrodes(files: tuple[Path, ...]) -> dict[str, np.ndarray]:
    """Read positions whose axes are known, as head coordinates in metres."""
    system = read_sidecars(select_files(files, "coordsystem.json"))
    name = system.get("EEGCoordinateSystem")
    tables = select_files(files, "electrodes.tsv")
    if not tables or name not in _NOSE_ALONG_X + _NOSE_ALONG_Y:
        return {}
    table = read_bids_table(tables[0]).reindex(columns=["name", "x", "y", "z"]).dropna()
    with prefix_errors(tables[0]):
        x, y, z = (to_numbers(table[axis]) for axis in "xyz")
    points = np.c_[-y, x, z] if name in _NOSE_ALONG_X else np.c_[x, y, z]
    points = points * _METRES.get(system.get("EEGCoordinateUnits", ""), np.nan)
    radii = np.linalg.norm(points, axis=1)
    is_on_head = (radii > 0.03) & (radii < 0.25)
    names = to_labels(table["name"])[is_on_head]
    return dict(zip(names, points[is_on_head], strict=True))


def _make_annotations(
    markers: pd.DataFrame, raw: BaseRaw, recording: Recording
) -> mne.Annotations:
    sfreq, end = raw.info["sfreq"], raw.n_times / raw.info["sfreq"]
    markers = markers.assign(onset=(markers["onset"] * sfreq).round() / sfreq)
    starts = np.append(np.sort(markers["onset"][markers["role"] != "remark"]), np.inf)
    spans = set()
    for row in markers[markers["onset"] < end].itertuples():
        if row.role == "pause" and row.onset > 1 / sfreq:
            spans |= {(row.onset, 0.0, f"{word} boundary") for word in ("EDGE", "BAD")}
        elif row.role == "bad":
            spans.add((row.onset, round(row.duration, 6), "BAD_" + row.marker[4:]))
        elif row.role == "calibration" and recording.is_calibration:
            # A marker without a duration lasts until the next marker.
            stop = min(starts[np.searchsorted(starts, row.onset, "right")], end)
            length = row.duration if row.duration > 1.5 / sfreq else stop - row.onset
            spans.add((row.onset, length, row.label))
    return mne.Annotations(*zip(*sorted(spans), strict=True) if spans else ([], [], []))
