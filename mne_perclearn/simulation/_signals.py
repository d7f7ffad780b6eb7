"""The signals of a simulated recording, in microvolts, and its markers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import fft

from ._head import make_background_mixing, make_topographies
from ._seeds import make_rng

_BACKGROUND_SD = 6.0
# Microvolts at the peak electrode: a blink, and a gaze at the calibration's targets.
_BLINK_AMPLITUDE = 160.0
_GAZE = {
    "left": ("horizontal", 90.0),
    "right": ("horizontal", -90.0),
    "up": ("vertical", 70.0),
    "down": ("vertical", -70.0),
}

# The data, shaped (n_channels, n_times), and the marker names indexed by sample.
type Signal = tuple[np.ndarray, pd.Series]


def round_to_samples(trials: pd.DataFrame, sfreq: float) -> pd.DataFrame:
    """Round the event times of ``trials`` to the samples of their markers."""
    times = trials[["onset", "response_time", "feedback_onset"]]
    return trials.assign(**(np.rint(times * sfreq) / sfreq))


@dataclass(frozen=True)
class Recording:
    """The simulator of one subject's session."""

    subject: str
    session: str
    n_channels: int
    sfreq: float
    seed: int

    def make_rng(self, *stream: str) -> np.random.Generator:
        """Return this session's generator for the random stream named ``stream``."""
        return make_rng(self.seed, *stream, self.subject, self.session)

    def simulate_task(self, trials: pd.DataFrame, eyes: bool) -> Signal:
        """Return the task's signal, with eye artefacts if ``eyes``."""
        trials = round_to_samples(trials, self.sfreq)
        onset, feedback = trials["onset"], trials["feedback_onset"]
        response = onset + trials["response_time"]
        sources = _Sources(round((feedback.max() + 3) * self.sfreq), self.sfreq)
        sources.add_gaussians("visual", onset + 0.1, 6.0, 0.018)
        sources.add_gaussians("visual", feedback + 0.1, 3.0, 0.018)

        def add_component(name: str, lock: pd.Series, mean: float, sd: float) -> None:
            peak_times = lock + trials[f"true_{name}_latency"]
            sources.add_gaussians(name, peak_times, mean + trials[f"true_{name}"], sd)

        add_component("early", onset, 5.0, 0.025)
        add_component("late", onset, 6.0, 0.06)
        sources.add_gaussians("motor", response.dropna(), 3.0, 0.06)
        add_component("feedback", feedback, 3.0, 0.06)
        if eyes:
            sources.add_eye_artefacts(feedback.to_numpy(), self.make_rng("eyes"))
        names = ["stimulus/" + trials["category"], "response/" + trials["choice"]]
        names += ["feedback/" + np.where(trials["reward"] > 0, "correct", "incorrect")]
        times = np.concatenate([onset, response, feedback])
        markers = pd.Series(np.concatenate(names), times)
        return self._mix_sources(sources, markers, "task")

    def simulate_calibration(self) -> Signal:
        """Return a signal with 15 s of blinks and 24 s of saccades along each axis."""
        rng = self.make_rng("calibration")
        cues = ["left", "right"] * 12 + ["up", "down"] * 12
        onsets = 17.0 + np.arange(len(cues))
        sources = _Sources(round((onsets[-1] + 1) * self.sfreq), self.sfreq)
        sources.add_blinks(np.arange(2.5, 16.5) + rng.uniform(-0.15, 0.15, 14), rng)
        axes, amplitudes = map(np.array, zip(*(_GAZE[c] for c in cues), strict=True))
        for axis in ("horizontal", "vertical"):
            # Each saccade starts 0.2 s after its marker.
            sources.add_saccades(axis, onsets + 0.2, amplitudes * (axes == axis))
        markers = pd.Series(["blink", *cues], [2.0, *onsets])
        return self._mix_sources(sources, markers, "calibration")

    def _mix_sources(self, sources: _Sources, markers: pd.Series, name: str) -> Signal:
        """Mix ``sources`` with the background; ``markers`` are indexed by seconds."""
        head = self.subject, self.n_channels, self.seed
        topographies = make_topographies(*head)
        mixing = np.column_stack(
            [_BACKGROUND_SD * make_background_mixing(*head)]
            + [topographies[source] for source in sources.courses]
        )
        rows = np.empty((mixing.shape[1], sources.n_times), np.float32)  # for speed
        rng = self.make_rng("noise", name)
        _fill_with_background(rows[: self.n_channels], self.sfreq, rng)
        rows[self.n_channels :] = list(sources.courses.values())
        markers = markers[np.isfinite(markers.index)]
        markers.index = np.rint(markers.index * self.sfreq).astype(int)
        return mixing.astype(np.float32) @ rows, markers.sort_index(kind="stable")


