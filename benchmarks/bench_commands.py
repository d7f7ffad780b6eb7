"""Time each command and each step of ``run``, with the largest process's memory.

    python benchmarks/bench_commands.py [tiny] [demo] [full] [wide] [glass]
    python benchmarks/bench_commands.py --quick

The studies are simulated in a temporary directory; ``full`` needs about 15 GB there.
Times are wall-clock seconds with two jobs, from the start of a new process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from mne_perclearn import simulation

FACECAR = simulation.simulate_facecar_study
GLASS = simulation.simulate_glass_study
STUDIES = {
    "quick": (GLASS, dict(n_subjects=1, n_days=0, n_repeats=4)),
    "tiny": (FACECAR, dict(n_subjects=2, n_sessions=2, n_trials=60, n_channels=8)),
    "demo": (FACECAR, dict(n_jobs=2)),
    "full": (FACECAR, dict(full=True, n_jobs=2)),
    "wide": (FACECAR, dict(n_subjects=2, n_sessions=6, n_trials=900, n_channels=48)),
    "glass": (GLASS, dict(full=True)),
}
COMMAND = [sys.executable, "-m", "mne_perclearn.cli"]
RUN_SCRIPT = """
import json, sys
from mne_perclearn import run_pipeline
json.dump(run_pipeline(sys.argv[1], n_jobs=2).done, open(sys.argv[2], "w"))
"""


def measure_command(*command, **environment):
    """Return a command's seconds, and the peak megabytes of its largest process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, *(p.memory_info().rss for p in processes))
        time.sleep(0.02 + min((time.perf_counter() - start) / 100, 0.08))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e6


def measure_study(name, directory):
    """Return one study's column of the table."""
    source, bids = directory / "source", directory / "bids"
    log = directory / "steps.json"
    simulate, size = STUDIES[name]
    simulate(source, **size)
    commands = {
        "`import`": [sys.executable, "-c", "import mne_perclearn"],
        "`--help`": [*COMMAND, "--help"],
        "`init`": [*COMMAND, "init", source],
        "`convert`": [*COMMAND, "convert", source, bids, "--n-jobs", "2"],
        "`run`": [sys.executable, "-c", RUN_SCRIPT, bids, log],
        "`run`, unchanged": [*COMMAND, "run", bids, "--n-jobs", "2"],
    }
    column = {
        title: "{:.1f} s, {:,.0f} MB".format(*measure_command(*command))
        for title, command in commands.items()
    }
    steps = pd.DataFrame(
        json.loads(log.read_text("utf-8")), columns=["step", "unit", "s"]
    )
    for step, seconds in steps.groupby("step", sort=False)["s"]:
        if seconds.mean() >= 0.05:
            column[f"step {step}"] = f"{len(seconds)} × {seconds.mean():.2f} s"
    return column


def print_table(names):
    """Print the timings of the studies in ``names`` as a Markdown table."""
    columns = {}
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            columns[name] = measure_study(name, Path(directory))
    print(f"| | {' | '.join(names)} |\n" + "| --- " * (len(names) + 1) + "|")
    for title, cells in pd.DataFrame(columns).fillna("").iterrows():
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, default=["tiny", "demo"])
    parser.add_argument("--quick", action="store_true", help="run at a tiny size")
    arguments = parser.parse_args()
    print_table(["quick"] if arguments.quick else arguments.studies)
