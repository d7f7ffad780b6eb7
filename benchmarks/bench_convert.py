"""Time ``init``, ``convert`` and ``read_trials`` at a usual size and at ten times it.

The simulated study has one session a subject: 32 channels at 100 Hz in BrainVision
files, and a CSV log whose clock drifts. One marker in a hundred is lost, so rows must
be aligned by time. More trials make the recordings longer. Times are CPU medians on one
thread, after imports. Memory is the peak that Python and NumPy allocate during a call.
"""

import argparse
import shutil
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pybv
from threadpoolctl import threadpool_limits

from mne_perclearn import convert_to_bids, read_trials
from mne_perclearn.io import draft_study

# Subjects, trials in each, and markers in each trial.
SIZES = {
    "usual": (3, 288, 4),
    "10× trials": (3, 2880, 4),
    "10× markers": (3, 288, 40),
    "10× subjects": (30, 288, 4),
}
STUDY = {
    "convert": {"recordings": "S{subject}.vhdr", "logs": "S{subject}.csv"},
    "events": {
        "stimulus": {"face": [1], "car": [2]},
        "response": {"face": [11], "car": [12]},
        "feedback": {"correct": [21], "incorrect": [22]},
        "ignore": [9],
    },
}


def write_source(
    directory: Path, subject_count: int, trial_count: int, marker_count: int
) -> None:
    """Write each subject's recording and log."""
    rng = np.random.default_rng(0)
    for subject in range(subject_count):
        onset = np.cumsum(rng.integers(200, 250, trial_count))
        shown, chosen = rng.integers(1, 3, (2, trial_count))
        delay = rng.integers(30, 90, trial_count)
        events = np.vstack(
            [
                np.c_[onset, shown][rng.random(trial_count) > 0.01],
                np.c_[onset + delay, 10 + chosen],
                np.c_[onset + 100, 21 + (shown != chosen)],
                *(
                    np.c_[onset + 110 + i, 9 + 0 * onset]
                    for i in range(marker_count - 3)
                ),
            ]
        )
        pybv.write_brainvision(
            data=np.zeros((32, onset[-1] + 200)),
            sfreq=100,
            ch_names=[f"E{i}" for i in range(32)],
            fname_base=f"S{subject}",
            folder_out=directory,
            events=events[np.argsort(events[:, 0])],
        )
        log = {
            "onset": 50 + 1.0001 * onset / 100,
            "category": np.where(shown == 1, "face", "car"),
            "strength": rng.choice([0.325, 0.375], trial_count),
            "response_time": delay / 100,
            **{f"extra{i}": rng.random(trial_count) for i in range(10)},
        }
        pd.DataFrame(log).to_csv(directory / f"S{subject}.csv", index=False)


def measure_call(call: Callable[[], object]) -> tuple[float, float]:
    """Return the CPU seconds and the peak megabytes of ``call``."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times), peak


def measure_entry_points(
    directory: Path, size: tuple[int, int, int]
) -> dict[str, tuple]:
    """Measure ``init``, ``convert`` and ``read_trials`` on a study of ``size``."""
    source, root = directory / "source", directory / "bids"
    write_source(source, *size)
    convert_to_bids(source, root, STUDY)

    def convert_from_scratch() -> None:
        shutil.rmtree(root)
        convert_to_bids(source, root, STUDY)

    return {
        "`init`": measure_call(lambda: draft_study(source)),
        "`convert`": measure_call(convert_from_scratch),
        "`convert` again": measure_call(lambda: convert_to_bids(source, root, STUDY)),
        "`read_trials`": measure_call(lambda: read_trials(root)),
    }


def main() -> None:
    """Print a row for each size and call."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a minimal size")
    sizes = {"usual": (1, 40, 4)} if parser.parse_args().quick else SIZES
    mne.set_log_level("ERROR")
    print("| Size | Call | CPU (s) | × usual | Peak (MB) | × usual |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    results = {}
    for name, size in sizes.items():
        with tempfile.TemporaryDirectory() as directory:
            results[name] = measure_entry_points(Path(directory), size)
        for call, (seconds, peak) in results[name].items():
            baseline = results["usual"][call]
            print(
                f"| {name} | {call} | {seconds:.2f} | {seconds / baseline[0]:.1f} "
                f"| {peak:.1f} | {peak / baseline[1]:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
