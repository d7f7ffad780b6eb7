"""Write a simulated face/car study as source files: recordings and logs."""

from datetime import UTC, datetime, timedelta
from itertools import cycle
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pybv
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from .._errors import InputError
from ._effects import Effects
from ._head import make_info
from ._seeds import make_rng
from ._signals import Recording, Signal, round_to_samples
from ._trials import simulate_trials

_CODES = {
    "stimulus/face": ("Stimulus", 11),
    "stimulus/car": ("Stimulus", 21),
    "response/face": ("Response", 1),
    "response/car": ("Response", 2),
    "feedback/correct": ("Stimulus", 31),
    "feedback/incorrect": ("Stimulus", 32),
    "blink": ("Stimulus", 41),
    "left": ("Stimulus", 42),
    "right": ("Stimulus", 43),
    "up": ("Stimulus", 44),
    "down": ("Stimulus", 45),
}
_STUDY_FILE = """\
# These data are simulated by mne-perclearn. No person was recorded.
task = "facecar"

[convert]
recordings = "eeg/S{subject}_day{session}.vhdr"
calibration = "eeg/S{subject}_day{session}_eyes.vhdr"
logs = "logs/S{subject}_day{session}_*.csv"
participants = "participants.csv"
line_freq = 50
name = "Simulated face/car training study"
description = "Simulated EEG and choices, after Diaz et al. 2017."

[events]
stimulus = { face = ["S 11"], car = ["S 21"] }
response = { face = ["R  1"], car = ["R  2"] }
feedback = { correct = ["S 31"], incorrect = ["S 32"] }

[events.calibration]
blink = ["S 41"]
left = ["S 42"]
right = ["S 43"]
up = ["S 44"]
down = ["S 45"]

[columns]
category = "image"
strength = "coherence"
choice = "key_resp.keys"
response_time = "`key_resp.rt` / 1000"
onset = "stim.started"

[values]
choice = { face = ["j"], car = ["f"] }

[trials]
positive = "face"
"""
_FIRST_DAY = datetime(2020, 1, 6, 10, tzinfo=UTC)


def simulate_facecar_study(
    source_dir: str | PathLike[str],
    *,
    n_subjects: int = 14,
    n_sessions: int = 3,
    n_trials: int = 288,
    n_channels: int = 32,
    sfreq: float = 250.0,
    effects: Effects = Effects(),  # noqa: B008
    full: bool = False,
    random_state: int = 0,
    n_jobs: int = 1,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write the raw files of a simulated study like that of Diaz et al. 2017.

    Each session has a BrainVision recording, an eye calibration and a log. Then
    ``participants.csv`` is written and, last, the study file ``perclearn.toml``.

    Parameters
    ----------
    source_dir : path-like
        The directory to write to.
    n_subjects, n_sessions, n_trials : int
        The size of the study; ``n_trials`` is per session.
    n_channels, sfreq
        As for `simulate_raw`.
    effects : Effects
        The ground-truth effects.
    full : bool
        Record 64 channels at 1,000 Hz, as the paper did.
    random_state : int
        The seed.
    n_jobs : int
        The number of sessions to simulate in parallel. The files do not depend on it.
    overwrite : bool
        Whether to write into a directory that is not empty.

    Returns
    -------
    pandas.DataFrame
        The table of `simulate_trials`, with event times rounded to samples.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     truth = simulate_facecar_study(directory, n_subjects=1, n_trials=8)
    >>> len(truth)
    24
    """
    root = Path(source_dir)
    if full:
        n_channels, sfreq = 64, 1000.0
    ch_names = make_info(n_channels, sfreq).ch_names
    trials = simulate_trials(
        n_subjects, n_sessions, n_trials, effects=effects, random_state=random_state
    )
    groups = trials.groupby(["subject", "session"], sort=False)
    sessions = [
        (Recording(subject, session, n_channels, sfreq, random_state), rows)
        for (subject, session), rows in groups
    ]
    if not overwrite and root.exists() and any(root.iterdir()):
        raise InputError(f"source_dir is not empty and overwrite=False: {root}")
    for directory in ("eeg", "logs"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    # NumPy and the FFT release the GIL, so threads suffice.
    results = Parallel(n_jobs, prefer="threads", return_as="generator")(
        delayed(_write_session)(root, recording, rows, ch_names)
        for recording, rows in sessions
    )
    progress = tqdm(results, "Simulating", len(sessions), unit="session", disable=None)
    ground_truth = pd.concat(list(progress))
    participants = [
        (subject, make_rng(random_state, "age", subject).integers(23, 29), sex)
        for subject, sex in zip(trials["subject"].unique(), cycle("FM"))
    ]
    pd.DataFrame(participants, columns=["subject", "age", "sex"]).to_csv(
        root / "participants.csv", index=False, lineterminator="\n"
    )
    (root / "perclearn.toml").write_text(_STUDY_FILE, encoding="utf-8", newline="\n")
    return ground_truth


def _write_session(
    root: Path, recording: Recording, trials: pd.DataFrame, ch_names: list[str]
) -> pd.DataFrame:
    stem = f"S{recording.subject}_day{recording.session}"
    day = 7 * (int(recording.subject) - 1) + int(recording.session) - 1
    start = _FIRST_DAY + timedelta(days=day)

    def write_signal(name: str, signal: Signal, meas_date: datetime) -> None:
        data, markers = signal
        data *= 1e-6
        pybv.write_brainvision(
            data=data,
            sfreq=recording.sfreq,
            ch_names=ch_names,
            fname_base=name,
            folder_out=root / "eeg",
            overwrite=True,
            events=[
                dict(onset=onset, type=marker_type, description=code, channels=[])
                for onset, (marker_type, code) in markers.map(_CODES.get).items()
            ],
            fmt="binary_int16",
            meas_date=meas_date,
        )

    calibration_start = start - timedelta(minutes=5)
    write_signal(f"{stem}_eyes", recording.simulate_calibration(), calibration_start)
    write_signal(stem, recording.simulate_task(trials, eyes=True), start)
    log_path = root / "logs" / f"{stem}_{start:%Y-%m-%d}.csv"
    log = _make_log(trials, recording.make_rng("log"))
    log.to_csv(log_path, index=False, lineterminator="\n")
    return round_to_samples(trials, recording.sfreq)


def _make_log(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return the stimulus computer's log, whose clock has an offset and a drift."""
    clock = rng.uniform(20, 90) + trials["onset"] * (1 + rng.normal(0, 1e-5))
    return pd.DataFrame(
        {
            "image": trials["category"],
            "coherence": trials["strength"],
            "stim.started": clock.round(4),
            "key_resp.keys": trials["choice"].map({"face": "j", "car": "f"}),
            "key_resp.rt": (1000 * trials["response_time"]).round(1),
        }
    )
