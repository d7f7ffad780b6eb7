"""Interrupt ``convert``, repeat it, and compare every file with a clean conversion.

A simulated study is converted in a child process. It is killed at a random one of its
file operations, or its writes fail as on a full disk, through a limit on file sizes.
The same is done while converting again with a pattern that renames every run.
Needs Linux or macOS.
"""

import argparse
import hashlib
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import mne
import numpy as np
import pandas as pd

from mne_perclearn import InputError, convert_to_bids

STUDY = {
    "task": "facecar",
    "convert": {
        "recordings": "S{subject}_1.vhdr",
        "logs": "S{subject}_1.csv",
        "participants": "people.csv",
    },
    "events": {"stimulus": {"face": [1], "car": [2]}},
}
EARLIER_STUDY = STUDY | {
    "convert": STUDY["convert"]
    | {"recordings": "S{subject}_{session}.vhdr", "logs": "S{subject}_{session}.csv"}
}
OPERATIONS = ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir")


def write_source(directory: Path, subject_count: int) -> None:
    """Write a recording and a log for each subject; the last has only a log."""
    import pybv

    rng = np.random.default_rng(0)
    for subject in range(1, subject_count + 1):
        samples, codes = np.cumsum(rng.integers(100, 200, 80)), rng.integers(1, 3, 80)
        log = {"onset": samples / 100, "category": np.where(codes == 1, "face", "car")}
        pd.DataFrame(log).to_csv(directory / f"S{subject}_1.csv", index=False)
        if subject < subject_count:
            pybv.write_brainvision(
                data=1e-5 * rng.standard_normal((3, samples[-1] + 100)),
                sfreq=100,
                ch_names=["Fz", "Cz", "Pz"],
                fname_base=f"S{subject}_1",
                folder_out=directory,
                events=np.c_[samples, codes],
            )
    participants = {"subject": range(1, subject_count + 1), "age": 20}
    pd.DataFrame(participants).to_csv(directory / "people.csv", index=False)


def hash_files(root: Path) -> dict[str, bytes]:
    """Return every file's digest, including hidden files."""
    return {
        path.relative_to(root).as_posix(): hashlib.sha256(path.read_bytes()).digest()
        for path in root.rglob("*")
        if path.is_file()
    }


def _run_child(source, root, operation_count, kill_at, size_limit):
    counter = count(1)

    def count_operation(event, arguments):
        if event in OPERATIONS and str(arguments[0]).startswith(str(root)):
            operation_count.value = next(counter)
            if operation_count.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count_operation)
    if size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    with suppress(InputError):
        convert_to_bids(source, root, STUDY)
        os._exit(0)
    os._exit(1)


def _convert_in_child(source, root, kill_at=0, size_limit=0):
    """Return the child's exit code, and how many file operations it began."""
    context = multiprocessing.get_context("fork")
    operation_count = context.Value("i", lock=False)
    arguments = source, root, operation_count, kill_at, size_limit
    child = context.Process(target=_run_child, args=arguments)
    child.start()
    child.join()
    return child.exitcode, operation_count.value


def mark_bad_channels(root: Path) -> None:
    """Edit each run's ``channels.tsv`` as a user would."""
    for path in root.rglob("*_channels.tsv"):
        path.write_bytes(path.read_bytes().replace(b"good", b"bad", 1))


def run_interruptions(
    directory: Path,
    subject_count: int,
    kill_count: int,
    *,
    is_reconversion: bool = False,
) -> pd.DataFrame:
    """Return a row for each interruption of a first conversion or a reconversion."""
    source, root, earlier = (
        directory / "source",
        directory / "bids",
        directory / "earlier",
    )
    source.mkdir()
    earlier.mkdir()
    write_source(source, subject_count)
    original = hash_files(source)
    convert_to_bids(source, directory / "clean", STUDY)
    if is_reconversion:
        convert_to_bids(source, earlier, EARLIER_STUDY)
        mark_bad_channels(earlier)
        mark_bad_channels(directory / "clean")
    expected = hash_files(directory / "clean")
    complete = {*expected.values(), *hash_files(earlier).values()}
    # A scans table that has lost its last row is written before it is deleted.
    complete.add(hashlib.sha256(b"filename\tacq_time\n").digest())
    shutil.copytree(earlier, root)
    _, operation_count = _convert_in_child(source, root)
    kill_indices = np.random.default_rng(0).choice(
        operation_count, kill_count, replace=False
    )
    faults = [{"kill_at": int(index) + 1} for index in sorted(kill_indices)]
    faults += [{"size_limit": size} for size in (100, 2000, 50_000)]
    rows = []
    for fault in faults:
        shutil.rmtree(root)
        shutil.copytree(earlier, root)
        code, _ = _convert_in_child(source, root, **fault)
        visible = {n: x for n, x in hash_files(root).items() if "/." not in f"/{n}"}
        # participants.tsv correctly lists only the subjects that were converted.
        visible.pop("participants.tsv", None)
        convert_to_bids(source, root, STUDY)
        rows.append(
            {
                "fault": " ".join(f"{key} {value}" for key, value in fault.items()),
                "interrupted": code == (-signal.SIGKILL if "kill_at" in fault else 1),
                "files_left": len(visible),
                "half_written": len(set(visible.values()) - complete),
                "equal": hash_files(root) == expected
                and hash_files(source) == original,
            }
        )
    return pd.DataFrame(rows)


def main() -> None:
    """Print a row for each interruption, and exit with 1 if one corrupted a file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a minimal size")
    subject_count, kill_count = (2, 1) if parser.parse_args().quick else (5, 20)
    mne.set_log_level("ERROR")
    tables = []
    for is_reconversion in (False, True):
        with tempfile.TemporaryDirectory() as directory:
            rows = run_interruptions(
                Path(directory),
                subject_count,
                kill_count,
                is_reconversion=is_reconversion,
            )
        tables.append(rows.assign(reconversion=is_reconversion))
    table = pd.concat(tables)
    for row in [table.columns, ["---"] * table.shape[1], *table.values]:
        print("|", " | ".join(map(str, row)), "|")
    sys.exit(not table["equal"].all() or bool(table["half_written"].any()))


if __name__ == "__main__":
    main()
