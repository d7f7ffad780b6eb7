"""Channel types and electrode positions."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import mne
import numpy as np
from mne.io import BaseRaw

from ..._errors import InputError
from ..._jit import configure_mne_numba
from ..._labels import format_items
from ...study._patterns import match_patterns, matches_any

configure_mne_numba()

type Positions = dict[str, np.ndarray]

_TYPES_BY_NAME = {
    "eog": r"eog",
    "ecg": r"e[ck]g",
    "emg": r"emg",
    "stim": r"^(status|trig(ger)?|sti ?[0-9]+|stim|markers?)$",
}


def get_types(raw: BaseRaw) -> dict[str, str]:
    """Return each channel's type by its name."""
    return dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))


def guess_types(raw: BaseRaw) -> dict[str, str]:
    """Return a corrected type for each channel whose name contradicts its type."""
    types = {}
    for name, channel_type in get_types(raw).items():
        named = [k for k, word in _TYPES_BY_NAME.items() if re.search(word, name, re.I)]
        if named and channel_type in ("eeg", "misc"):
            types[name] = named[0]
        elif channel_type == "misc" and _normalize_site(name) in _read_template():
            types[name] = "eeg"
    return types


def set_types(
    raw: BaseRaw, types: Mapping[str, str], listed: Mapping[Any, list[str]]
) -> None:
    """Set channel types; ``listed``, from the study file, overrides ``types``."""
    for channel_type, entries in listed.items():
        if entries and not any(matches_any(entry, raw.ch_names) for entry in entries):
            raise InputError(
                f"`{channel_type}` under [channels] lists {format_items(entries)}, but "
                f"the channels are {format_items(raw.ch_names, 70)}."
            )
    requested = {**types, **match_patterns(raw.ch_names, listed)}
    changes = dict(requested.items() - get_types(raw).items())
    raw.set_channel_types(changes, on_unit_change="ignore", verbose="error")


def get_file_positions(raw: BaseRaw) -> Positions:
    """Return the EEG positions that are stored in the recording."""
    picks = mne.pick_types(raw.info, eeg=True, exclude=())
    positions = {raw.ch_names[i]: raw.info["chs"][i]["loc"][:3] for i in picks}
    return {name: xyz for name, xyz in positions.items() if np.nan_to_num(xyz).any()}


def are_measured(positions: Positions) -> bool:
    """Return whether ``positions`` match neither a sphere nor an MNE template."""
    if len(positions) < 5:
        return False
    points = np.array(list(positions.values()))
    design = np.c_[2 * points, np.ones(len(points))]
    centre = np.linalg.lstsq(design, (points**2).sum(1), rcond=None)[0][:3]
    radii = np.linalg.norm(points - centre, axis=1)
    if radii.std() < 0.005 * radii.mean():
        return False
    sites = {channel: _normalize_site(channel) for channel in positions}
    for template in map(_read_template, _list_templates()):
        shared = [channel for channel in positions if sites[channel] in template]
        if len(shared) >= max(5, len(positions) / 2):
            actual = np.array([[*positions[channel], 1] for channel in shared])
            expected = np.array([template[sites[channel]] for channel in shared])
            error = actual @ np.linalg.lstsq(actual, expected, rcond=None)[0] - expected
            if np.abs(error).max() < 2e-4:
                return False
    return True


def get_template_positions(channels: Collection[str]) -> Positions:
    """Return head coordinates by channel name, if a template has most of the names."""
    sites = {channel: _normalize_site(channel) for channel in channels}
    template = _read_template()
    if 2 * sum(site in template for site in sites.values()) <= len(sites):
        # Numbered names denote different sites on different caps, so all must match.
        caps = (_read_template(name) for name in _list_templates())
        template = next((cap for cap in caps if set(cap) == set(sites.values())), {})
    return {name: template[site] for name, site in sites.items() if site in template}


def _normalize_site(name: str) -> str:
    """Reduce ``EEG Fz-Ref`` and ``Fz..`` to ``fz``."""
    name = re.sub(
        r"^eeg[ _-]*(?=[a-z])|-(ref|le|avg|[am][12])$", "", name.strip().casefold()
    )
    return name.strip(". ")


@cache
def _list_templates() -> list[str]:
    names = mne.channels.get_builtin_montages()
    return [name for name in names if not name.startswith("artinis")]  # fNIRS


@cache
def _read_template(name: str = "colin27_1005") -> Positions:
    montage = mne.channels.make_standard_montage(name)
    to_head = mne.channels.compute_native_head_t(
        montage, on_missing="ignore", verbose="error"
    )
    montage.apply_trans(to_head, verbose="error")
    positions = montage.get_positions()["ch_pos"]
    return {_normalize_site(channel): xyz for channel, xyz in positions.items()}
