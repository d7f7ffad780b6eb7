"""The trials of a simulated face/car study: behaviour and source amplitudes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .._errors import InputError
from ._effects import Effects
from ._seeds import make_rng

_DEADLINE = 1.25
_MAX_TRIALS = 10_000_000
_FIRST_ONSET = 3.0
# A source's trial-by-trial SD in microvolts, and the first session's d′ in it.
# With the background they give the paper's Az of about 0.7. Early is brief, so
# the analysis window attenuates it more.
_SOURCE_SD = 6.0
_EARLY_DPRIME = 1.5
_LATE_DPRIME = 1.2
_FEEDBACK_AMPLITUDE = 18.0

type Columns = dict[str, np.ndarray]


def simulate_trials(
    n_subjects: int = 14,
    n_sessions: int = 3,
    n_trials: int = 288,
    *,
    effects: Effects = Effects(),  # noqa: B008
    strengths: Sequence[float] = (32.5, 37.5),
    random_state: int = 0,
) -> pd.DataFrame:
    """Simulate the trial table of a face/car study, with its ground truth.

    Parameters
    ----------
    n_subjects, n_sessions : int
        The size of the study. A subject's trials do not depend on ``n_subjects``.
    n_trials : int
        Trials per session, divided evenly among categories and strengths.
    effects : Effects
        The ground-truth effects.
    strengths : sequence of float
        The phase coherences. Sensitivity grows with their square.
    random_state : int
        The seed.

    Returns
    -------
    pandas.DataFrame
        The trial table. A miss has no ``choice``, ``correct`` or ``response_time``,
        and no reward. ``true_early``, ``true_late`` (both positive for faces) and
        ``true_feedback`` are source amplitudes, in microvolts at the peak of their
        topography; each has a ``true_*_latency`` in seconds. ``true_accuracy`` is
        the probability of a correct choice, and ``true_delta`` the reward minus that.

    Examples
    --------
    >>> trials = simulate_trials()
    >>> len(trials), trials.groupby("session")["correct"].mean().is_monotonic_increasing
    (12096, True)
    """
    levels = np.asarray(strengths, dtype=float)
    row_count = n_subjects * n_sessions * n_trials
    if min(n_subjects, n_sessions, n_trials) < 1 or row_count > _MAX_TRIALS:
        raise InputError(
            "n_subjects, n_sessions and n_trials must be positive, with a product of "
            f"at most {_MAX_TRIALS:,}; got {n_subjects}, {n_sessions} and {n_trials}."
        )
    if not (levels.any() and np.isfinite(levels).all() and levels.min() >= 0):
        raise InputError(f"strengths must be finite, >= 0 and not all 0; got {levels}.")
    subjects = [f"{number:02d}" for number in range(1, n_subjects + 1)]
    sessions = [str(number) for number in range(1, n_sessions + 1)]
    curves = _make_training_curves(n_sessions, n_trials)
    parts = [
        _Subject(label, curves, effects, random_state).simulate_columns(levels)
        for label in subjects
    ]
    columns = {
        key: np.concatenate([p[key] for p in parts], axis=None) for key in parts[0]
    }
    categories = pd.Series(["car", "face", None]).array
    row = np.arange(row_count)
    return pd.DataFrame(
        {
            "subject": pd.Series(subjects).array[row // (n_sessions * n_trials)],
            "session": pd.Series(sessions).array[row // n_trials % n_sessions],
            "run": "n/a",
            "trial": row % n_trials + 1,
        }
        | columns
        | {key: categories[columns[key]] for key in ("category", "choice")}
    )


def _make_training_curves(n_sessions: int, n_trials: int) -> np.ndarray:
    """Return the mean learning curve, and the ramp for subjects' random slopes.

    The curve's mean is 0 in the first session and 1 in the last. The ramp is linear
    and centred, so that the slopes add no mean trend.
    """
    trial_count = n_sessions * n_trials
    elapsed = (np.arange(trial_count).reshape(n_sessions, n_trials) + 0.5) / trial_count
    curves = np.array([-np.exp(-elapsed), elapsed])
    for curve in curves:
        first, last = curve[0].mean(), curve[-1].mean()
        curve[:] = (curve - first) / (last - first if n_sessions > 1 else 1)
    curves[1] -= curves[1].mean()
    return curves


class _Subject:
    """The simulator of one subject's columns, each shaped (n_sessions, n_trials)."""

    def __init__(
        self, label: str, curves: np.ndarray, effects: Effects, seed: int
    ) -> None:
        self.effects, (self.progress, self.ramp) = effects, curves
        self.rng = make_rng(seed, "traits", label)
        sessions = range(1, len(self.progress) + 1)
        self.session_rngs = [make_rng(seed, "trials", label, s) for s in sessions]

    def simulate_columns(self, levels: np.ndarray) -> Columns:
        """Return the columns, with ``levels`` as the stimulus strengths."""
        rngs, n_trials = self.session_rngs, self.progress.shape[1]
        cell = np.array([rng.permutation(n_trials) for rng in rngs]) % (2 * len(levels))
        noise = np.stack([rng.standard_normal((10, n_trials)) for rng in rngs], axis=1)
        face, strength = cell % 2, levels[cell // 2]
        signal = (2 * face - 1) * strength**2 / np.mean(levels**2)
        behaviour, accuracy = self._simulate_behavior(signal, face, noise[:4])
        delta = behaviour["reward"] - accuracy
        return {
            "onset": behaviour.pop("onset"),
            "category": face,
            "strength": strength,
            **behaviour,
            **self._simulate_components(signal, noise[0], noise[4:8]),
            **self._simulate_feedback(delta, behaviour["reward"], noise[8:]),
            "true_accuracy": accuracy,
            "true_delta": delta,
        }

    def _draw_change(self, mean: float, sd: float) -> np.ndarray:
        """Return a change of ``mean`` over training, plus a random slope of ``sd``."""
        return mean * self.progress + self.rng.normal(0, sd) * self.ramp

    def _draw_factor(self, mean: float, sd: float) -> np.ndarray:
        """Return a positive factor that changes from 1 to ``mean`` over training."""
        return np.maximum(1 + self._draw_change(mean - 1, sd), 0.05)

    def _simulate_behavior(
        self, signal: np.ndarray, face: np.ndarray, noise: np.ndarray
    ) -> tuple[Columns, np.ndarray]:
        """Return a signal-detection observer's columns, and the expected accuracy."""
        rng, learning = self.rng, self.effects.learning
        sensitivity = 0.72 * rng.lognormal(0, 0.2) * self._draw_factor(learning, 0.2)
        mean = sensitivity * signal + rng.normal(0, 0.1)
        evidence = mean + noise[0]
        rt_scale = rng.lognormal(0, 0.08) * self._draw_factor(learning**-0.3, 0.06)
        decision_time = 0.5 * rt_scale * np.exp(0.32 * noise[1] - 0.2 * abs(evidence))
        rt = np.round(0.25 + decision_time, 3)
        missed = rt > _DEADLINE
        correct = (evidence > 0) == face
        # Feedback lasts 0.5 s, and the next stimulus comes 1 to 1.5 s later.
        feedback_delay = np.minimum(rt, _DEADLINE) + 0.3 + 0.2 * ndtr(noise[2])
        duration = feedback_delay + 1.5 + 0.5 * ndtr(noise[3])
        onset = _FIRST_ONSET + duration.cumsum(axis=1) - duration
        columns = {
            "onset": onset.round(3),
            "choice": np.where(missed, 2, evidence > 0),
            "correct": np.where(missed, np.nan, correct),
            "response_time": np.where(missed, np.nan, rt),
            "reward": (correct & ~missed).astype(float),
            "feedback_onset": (onset + feedback_delay).round(3),
        }
        return columns, ndtr(mean * (2 * face - 1))

    def _simulate_components(
        self, signal: np.ndarray, choice_noise: np.ndarray, noise: np.ndarray
    ) -> Columns:
        """Return the amplitudes and latencies of the Early and Late components."""
        rng, effects, link = self.rng, self.effects, self.effects.link
        late_noise = link * choice_noise + np.sqrt(1 - link**2) * noise[1]
        columns = {}
        for name, dprime, gain, noise_gain, z in (
            ("early", _EARLY_DPRIME, effects.early_gain, 1.0, noise[0]),
            ("late", _LATE_DPRIME, effects.late_gain, effects.late_noise, late_noise),
        ):
            distance = dprime * rng.lognormal(0, 0.2) * self._draw_factor(gain, 0.15)
            residual = self._draw_factor(noise_gain, 0.08) * z
            columns[f"true_{name}"] = _SOURCE_SD * (distance / 2 * signal + residual)
        for name, latency, shift, sd, z in (
            ("early", 0.187, effects.early_shift, 0.01, noise[2]),
            ("late", 0.465, effects.late_shift, 0.025, noise[3]),
        ):
            mean = rng.normal(latency, sd) + self._draw_change(shift, sd / 2)
            columns[f"true_{name}_latency"] = mean + sd * z
        return columns

    def _simulate_feedback(
        self, delta: np.ndarray, reward: np.ndarray, noise: np.ndarray
    ) -> Columns:
        """Return the amplitude and latency of the feedback component."""
        # 0.8 and 0.2 are |δ| for an observer with an accuracy of 0.8.
        surprise = {"graded": abs(delta), "outcome": 0.8 - 0.6 * reward, "none": 0.0}
        gain = _FEEDBACK_AMPLITUDE * self.rng.lognormal(0, 0.2)
        mean = gain * surprise[self.effects.feedback]
        return {
            "true_feedback": mean + _SOURCE_SD * noise[0],
            "true_feedback_latency": self.rng.normal(0.354, 0.02) + 0.02 * noise[1],
        }
