"""Measure the scalp patterns of blinks and eye movements in a calibration."""

from collections.abc import Sequence

import mne
import numpy as np

from .._errors import InputError
from .._labels import format_items
from ._channels import group_by_type
from ._continuous import find_drop_reasons, list_annotations

_MARKERS = {
    "blink": ("blink",),
    "horizontal": ("left", "right"),
    "vertical": ("up", "down"),
}


def measure_patterns(
    raw: mne.io.BaseRaw, names: Sequence[str], method: str
) -> dict[str, np.ndarray]:
    """Return each kind's pattern over ``names``, of unit length per channel type."""
    masks = _mask_markers(raw)
    kinds = [kind for kind, pair in _MARKERS.items() if set(pair) <= set(masks)]
    if not kinds:
        descriptions = format_items(sorted(set(raw.annotations.description)), 12)
        raise InputError(
            "The eye calibration needs annotations named 'blink', or 'left' and "
            f"'right', or 'up' and 'down', outside bad spans. It has: {descriptions}."
        )
    data = raw.get_data(list(names))
    type_picks = list(group_by_type(raw.info, names).values())
    patterns = {}
    for kind in kinds:
        segments = [data[:, masks[marker]] for marker in _MARKERS[kind]]
        if not all(np.isfinite(segment).all() for segment in segments):
            raise InputError(
                "The eye calibration contains NaN or infinite values. Mark their "
                "channels as bad."
            )
        pattern = _compute_pattern(segments, type_picks, method)
        for picks in type_picks:
            if not pattern[picks].any():
                raise InputError(f"The eye calibration shows no {kind} signal.")
            pattern[picks] /= np.linalg.norm(pattern[picks])
        patterns[kind] = pattern
    return patterns


def _compute_pattern(
    segments: list[np.ndarray], type_picks: list[np.ndarray], method: str
) -> np.ndarray:
    if len(segments) == 1:
        component = _compute_first_component(segments[0], type_picks)
        return component * np.sign(component[np.abs(component).argmax()])
    difference = segments[0].mean(axis=1) - segments[1].mean(axis=1)
    if method == "difference":
        return difference
    component = _compute_first_component(np.hstack(segments), type_picks)
    return component if component @ difference >= 0 else -component


def _compute_first_component(
    samples: np.ndarray, type_picks: list[np.ndarray]
) -> np.ndarray:
    """Return the first principal component, weighting channel types equally."""
    centred = samples - samples.mean(axis=1, keepdims=True)
    scale = np.empty(len(samples))
    for picks in type_picks:
        scale[picks] = centred[picks].std()
    centred /= np.where(scale > 0, scale, 1)[:, None]
    return np.linalg.eigh(centred @ centred.T).eigenvectors[:, -1] * scale


def _mask_markers(raw: mne.io.BaseRaw) -> dict[str, np.ndarray]:
    """Return a mask of the samples under each marker, excluding bad spans."""
    annotations = list_annotations(raw)
    onsets = [start for name, start, _ in annotations if name[:3].lower() != "bad"]
    usable = find_drop_reasons(raw, np.arange(raw.n_times), 1) == ""
    markers = [marker for pair in _MARKERS.values() for marker in pair]
    masks = {marker: np.zeros(raw.n_times, dtype=bool) for marker in markers}
    for name, start, stop in annotations:
        if (marker := name.lower().split("/")[-1]) in masks:
            # BrainVision gives a marker without a duration the length of one sample.
            if stop - start <= 1:
                stop = min((i for i in onsets if i > start), default=raw.n_times)
            masks[marker][start:stop] = usable[start:stop]
    return {marker: mask for marker, mask in masks.items() if mask.any()}
