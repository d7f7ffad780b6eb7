"""Detect truncated recordings, which MNE opens with only a warning."""

import re
import struct
from pathlib import Path

import numpy as np
from mne.io import BaseRaw
from mne.io.constants import FIFF


def is_truncated(path: Path, raw: BaseRaw) -> bool:
    """Return whether ``path``, a file of ``raw``, describes more data than exist."""
    match path.suffix.lower():
        case ".vmrk":  # Positions count from 1, and the end itself is valid.
            positions = re.findall(rb"(?m)^Mk\d+=.*?,.*?, *(\d+)", path.read_bytes())
            return max(map(int, positions), default=0) > raw.n_times + 1
        case ".edf" | ".bdf":
            return _read_edf_duration(path) > raw.duration + 0.5 / raw.info["sfreq"]
        case ".fif":
            return _count_open_blocks(path) > 0
    return False


def _read_edf_duration(path: Path) -> float:
    """Return the duration that an EDF or BDF header and its annotations require."""
    content = np.memmap(path, np.uint8, "r")
    header = bytes(content[: int(bytes(content[184:192]).strip(b"\0 "))])
    header = header.replace(b"\0", b" ")
    # The record count is -1 if the recording software did not close the file.
    duration = int(header[236:244]) * float(header[244:252])
    signal_count = int(header[252:256])
    labels = np.frombuffer(header, "S16", signal_count, 256)
    sample_counts = np.frombuffer(header, "S8", signal_count, 256 + 216 * signal_count)
    sizes = sample_counts.astype(int) * (3 if path.suffix.lower() == ".bdf" else 2)
    is_annotation = np.repeat(np.char.find(labels, b"DF Annotations") > 0, sizes)
    data = content[len(header) :]
    records = data[: len(data) - len(data) % sizes.sum()].reshape(-1, sizes.sum())
    # Onsets count from the header's start time, and the first is that of sample 0.
    annotations = records[:, is_annotation].tobytes()
    onsets = re.findall(rb"(?:^|\0)\+([0-9.]+)(?:\x15[0-9.]*)?\x14", annotations)
    return max([duration, *(float(onset) - float(onsets[0]) for onset in onsets)])


def _count_open_blocks(path: Path) -> int:
    """Count the blocks of a FIF file that have a start tag but no end tag."""
    depth = 0
    with path.open("rb") as file:
        while len(tag := file.read(16)) == 16:
            tag_id, _, size, next_offset = struct.unpack(">iiIi", tag)
            depth += (tag_id == FIFF.FIFF_BLOCK_START) - (tag_id == FIFF.FIFF_BLOCK_END)
            file.seek(max(next_offset, file.tell() + size))
    return depth
