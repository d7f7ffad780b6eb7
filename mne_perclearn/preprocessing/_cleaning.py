"""The settings of preprocessing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._errors import InputError

CHANNEL_TYPES = ("eeg", "mag", "grad")


def check_eye_method(method: str) -> None:
    """Raise if ``method`` is not a supported eye pattern method."""
    if method not in ("difference", "pca"):
        raise InputError(
            f"The eye patterns' method must be 'difference' or 'pca', got {method!r}."
        )


@dataclass(frozen=True)
class Cleaning:
    """The settings with which `clean_session` converts recordings to epochs.

    Parameters
    ----------
    tmin, tmax : float
        Each epoch covers at least these times around its event, in seconds.
    highpass : float
        The high-pass cut-off in Hz; 0 for none.
    lowpass : float
        The low-pass cut-off in Hz. There is none if it is 0, or if the sampling
        rate is too low for it.
    reference : str | sequence of str
        ``"average"``, ``"recorded"``, or the channels whose mean is the reference.
    reject : float
        Drop the trials whose peak-to-peak range exceeds this many times the
        session's median; 0 keeps all.
    eye_method : "difference" | "pca"
        See `EOGCalibrationRegressor`.
    blinks_from_task : bool
        Where there is no calibration, learn the blink pattern from the task.
    channel_types : sequence of str
        Which of ``"eeg"``, ``"mag"`` and ``"grad"`` to keep.

    Examples
    --------
    >>> Cleaning(-0.1, 1.0, reference="Cz").reference_channels
    ['Cz']
    """

    tmin: float
    tmax: float
    highpass: float = 0.1
    lowpass: float = 100.0
    reference: str | Sequence[str] = "average"
    reject: float = 3.0
    eye_method: str = "difference"
    blinks_from_task: bool = False
    channel_types: Sequence[str] = CHANNEL_TYPES

    def __post_init__(self) -> None:
        if not -math.inf < self.tmin < self.tmax < math.inf:
            raise InputError(
                f"tmin ({self.tmin} s) must be less than tmax ({self.tmax} s)."
            )
        if not (self.lowpass >= 0 and 0 <= self.highpass < (self.lowpass or math.inf)):
            raise InputError(
                f"highpass ({self.highpass} Hz) must be less than lowpass "
                f"({self.lowpass} Hz), and neither negative; 0 disables a filter."
            )
        if not (self.reject == 0 or self.reject > 1):
            raise InputError(
                "reject is a multiple of the median trial's range, so it must be "
                f"above 1, or 0 to keep all trials; got {self.reject}."
            )
        check_eye_method(self.eye_method)
        if not self.reference:
            raise InputError("reference must be 'average', 'recorded' or channels.")
        if not self.channel_types or set(self.channel_types) - set(CHANNEL_TYPES):
            raise InputError(
                f"channel_types must be a subset of {', '.join(CHANNEL_TYPES)}, "
                f"got {self.channel_types!r}."
            )

    @property
    def reference_channels(self) -> list[str]:
        """The channels that ``reference`` names, if it names any."""
        if not isinstance(self.reference, str):
            return list(self.reference)
        return [] if self.reference in ("average", "recorded") else [self.reference]

    def band(self, sfreq: float) -> tuple[float | None, float | None]:
        """Return the cut-offs that apply at a sampling rate.

        Parameters
        ----------
        sfreq : float
            The sampling rate in Hz.

        Returns
        -------
        highpass, lowpass : float | None
            In Hz; None where there is no such filter.
        """
        if self.highpass >= sfreq / 2:
            raise InputError(
                f"highpass ({self.highpass:g} Hz) must be less than the Nyquist "
                f"frequency of the recording ({sfreq / 2:g} Hz)."
            )
        lowpass = self.lowpass if 0 < self.lowpass < sfreq / 2 else None
        return self.highpass or None, lowpass

    def samples(self, sfreq: float) -> range:
        """Return an epoch's samples, counted from its event.

        Parameters
        ----------
        sfreq : float
            The sampling rate in Hz.

        Returns
        -------
        range
            The smallest range that covers ``tmin`` to ``tmax``.
        """
        first = math.floor(round(self.tmin * sfreq, 6))
        return range(first, math.ceil(round(self.tmax * sfreq, 6)) + 1)
