"""Time ``PsychometricFunction.fit``, intervals included, beside psignifit.

Needs ``pip install psignifit``. The peer fits the same curve with its default grids and
no overdispersion, which is its fastest form of our model. It gets counts per level;
ours gets the single trials. Times are CPU medians on one thread.
"""

import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mne_perclearn import PsychometricFunction

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "psychometric"


def time_calls(fit):
    """Return the milliseconds per call after a warm-up call, and the result."""
    times = []
    for _ in range(6):
        start = time.process_time()
        result = fit()
        times.append(time.process_time() - start)
    return 1e3 * np.median(times[1:]), result


def run_benchmark():
    """Print the table."""
    if not find_spec("psignifit"):
        print("Skipped: this benchmark needs psignifit.")
        return
    from psignifit import psignifit

    print(
        "| Data | Trials | psignifit (ms) | Profile intervals (ms) | Ratio "
        "| 1,000 resamples (ms) | Ratio | Thresholds differ by |"
    )
    print("| --- |" + " --: |" * 7)
    for path in sorted(REFERENCE.glob("*.csv")):
        counts = pd.read_csv(path).to_numpy()
        level, k, n = counts.T
        repeats = np.append(k, n - k).astype(int)
        x = np.repeat(np.tile(level, 2), repeats)
        y = np.repeat(np.repeat([1, 0], len(level)), repeats)
        psignifit_ms, reference = time_calls(
            partial(
                psignifit,
                counts,
                sigmoid="norm",
                experiment_type="equal asymptote",
                fixed_parameters={"eta": 0},
            )
        )
        profile_ms, model = time_calls(partial(PsychometricFunction().fit, x, y))
        bootstrap_ms, _ = time_calls(
            partial(PsychometricFunction(n_bootstrap=1000).fit, x, y)
        )
        difference = abs(model.threshold_ - reference.parameter_estimate["threshold"])
        assert difference < 0.25, (path.stem, difference)
        print(
            f"| {path.stem} | {len(x):,} | {psignifit_ms:.0f} | {profile_ms:.1f} "
            f"| {psignifit_ms / profile_ms:.0f}× | {bootstrap_ms:.1f} "
            f"| {psignifit_ms / bootstrap_ms:.0f}× | {difference:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        run_benchmark()
