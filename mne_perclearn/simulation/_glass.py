"""A simulated study after Yang et al. 2014: two groups, two tests, and training."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._errors import InputError, check_integer
from ..experiment import InterleavedQuest

_BOUNDARY = 45.0
_ANGLES = (23, 32, 38, 41, 43, 47, 49, 52, 58, 67)
_SIGNALS = (0.05, 0.09, 0.16, 0.28, 0.48)
_TEST_STIMULI = {
    "criterion": [(angle, 1.0) for angle in _ANGLES],
    "signal": [(angle, signal) for angle in (0, 90) for signal in _SIGNALS],
}
_SIDES = {"radial": -1, "concentric": 1}
_DEADLINE = 1.5
_STUDY_FILE = """\
# These data are simulated by mne-perclearn. No person took part.
task = "glass"

[convert]
logs = "logs/S{{subject}}_{{session}}.csv"
participants = "participants.csv"
name = "Simulated Glass-pattern training study"
description = "Simulated choices, after Yang et al. 2014."

[columns]
condition = "stimulus_set"
category = "pattern"
feature = "spiral_angle"
strength = "signal_percent / 100"
choice = "key"
response_time = "rt_ms / 1000"
reward = "feedback"

[values]
choice = {{ radial = ["f"], concentric = ["j"] }}

[trials]
positive = "concentric"
boundary = 45
sessions = [{sessions}]
test_sessions = ["pre", "post"]

[analysis]
between = "group"
"""

type Row = dict[str, Any]


class _Observer(NamedTuple):
    """The parameters of the double-simple uncertainty model."""

    mu: float
    alpha: float
    beta: float
    delta: float

    def run_trial(self, angle: float, signal: float, rng: np.random.Generator) -> Row:
        """Return the log row of one stimulus and this observer's response."""
        sigma = self.alpha * np.exp(-self.beta * signal)
        margin = rng.normal(angle, sigma) - rng.normal(self.mu, self.delta)
        z = abs(margin) / np.hypot(sigma, self.delta)
        response_time = 0.25 + rng.lognormal(-0.7 - 0.25 * min(z, 3), 0.35)
        return dict(
            pattern="concentric" if angle > _BOUNDARY else "radial",
            spiral_angle=angle,
            signal_percent=100 * signal,
            key="j" if margin > 0 else "f",
            rt_ms=round(1000 * response_time),
            feedback=None,
        )


_BEFORE = _Observer(47, 250, 6, 11)
_AFTER = {
    "criterion": _Observer(45, 170, 6.5, 7),
    "signal": _Observer(47, 170, 6.5, 11),
}


