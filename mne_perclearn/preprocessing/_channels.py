"""Select channels, detect bad channels, and check positions for interpolation."""

from collections.abc import Sequence

import mne
import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError
from ._cleaning import CHANNEL_TYPES, Cleaning
from ._continuous import select_usable_starts

_NOISY_RATIO = 4.0
_FLAT_RATIO = 1e-3
_DEFAULT_ORIGIN = (0.0, 0.0, 0.04)


def get_channel_names(
    info: mne.Info, types: Sequence[str] = CHANNEL_TYPES
) -> list[str]:
    """Return the channels of these types, bad ones included."""
    pairs = zip(info.ch_names, info.get_channel_types(), strict=True)
    return [name for name, ch_type in pairs if ch_type in types]


def group_by_type(info: mne.Info, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the indices into ``names`` of the channels of each type."""
    type_of = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
    types = np.array([type_of[name] for name in names])
    return {t: np.flatnonzero(types == t) for t in CHANNEL_TYPES if t in types}


def subset_info(info: mne.Info, names: Sequence[str]) -> mne.Info:
    """Return a copy of ``info`` with these channels, in this order."""
    return mne.pick_info(info, [info.ch_names.index(name) for name in names])


def find_bad_channels(
    raw: mne.io.BaseRaw, onsets: ArrayLike, cleaning: Cleaning
) -> dict[str, str]:
    """Find the channels of one run that are marked bad, flat or noisy.

    A channel's noise is the median over epochs of its SD within the epoch, which is
    robust to blinks. It is noisy above four times the median channel of its type,
    and flat below a thousandth of it.

    Parameters
    ----------
    raw : mne.io.Raw
        The run, before filtering and referencing. It is not changed.
    onsets : array-like, shape (n_trials,)
        Seconds from the first sample; NaN is skipped. If no onset gives an epoch,
        consecutive epochs covering the recording are used.
    cleaning : Cleaning
        Provides the epoch limits and the channel types.

    Returns
    -------
    dict
        ``"marked"``, ``"flat"`` or ``"noisy"`` for each bad channel.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(4, 1000)) * [[1], [1], [9], [0]]
    >>> info = mne.create_info(["Fz", "Cz", "Pz", "Oz"], 100.0, "eeg")
    >>> raw = mne.io.RawArray(data, info, verbose=False)
    >>> find_bad_channels(raw, [1.0, 4.0, 7.0], Cleaning(-0.1, 1.0))
    {'Pz': 'noisy', 'Oz': 'flat'}
    """
    samples = cleaning.samples(raw.info["sfreq"])
    events = np.asarray(onsets, dtype=float) * raw.info["sfreq"]
    starts = np.rint(events[np.isfinite(events)]).astype(int) + samples.start
    return _classify_channels(raw, starts, len(samples), 0.5, cleaning)


def find_bad_calibration_channels(
    raw: mne.io.BaseRaw, cleaning: Cleaning
) -> dict[str, str]:
    """Find bad channels in a recording dominated by eye movements.

    Whole epochs would make the channels near the eyes appear noisy, so the noise
    estimate is the lower quartile of the SD over 0.1 s segments.
    """
    length = max(round(0.1 * raw.info["sfreq"]), 5)
    return _classify_channels(raw, np.array([], dtype=int), length, 0.25, cleaning)


def _classify_channels(
    raw: mne.io.BaseRaw,
    starts: np.ndarray,
    length: int,
    quantile: float,
    cleaning: Cleaning,
) -> dict[str, str]:
    names = get_channel_names(raw.info, cleaning.channel_types)
    if not names:
        raise InputError(
            f"The recording has no {' or '.join(cleaning.channel_types)} channel. "
            "Check the channels' types."
        )
    bads = {name: "marked" for name in names if name in raw.info["bads"]}
    names = [name for name in names if name not in bads]
    starts = select_usable_starts(raw, starts, length)
    if not len(starts):
        starts = select_usable_starts(raw, np.arange(0, raw.n_times, length), length)
    if not (len(starts) and names):
        return bads
    # Subtracting the first sample makes a constant's SD exactly zero.
    indices = [raw.ch_names.index(name) for name in names]
    segments = (raw.get_data(indices, i, i + length) for i in starts.tolist())
    with np.errstate(invalid="ignore"):
        sd = np.quantile([(x - x[:, :1]).std(axis=1) for x in segments], quantile, 0)
    references = cleaning.reference_channels
    for picks in group_by_type(raw.info, names).values():
        nonzero = sd[picks][sd[picks] > 0]
        median_sd = np.median(nonzero) if len(nonzero) else 0.0
        for pick in picks:
            if sd[pick] > _NOISY_RATIO * median_sd:
                bads[names[pick]] = "noisy"
            # The amplifier's reference channel is flat, but valid as a reference.
            elif sd[pick] <= _FLAT_RATIO * median_sd and names[pick] not in references:
                bads[names[pick]] = "flat"
    return bads


def can_interpolate(info: mne.Info) -> bool:
    """Return whether every EEG and MEG channel has a position on the head.

    Parameters
    ----------
    info : mne.Info
        The recording's channels.

    Returns
    -------
    bool
        If not, `clean_session` leaves bad channels out.

    Examples
    --------
    >>> info = mne.create_info(["Fz", "Cz", "Pz", "Oz"], 100.0, "eeg")
    >>> can_interpolate(info), can_interpolate(info.set_montage("easycap-M1"))
    (False, True)
    """
    if get_channel_names(info, ("mag", "grad")) and info["dev_head_t"] is None:
        return False
    xyz = _get_positions(info, CHANNEL_TYPES)
    return bool(len(xyz) and np.isfinite(xyz).all() and xyz.any(axis=1).all())


def _get_positions(info: mne.Info, types: Sequence[str]) -> np.ndarray:
    """Return the positions of the channels of ``types``, shaped (channels, 3)."""
    positions = np.array([channel["loc"][:3] for channel in info["chs"]])
    return positions[np.isin(info.get_channel_types(), types)]


def fit_head_origin(info: mne.Info) -> np.ndarray:
    """Fit a sphere to the electrodes; MNE's fit requires digitised points."""
    xyz = _get_positions(info, ("eeg",))
    if len(xyz) >= 8:
        design = np.column_stack([2 * xyz, np.ones(len(xyz))])
        solution, _, rank, _ = np.linalg.lstsq(design, (xyz**2).sum(axis=1))
        if rank == 4:
            return solution[:3]
    return np.array(_DEFAULT_ORIGIN)
