"""Find runs that are in the wrong unit, or that repeat another run's samples."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import mne
import numpy as np
from numpy.typing import ArrayLike

from ._channels import group_by_type

MAX_SCALE_RATIO = 50.0
"""Below 100, so that natural variation does not hide a hundredfold error."""
_TYPICAL_SD = {"eeg": 1e-5, "mag": 3e-13, "grad": 5e-12}
_SEGMENT_DURATION = 0.25
_SEGMENT_POINTS = 25
_ANCHOR_COUNT = 16
_MIN_MATCH_COUNT = 3
_MAX_SQUARED_DISTANCE = 0.1
"""Between unit vectors, so the same as a correlation above 0.95."""


@dataclass(frozen=True)
class RunSample:
    """Short segments of a run's good channels."""

    info: mne.Info
    starts: np.ndarray
    """The first sample of each segment, shape (n_segments,)."""
    segments: np.ndarray
    """Shape (n_segments, n_channels, n_points)."""

    def compute_scales(self) -> dict[str, float]:
        """Return the median channel's SD for each channel type that is not flat."""
        sd = np.median((self.segments - self.segments[..., :1]).std(axis=2), axis=0)
        return {
            ch_type: float(np.median(values))
            for ch_type, picks in group_by_type(self.info, self.info.ch_names).items()
            if len(values := sd[picks][sd[picks] > 0])
        }

    def compute_checksum(self) -> str | None:
        """Hash the first segments, which do not depend on the events of a Raw."""
        data = self.segments[:_ANCHOR_COUNT].astype(np.float32)
        is_flat = not np.ptp(data, axis=2).any()
        return None if is_flat else hashlib.sha256(data.tobytes()).hexdigest()


def sample_raw(raw: mne.io.BaseRaw, onsets: ArrayLike) -> RunSample | None:
    """Read segments at even intervals and at ``onsets``, in seconds.

    The former match in a copy with other events, and the latter in a cropped copy.
    """
    picks = mne.pick_types(raw.info, meg=True, eeg=True, ref_meg=False)
    offsets = _list_offsets(raw.info["sfreq"])
    last_start = raw.n_times - offsets[-1] - 1
    if last_start < 0 or not len(picks):
        return None
    samples = np.rint(np.asarray(onsets, dtype=float) * raw.info["sfreq"])
    samples = samples[(samples >= 0) & (samples <= last_start)]
    anchors = np.linspace(0, last_start, _ANCHOR_COUNT)
    starts = np.array(list(dict.fromkeys(np.r_[anchors, samples].astype(int))))
    segments = [
        raw.get_data(picks, start, start + offsets[-1] + 1)[:, offsets]
        for start in starts.tolist()
    ]
    return RunSample(mne.pick_info(raw.info, picks), starts, _zero_nonfinite(segments))


def sample_epochs(epochs: mne.BaseEpochs) -> RunSample | None:
    """Take a segment from the start of each epoch."""
    picks = mne.pick_types(epochs.info, meg=True, eeg=True, ref_meg=False)
    offsets = _list_offsets(epochs.info["sfreq"])
    if not (len(picks) and len(epochs)):
        return None
    offsets = offsets[offsets < len(epochs.times)]
    segments = epochs.get_data(copy=False)[:, :, offsets][:, picks]
    info = mne.pick_info(epochs.info, picks)
    return RunSample(info, epochs.events[:, 0], _zero_nonfinite(segments))


def find_wrong_units(samples: Mapping[str, RunSample]) -> dict[str, str]:
    """Describe each of a subject's runs whose scale is far from the others'."""
    scales = {name: sample.compute_scales() for name, sample in samples.items()}
    problems = {}
    for ch_type, typical_sd in _TYPICAL_SD.items():
        names = [name for name in scales if ch_type in scales[name]]
        if not names:
            continue
        sd = np.array([scales[name][ch_type] for name in names])
        limit = np.log(MAX_SCALE_RATIO)
        is_near = np.abs(np.log(sd[:, None] / sd)) <= limit
        distance = np.abs(np.log(sd / typical_sd))
        # Prefer a physiological scale to the majority, which can have the wrong unit.
        reference = np.lexsort([distance, -is_near.sum(axis=1), distance > limit])[0]
        reference_sd = np.median(sd[is_near[reference]])
        for name, ratio in zip(names, sd / reference_sd, strict=True):
            if abs(np.log(ratio)) > limit:
                factor = float(f"{max(ratio, 1 / ratio):.2g}")
                problems[name] = (
                    f"its {ch_type} channels are about {factor:,.0f} times "
                    f"{'larger' if ratio > 1 else 'smaller'} than in "
                    f"{names[reference]}, so it is stored in the wrong unit. Correct "
                    "the unit, or name the run under [trials] exclude."
                )
    return problems


def find_duplicates(samples: Mapping[str, RunSample]) -> Iterator[tuple[str, str]]:
    """Yield each pair of runs that share samples, whatever their unit or format."""
    for first, second in combinations(samples, 2):
        if _count_matches(samples[first], samples[second]) >= _MIN_MATCH_COUNT:
            yield first, second


def _count_matches(first: RunSample, second: RunSample) -> int:
    """Count the segments that are in both runs at one common lag."""
    names = [name for name in first.info.ch_names if name in second.info.ch_names]
    if not names or first.segments.shape[2] != second.segments.shape[2]:
        return 0
    x, y = _normalize_segments(first, names), _normalize_segments(second, names)
    between, within = 2 - 2 * x @ y.T, 2 - 2 * x @ x.T
    np.fill_diagonal(within, np.inf)
    # Line noise or a test signal makes all segments similar, within one run as well.
    limits = _MAX_SQUARED_DISTANCE * np.minimum(within.min(axis=1) - 1e-9, 1)
    rows, columns = np.nonzero(between < limits[:, None])
    lags = Counter((first.starts[rows] - second.starts[columns]).tolist())
    return max(lags.values(), default=0)


def _normalize_segments(sample: RunSample, names: list[str]) -> np.ndarray:
    """Return a unit vector per segment, free of each channel's offset and scale."""
    picks = [sample.info.ch_names.index(name) for name in names]
    differences = np.diff(sample.segments[:, picks], axis=2)
    scales = np.median(np.abs(differences).mean(axis=2), axis=0)[:, None]
    vectors = (differences / np.where(scales > 0, scales, np.inf)).reshape(
        len(differences), -1
    )
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, np.inf)


def _list_offsets(sfreq: float) -> np.ndarray:
    stride = max(1, round(_SEGMENT_DURATION * sfreq / _SEGMENT_POINTS))
    return np.arange(_SEGMENT_POINTS) * stride


def _zero_nonfinite(segments: ArrayLike) -> np.ndarray:
    return np.nan_to_num(np.asarray(segments), posinf=0.0, neginf=0.0)