def simulate_glass_study(
    source_dir: str | Path,
    *,
    n_subjects: int | None = None,
    n_days: int = 3,
    n_blocks: int | None = None,
    n_repeats: int = 24,
    learning: bool = True,
    group_difference: bool = True,
    full: bool = False,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Write the logs of a simulated Glass-pattern study, with its study file.

    Observers follow the double-simple :class:`~mne_perclearn.UncertaintyModel`. Each
    takes a pre-test on both stimulus sets, trains on one through interleaved QUEST
    staircases, and takes a post-test. Training lowers signal uncertainty in both
    groups; in the criterion group it also reduces the criterion's SD and bias.

    Parameters
    ----------
    source_dir : path-like
        A new or empty directory for ``logs/``, ``participants.csv`` and
        ``perclearn.toml``.
    n_subjects : int | None
        Assigned to the two groups alternately. By default 16, or 26 if ``full``.
    n_days : int
        The number of training sessions; 0 writes the tests alone.
    n_blocks : int | None
        Blocks of 80 trials per training session. By default 4, or 20 if ``full``.
    n_repeats : int
        How often a test shows each of its 20 stimuli; an even number.
    learning : bool
        If False, no observer changes with training.
    group_difference : bool
        If False, both groups change as the criterion group does.
    full : bool
        Whether the defaults are the paper's size.
    random_state : int | Generator | None
        The seed.

    Returns
    -------
    truth : DataFrame
        ``subject``, ``group``, ``session``, and the true ``mu``, ``alpha``,
        ``beta`` and ``delta`` of each test session.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     truth = simulate_glass_study(directory, n_subjects=2, n_blocks=1)
    >>> truth["session"].tolist()
    ['pre', 'post', 'pre', 'post']
    """
    n_subjects = (26 if full else 16) if n_subjects is None else n_subjects
    n_blocks = (20 if full else 4) if n_blocks is None else n_blocks
    check_integer("n_subjects", n_subjects, range(1, 1001))
    check_integer("n_days", n_days, range(31))
    check_integer("n_blocks", n_blocks, range(1, 101))
    check_integer("n_repeats", n_repeats, range(2, 1001, 2))
    root = Path(source_dir)
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise InputError(f"source_dir must be a new or empty directory: {root}")
    (root / "logs").mkdir(parents=True)

    participants: list[Row] = []
    truth: list[Row] = []
    for index, rng in enumerate(np.random.default_rng(random_state).spawn(n_subjects)):
        subject, group = f"{index + 1:02}", list(_AFTER)[index % 2]
        keys = dict(subject=subject, group=group)
        age, sex = rng.integers(18, 26), rng.choice(["F", "M"])
        participants.append(keys | dict(age=age, sex=sex))
        target = _AFTER[group if group_difference else "criterion"]
        before, after = _draw_observers(target if learning else _BEFORE, rng)
        logs = {}
        for session, observer in ("pre", before), ("post", after):
            truth.append(keys | dict(session=session) | observer._asdict())
            logs[session] = _run_test(observer, n_repeats, rng)
        logs |= _run_training(before, after, group, n_days, n_blocks, rng)
        for session, rows in logs.items():
            _write_csv(root / "logs" / f"S{subject}_{session}.csv", rows)
    _write_csv(root / "participants.csv", participants)
    sessions = ["pre", *(f"day{day + 1}" for day in range(n_days)), "post"]
    study = _STUDY_FILE.format(sessions=", ".join(f'"{name}"' for name in sessions))
    (root / "perclearn.toml").write_text(study, encoding="utf-8", newline="\n")
    return pd.DataFrame(truth)


def _write_csv(path: Path, rows: list[Row]) -> None:
    pd.DataFrame(rows).to_csv(path, index=False, float_format="%g", lineterminator="\n")


def _draw_observers(
    target: _Observer, rng: np.random.Generator
) -> tuple[_Observer, _Observer]:
    """Draw a subject's parameters before and after training towards ``target``."""
    scale = np.exp(rng.normal(0, [0.02, 0.15, 0.05, 0.15]))
    change = np.divide(target, _BEFORE) ** rng.normal(1, 0.2)
    return _Observer(*scale * _BEFORE), _Observer(*scale * change * _BEFORE)


def _run_test(
    observer: _Observer, n_repeats: int, rng: np.random.Generator
) -> list[Row]:
    """Run two blocks of each stimulus set in random order, without feedback."""
    return [
        dict(block=block, stimulus_set=name) | observer.run_trial(angle, signal, rng)
        for block, name in enumerate(rng.permutation([*_TEST_STIMULI] * 2), 1)
        for angle, signal in rng.permutation(_TEST_STIMULI[name] * (n_repeats // 2))
    ]


def _run_training(
    before: _Observer,
    after: _Observer,
    group: str,
    n_days: int,
    n_blocks: int,
    rng: np.random.Generator,
) -> dict[str, list[Row]]:
    """Run the staircases, starting each block at the previous block's thresholds."""
    max_level = _BOUNDARY if group == "criterion" else 1.0
    guess = dict.fromkeys(_SIDES, max_level / 3)
    logs: dict[str, list[Row]] = {}
    for day, block in np.ndindex(n_days, n_blocks):
        elapsed = (day + block / n_blocks) / n_days
        progress = np.expm1(-2 * elapsed) / np.expm1(-2)
        observer = _Observer(*np.divide(after, before) ** progress * before)
        # An observer's accuracy grows more slowly with the angle than with the signal.
        staircases = InterleavedQuest(
            list(_SIDES),
            guess=guess,
            max_level=max_level,
            beta=1.5 if group == "criterion" else 2.5,
            random_state=rng,
        )
        for category, level in staircases:
            level = max(round(level / max_level, 3), 0.001) * max_level
            distance, signal = (level, 1.0) if group == "criterion" else (45.0, level)
            row = observer.run_trial(
                _BOUNDARY + _SIDES[category] * distance, signal, rng
            )
            if row["rt_ms"] > 1000 * _DEADLINE:
                row |= dict(key=None, rt_ms=None)
            else:
                row["feedback"] = int((row["key"] == "j") == (category == "concentric"))
            staircases.update(row["feedback"], level=level)
            rows = logs.setdefault(f"day{day + 1}", [])
            rows.append(dict(block=block + 1, stimulus_set=group) | row)
        guess = staircases.thresholds
    return logs
