"""Open vendors' signal files, and read their markers."""

import glob
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._files import MISSING, check_content, prefix_errors, read_text

if TYPE_CHECKING:
    from mne.io import BaseRaw

HEADER_EXTENSIONS = (".vhdr", ".edf", ".bdf", ".set", ".fif")
"""The extensions by which MNE opens the recordings that `convert` writes."""
MAX_MARKERS = 1_000_000
_MAX_TEXT_BYTES = 100_000_000


def list_companion_files(path: Path) -> list[Path]:
    """List the data and marker files that accompany a recording's header."""
    suffix = path.suffix.lower()
    if suffix == ".vhdr":
        return [path.with_suffix(extension) for extension in (".eeg", ".dat", ".vmrk")]
    if suffix == ".fif":
        return sorted(path.parent.glob(f"{glob.escape(path.stem)}-[0-9]*.fif"))
    return [path.with_suffix(".fdt")] if suffix == ".set" else []


def list_linked_files(path: Path) -> list[Path]:
    """List a recording's files; raise for a BrainVision header with a broken link."""
    if path.suffix.lower() != ".vhdr":
        companions = list_companion_files(path)
        for file in companions:
            check_content(file)
        return [path, *filter(Path.exists, companions)]
    with prefix_errors(path):
        files = [path]
        for key, name in _read_links(path):
            files.append(linked := path.parent / name.replace("$b", path.stem))
            check_content(linked)
            expected = path.with_suffix(linked.suffix if name else ".vmrk")
            if expected.exists() and not (
                linked.is_file() and linked.samefile(expected)
            ):
                raise InputError(
                    f"the header references {name!r}, not {expected.name}, so the "
                    "files were renamed without updating it. Set "
                    f"{key}={expected.name} in it."
                )
            if name and not linked.is_file():
                raise InputError(f"the header's {key}, {name}, is missing.")
        return list(filter(Path.is_file, files))


def can_be_copied(path: Path) -> bool:
    """Return whether mne-bids can copy a recording without breaking its links."""
    if (extension := "".join(path.suffixes)) != ".vhdr":
        return extension in (".edf", ".bdf", ".set")
    text_files = [f for f in list_linked_files(path) if f.suffix in (".vhdr", ".vmrk")]
    names = {name for file in text_files for _, name in _read_links(file)}
    expected_names = {f"{path.stem}.eeg", f"{path.stem}.vmrk"}
    # mne-bids replaces the stem anywhere in a line, which corrupts "DataFile=eeg.eeg".
    is_safe = path.stem not in "DataFile=.eeg MarkerFile=.vmrk"
    return is_safe and len(text_files) == 2 and names <= expected_names


def _read_links(path: Path) -> list[tuple[str, str]]:
    text = read_text(path, _MAX_TEXT_BYTES)
    return re.findall(r"^(DataFile|MarkerFile)=(.*?)\s*$", text, re.M)


def open_raw(path: Path, *, preload: bool = False) -> "BaseRaw":
    """Open a recording with MNE, and raise if it is unreadable or truncated."""
    import mne

    from ._truncation import is_truncated

    files = list_linked_files(path)
    with prefix_errors(path), warnings.catch_warnings(action="ignore"):
        try:
            raw = mne.io.read_raw(path, preload=preload, verbose="error")
            raw.get_data(start=raw.n_times - 1, verbose="error")
        except Exception as error:  # MNE's readers raise many types for a corrupt file.
            raise InputError(
                f"MNE cannot read it ({type(error).__name__}: {error}). Check that the "
                "file is complete and not truncated."
            ) from None
        files += [Path(name) for name in raw.filenames if name]  # FIF splits
        if any(is_truncated(file, raw) for file in set(files)):
            raise InputError(
                f"the data end early, at {raw.duration:.1f} s, so the file is "
                "truncated. Copy it again from its source."
            )
    return raw


def read_raw_markers(raw: "BaseRaw") -> pd.DataFrame:
    """List annotations and trigger-channel steps, timed from the first sample."""
    markers = read_annotated_markers(raw)
    steps = _read_trigger_steps(raw)
    if len(markers) + len(steps) > MAX_MARKERS:
        raise InputError(f"the marker count exceeds the limit of {MAX_MARKERS:,}.")
    if len(steps):
        # Some exports store each trigger twice, as an annotation and in the channel.
        sfreq = raw.info["sfreq"]
        codes = markers["marker"].astype(str).str.extract(r"0*([0-9]+)$")[0]
        annotated = set(zip((markers["onset"] * sfreq).round(), codes, strict=True))
        pairs = zip((steps["onset"] * sfreq).round(), steps["marker"], strict=True)
        markers = pd.concat([markers, steps[[p not in annotated for p in pairs]]])
    return markers.sort_values("onset", kind="stable", ignore_index=True)


def read_annotated_markers(raw: "BaseRaw") -> pd.DataFrame:
    """List a recording's annotations, timed from its first sample."""
    annotations = raw.annotations
    onsets = annotations.onset - raw.first_time
    # MNE rounds onsets to microseconds, so restore the exact time of their sample.
    on_sample = np.round(onsets * raw.info["sfreq"]) / raw.info["sfreq"]
    onsets = np.where(np.abs(onsets - on_sample) < 2e-5, on_sample, onsets)
    texts = [str(text).strip() or MISSING for text in annotations.description]
    columns = {"onset": onsets, "duration": annotations.duration, "marker": texts}
    return pd.DataFrame(columns).astype({"marker": object})


def _read_trigger_steps(raw: "BaseRaw") -> pd.DataFrame:
    types = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    names = [name for name, channel_type in types if channel_type == "stim"]
    # Neuromag systems sum their single lines into one channel.
    names = [name for name in ("STI101", "STI 014") if name in names][:1] or names
    rows = [
        (sample / raw.info["sfreq"], 0.0, f"{name}/{code}" if names[1:] else str(code))
        for name in names
        for sample, code in _find_steps(raw.get_data([name], verbose="error")[0], name)
    ]
    table = pd.DataFrame(rows, columns=["onset", "duration", "marker"])
    return table.astype({"marker": object})


def _find_steps(values: np.ndarray, channel: str) -> list[tuple[int, int]]:
    """Return the sample and the code of each step of a trigger channel."""
    values = np.nan_to_num(values)
    if 0 < np.abs(values).max() < 0.5:
        values = values * 1e6  # The channel was scaled as if it held microvolts.
    codes = np.round(values).astype(np.int64)
    if channel == "Status" or codes.min() < 0:
        codes &= 0xFFFF  # BioSemi's higher bits report the amplifier's state.
    starts = np.flatnonzero(np.diff(codes, prepend=codes[0] * (channel == "Status")))
    code, is_short = codes[starts], np.diff(starts, append=len(codes) + 1) == 1
    keep = code != 0
    # The lines of a port can rise or fall a sample apart, around a longer pulse.
    keep[:-1] &= ~(is_short[:-1] & ~is_short[1:] & (code[:-1] & code[1:] == code[:-1]))
    keep[1:] &= ~(is_short[1:] & ~is_short[:-1] & (code[:-1] & code[1:] == code[1:]))
    return list(zip(starts[keep].tolist(), code[keep].tolist(), strict=True))