class _Sources:
    """The time courses of a recording's sources, by the name of their topography."""

    def __init__(self, n_times: int, sfreq: float) -> None:
        self.n_times, self.sfreq = n_times, sfreq
        self.courses: dict[str, np.ndarray] = {}

    def add_gaussians(
        self, name: str, times: ArrayLike, amplitudes: ArrayLike, sd: float
    ) -> None:
        """Add Gaussians that peak at ``times``, with an SD of ``sd`` seconds."""
        peaks = np.asarray(times)[:, None] * self.sfreq
        half_width = round(4 * sd * self.sfreq)
        samples = np.rint(peaks).astype(int) + np.arange(-half_width, half_width + 1)
        shape = np.exp(-0.5 * ((samples - peaks) / (sd * self.sfreq)) ** 2)
        values = np.reshape(amplitudes, (-1, 1)) * shape
        in_range = (samples >= 0) & (samples < self.n_times)
        course = np.bincount(samples[in_range], values[in_range], self.n_times)
        self.courses[name] = course + self.courses.get(name, 0)

    def add_blinks(self, times: np.ndarray, rng: np.random.Generator) -> None:
        """Add blinks of random amplitude that peak at ``times``."""
        amplitudes = _BLINK_AMPLITUDE * rng.lognormal(0, 0.15, len(times))
        self.add_gaussians("blink", times, amplitudes, 0.06)

    def add_saccades(self, axis: str, times: np.ndarray, targets: np.ndarray) -> None:
        """Add saccades to ``targets`` that start at ``times`` and last 40 ms."""
        knots = np.column_stack([times, times + 0.04]).ravel()
        gaze = np.column_stack([np.append(0, targets[:-1]), targets]).ravel()
        sample_times = np.arange(self.n_times) / self.sfreq
        self.courses[axis] = np.interp(sample_times, knots, gaze)

    def add_eye_artefacts(self, feedback: np.ndarray, rng: np.random.Generator) -> None:
        """Add blinks, mostly after the ``feedback`` onsets, and random saccades."""
        duration = self.n_times / self.sfreq
        intertrial = feedback + rng.uniform(0.7, 1.3, len(feedback))
        uniform = rng.uniform(0, duration, round(duration / 20))
        has_blink = rng.random(len(feedback)) < 0.4
        self.add_blinks(np.append(intertrial[has_blink], uniform), rng)
        times = np.cumsum(0.2 + rng.exponential(1.5, round(duration)))
        for axis in ("horizontal", "vertical"):
            self.add_saccades(axis, times, rng.laplace(0, 8.0, len(times)))


def _fill_with_background(
    rows: np.ndarray, sfreq: float, rng: np.random.Generator
) -> None:
    """Fill each row with 1/f noise and an alpha rhythm, of unit variance."""
    n_fft = fft.next_fast_len(rows.shape[1], real=True)
    frequency = fft.rfftfreq(n_fft, 1 / sfreq)
    # Steeper above 40 Hz, as on the scalp; so sfreq hardly affects low frequencies.
    power = 1 / (frequency + 0.3) / (1 + (frequency / 40) ** 2)
    power += 0.25 * np.exp(-0.5 * (frequency - 10) ** 2)
    power[0] = 0
    gain = (n_fft / 2 * np.sqrt(power / power.sum())).astype(np.float32)
    for row in rows:
        spectrum = rng.standard_normal(2 * len(gain), np.float32).view(np.complex64)
        row[:] = fft.irfft(spectrum * gain, n_fft)[: len(row)]
