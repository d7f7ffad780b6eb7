"""The ground-truth effects of a simulated face/car study."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from .._errors import InputError


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What training changes in a simulated study; by default, as in Diaz et al.

    Each change is the group's mean from the first session to the last. Subjects
    vary around that mean, even if it is zero.

    Parameters
    ----------
    learning : float
        The factor on the observer's sensitivity; 1 for no learning. Responses get
        faster as sensitivity rises.
    early_gain, late_gain : float
        The factor on the distance between the categories' mean amplitudes.
    late_noise : float
        The factor on the trial-by-trial SD of the Late amplitude.
    early_shift, late_shift : float
        The change in latency, in seconds.
    link : float
        The correlation of the Late amplitude's noise with the noise that decides the
        choice. At 0 they share only the stimulus and the training.
    feedback : "graded" | "outcome" | "none"
        The feedback component follows the size of the prediction error, only the
        outcome (correct or incorrect), or neither.

    Examples
    --------
    >>> effects = Effects.none(late_noise=0.6)  # only the noise decreases
    >>> effects.late_gain, Effects().late_gain
    (1.0, 1.6)
    """

    learning: float = 1.5
    early_gain: float = 1.0
    late_gain: float = 1.6
    late_noise: float = 1.0
    early_shift: float = 0.0
    late_shift: float = -0.06
    link: float = 0.5
    feedback: Literal["graded", "outcome", "none"] = "graded"

    def __post_init__(self) -> None:
        for name in ("learning", "early_gain", "late_gain", "late_noise"):
            if not 0 < (factor := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be a finite factor > 0; got {factor}.")
        if not (abs(self.early_shift) <= 0.1 and abs(self.late_shift) <= 0.25):
            raise InputError(
                f"early_shift ({self.early_shift}) must be within ±0.1 s, and "
                f"late_shift ({self.late_shift}) within ±0.25 s."
            )
        if not -1 <= self.link <= 1:
            raise InputError(f"link must be from -1 to 1; got {self.link}.")
        if self.feedback not in ("graded", "outcome", "none"):
            raise InputError(
                f"feedback ({self.feedback!r}) must be 'graded', 'outcome' or 'none'."
            )

    @classmethod
    def none(cls, **planted: Any) -> Self:
        """Return no effect at all, except those in ``planted``.

        Both components still discriminate the categories.

        Parameters
        ----------
        **planted
            Any of the parameters of `Effects`.

        Returns
        -------
        Effects
            The effects.
        """
        null_effects = cls(
            learning=1.0, late_gain=1.0, late_shift=0.0, link=0.0, feedback="none"
        )
        return replace(null_effects, **planted)
