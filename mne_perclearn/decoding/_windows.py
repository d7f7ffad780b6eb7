"""Average each channel of epochs or arrays over each time window."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import mne
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._errors import InputError
from .._inputs import as_binary, as_epochs
from ._design import Array, DesignMatrix, make_design
from ._parallel import map_parallel

if TYPE_CHECKING:
    from ._discriminator import SlidingLogisticDiscriminator

MAX_WINDOWS = 10_000
_TIME_TOLERANCE = 2e-6  # seconds; FIF files round the sampling rate to single precision
_WINDOWS_PER_PRODUCT = 16
_DATA_CHANNEL_TYPES = ("meg", "eeg", "csd", "seeg", "ecog", "dbs", "fnirs")


@dataclass(frozen=True)
class Windows:
    """Window means, shaped (windows, trials, channels), and the penalty to fit with."""

    means: Array
    times: Array
    info: mne.Info | None
    C: float

    def make_designs(self, trials: Array | slice = slice(None)) -> list[DesignMatrix]:
        """Return each window's design matrix for ``trials``."""
        if not (isinstance(self.C, Real) and 1e-8 <= self.C <= 1e8):
            raise InputError(f"C must be between 1e-8 and 1e8, not {self.C!r}.")
        types = np.zeros(self.means.shape[2], int)
        if self.info is not None:
            _, types = np.unique(self.info.get_channel_types(), return_inverse=True)
        return map_parallel(
            lambda x: make_design(x, types, self.C), self.means[:, trials]
        )

    def encode_labels(self, y: ArrayLike) -> tuple[Array, Array]:
        """Return the two classes, and a mask of the trials of the positive one."""
        classes, positive = as_binary(y)
        if (n_labels := len(positive)) != (n_epochs := self.means.shape[1]):
            raise InputError(f"X has {n_epochs} epochs, but y has {n_labels} labels.")
        return classes, positive


def _compute_centres(times: Array, model: "SlidingLogisticDiscriminator") -> Array:
    """Return the multiples of ``step`` from ``tmin`` to ``tmax`` whose window fits."""
    window, step, tmin, tmax = model.window, model.step, model.tmin, model.tmax
    if not (0 <= window < np.inf and 0 < step < np.inf):
        raise InputError(
            f"window and step must be durations in seconds, not {window} and {step}."
        )
    first = max(times[0] + window / 2, -np.inf if tmin is None else tmin)
    last = min(times[-1] - window / 2, np.inf if tmax is None else tmax)
    if (last - first) / step > MAX_WINDOWS:
        raise InputError(
            f"step = {step} s exceeds the limit of {MAX_WINDOWS:,} windows. "
            "Times are in seconds."
        )
    start = np.ceil((first - _TIME_TOLERANCE) / step)
    stop = np.floor((last + _TIME_TOLERANCE) / step)
    if not start <= stop:
        raise InputError(
            f"No window of {window} s fits the epochs ({times[0]:g} to {times[-1]:g} "
            f"s) with tmin={tmin}, tmax={tmax} and step={step}. Times are in seconds."
        )
    return np.round(np.arange(start, stop + 1) * step, 12) + 0.0


def _average_windows(data: Array, times: Array, centres: Array, window: float) -> Array:
    first = np.searchsorted(times, centres - window / 2 - _TIME_TOLERANCE)
    stop = np.searchsorted(times, centres + window / 2 + _TIME_TOLERANCE)
    if (first == stop).any():
        raise InputError(
            f"The window at {centres[first == stop][0]:g} s contains no sample. "
            f"window ({window} s) must be at least the sampling interval."
        )
    series = data.reshape(-1, data.shape[2])
    means = np.empty((len(centres), len(series)))
    for start in range(0, len(centres), _WINDOWS_PER_PRODUCT):
        block = slice(start, start + _WINDOWS_PER_PRODUCT)
        low, high = first[block, None], stop[block, None]
        samples = np.arange(low.min(), high.max())
        weights = ((samples >= low) & (samples < high)) / (high - low)
        with np.errstate(invalid="ignore"):
            np.matmul(weights, series[:, low.min() : high.max()].T, out=means[block])
    return means.reshape(len(centres), *data.shape[:2])


def _pick_channels(epochs: mne.BaseEpochs, names: list[str] | None) -> Array:
    """Return the indices of ``names``, or of the good data channels if it is None."""
    if names is None:
        types = dict.fromkeys(_DATA_CHANNEL_TYPES, True)
        picks = mne.pick_types(epochs.info, ref_meg=False, **types)
        if not len(picks):
            raise InputError("The epochs have no good EEG, MEG or other data channel.")
        return picks
    good = set(epochs.ch_names) - set(epochs.info["bads"])
    if missing := [name for name in names if name not in good]:
        raise InputError(
            f"The filters use {', '.join(missing)}, missing or bad in these epochs. "
            "Interpolate the channels, or fit without them."
        )
    return mne.pick_channels(epochs.ch_names, names, ordered=True)


def _check_times(times: Any, n_times: int) -> Array:
    if times is None:
        raise InputError(
            "An array of (epochs, channels, times) needs its sample times in seconds: "
            "pass times=epochs.times to the discriminator."
        )
    times = np.asarray(times, float)
    if times.shape != (n_times,) or not (np.diff(times) > 0).all():
        raise InputError(
            f"times must increase, with one value for each of the {n_times} samples; "
            f"its shape is {times.shape}."
        )
    return times


def read_windows(
    X: Any, model: "SlidingLogisticDiscriminator", ch_names: list[str] | None = None
) -> Windows:
    """Average ``Epochs``, a list of them, or an array; a 2-D array is one window."""
    data, info, times = as_epochs(X), None, model.times
    if isinstance(epochs := data, mne.BaseEpochs):
        picks = _pick_channels(epochs, ch_names)
        info = mne.pick_info(epochs.info, picks, verbose="error")
        data, times = epochs.get_data(copy=False, verbose="error"), epochs.times
        if not np.array_equal(picks, np.arange(data.shape[1])):
            data = data[:, picks]
    data = check_array(
        data, dtype=[np.float64, np.float32], allow_nd=True, ensure_all_finite=False
    )
    if data.ndim == 2:
        means, centres = data.astype(float)[None], np.zeros(1)
    elif data.ndim == 3:
        times = _check_times(times, data.shape[2])
        centres = _compute_centres(times, model)
        means = _average_windows(data, times, centres, model.window)
    else:
        raise InputError(f"X must be (epochs, channels, times), not {data.shape}.")
    if not np.isfinite(means).all():
        trial, channel = np.argwhere(~np.isfinite(means))[0, 1:]
        name = channel if info is None else info["ch_names"][channel]
        raise InputError(f"X has NaN or infinity in epoch {trial}, channel {name}.")
    return Windows(means, centres, info, model.C)


def make_window_info(info: mne.Info, step: float) -> mne.Info:
    """Return a copy of ``info`` with a sampling interval of ``step``."""
    fields = info.to_json_dict()
    fields.update(sfreq=1 / step, lowpass=min(info["lowpass"], 0.5 / step))
    return mne.Info.from_json_dict(fields)
