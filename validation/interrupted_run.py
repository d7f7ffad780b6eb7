"""Interrupt ``run``, repeat it, and compare every table with a clean run's.

A small simulated study is analysed in a child process, which is killed at a random
moment, or whose writes fail as on a full disk, through a limit on file sizes. Needs
Linux; takes about five minutes. ``--quick`` injects one fault of each type, in a
behavioural study of one subject.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mne_perclearn import convert_to_bids, run_pipeline, simulation


def read_tables(root):
    """Return the bytes of each table outside the staging directories."""
    paths = [p for p in root.rglob("*.tsv") if not p.parent.name.endswith(".partial")]
    return {path.relative_to(root): path.read_bytes() for path in paths}


def run_with_size_limit(bids, root, size_limit):
    """Run the pipeline, with no file larger than ``size_limit`` bytes, unless 0."""
    if size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    try:
        run_pipeline(bids, root)
    except OSError:
        os._exit(1)


def run_in_child(bids, root, timeout=None, size_limit=0):
    """Run in a child process; return True if it failed or exceeded ``timeout``."""
    context = multiprocessing.get_context("fork")
    process = context.Process(target=run_with_size_limit, args=(bids, root, size_limit))
    process.start()
    process.join(timeout)
    process.kill()
    process.join()
    return process.exitcode != 0


def check_interruptions(directory, quick):
    """Print a row for each fault, and return whether all tables were recovered."""
    source, bids, root = directory / "source", directory / "bids", directory / "out"
    if quick:
        simulation.simulate_glass_study(source, n_subjects=1, n_days=0, n_repeats=4)
    else:
        simulation.simulate_facecar_study(
            source, n_subjects=2, n_sessions=2, n_trials=60, n_channels=8, sfreq=100
        )
        with (source / "perclearn.toml").open("a") as file:
            file.write("\n[analysis]\nn_permutations = 99\nstep = 0.05\n")
    convert_to_bids(source, bids)
    run_pipeline(bids, directory / "clean")
    expected, start = read_tables(directory / "clean"), time.perf_counter()
    run_in_child(bids, root)
    duration = time.perf_counter() - start
    fractions = np.sort(np.random.default_rng(0).uniform(0, 0.95, 1 if quick else 20))
    faults = [{"timeout": round(fraction * duration, 2)} for fraction in fractions]
    size_limits = [30_000] if quick else [1000, 30_000, 1_000_000]
    faults += [{"size_limit": limit} for limit in size_limits]
    print("| Fault | Stopped | Tables left | Half-written | Equal after a rerun |")
    print("| --- " * 5 + "|")
    passed = True
    for fault in faults:
        shutil.rmtree(root)
        stopped, tables = run_in_child(bids, root, **fault), read_tables(root)
        n_corrupt = sum(expected.get(name) != text for name, text in tables.items())
        equal = not run_in_child(bids, root) and read_tables(root) == expected
        passed &= equal and not n_corrupt
        name = " ".join(f"{key} {value}" for key, value in fault.items())
        print(
            f"| {name} | {stopped} | {len(tables)} | {n_corrupt} | {equal} |",
            flush=True,
        )
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run at a tiny size")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not check_interruptions(Path(directory), quick))
