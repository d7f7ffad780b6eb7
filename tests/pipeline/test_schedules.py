"""Tables are identical with several processes, on a cluster, and after a kill."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from mne_perclearn import InputError


def start_cli(dataset, *arguments):
    command = [
        sys.executable,
        "-m",
        "mne_perclearn.cli",
        "run",
        dataset.bids,
        dataset.root,
    ]
    return subprocess.Popen([*command, *arguments], stdout=subprocess.DEVNULL)


def wait_until(condition, timeout=240):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count_cache_records(dataset):
    return len(list(dataset.root.glob(".steps/*/*/*.json")))


def test_two_processes_give_the_same_tables(raw_dataset, reference_dataset):
    raw_dataset.run_pipeline(n_jobs=2)
    assert raw_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_concurrent_participant_runs_share_one_output_directory(
    raw_dataset, reference_dataset
):
    processes = [
        start_cli(raw_dataset, "participant", "--participant_label", "01", "02"),
        start_cli(raw_dataset, "participant", "--participant-label", "03", "02"),
    ]
    assert [process.wait() for process in processes] == [0, 0]
    raw_dataset.run_pipeline(None, "group")
    assert raw_dataset.read_all_tables() == reference_dataset.read_all_tables()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_cluster_gives_the_same_tables_after_worker_loss(
    raw_dataset, reference_dataset
):
    from distributed import Client, LocalCluster

    options = dict(host="127.0.0.1", dashboard_address=None, scheduler_port=0)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        worker_pid, _ = client.run(os.getpid).values()

        def kill_worker():
            wait_until(lambda: list(raw_dataset.root.rglob("*_epo.fif")))
            psutil.Process(worker_pid).kill()

        kill_thread = threading.Thread(target=kill_worker)
        kill_thread.start()
        raw_dataset.run_pipeline(scheduler=cluster.scheduler_address)
        kill_thread.join()
        assert worker_pid not in client.run(os.getpid).values()
    assert raw_dataset.read_all_tables() == reference_dataset.read_all_tables()


def test_malformed_scheduler_address_is_named(raw_dataset):
    with pytest.raises(InputError, match="No Dask scheduler answers at nonsense://"):
        raw_dataset.run_pipeline(scheduler="nonsense://127.0.0.1:1")


def test_killed_runs_leave_complete_files_and_resume(raw_dataset, reference_dataset):
    expected, rng = reference_dataset.read_all_tables(), np.random.default_rng(0)
    for record_count in np.sort(
        rng.choice(count_cache_records(reference_dataset) - 10, 3, replace=False)
    ):
        process = start_cli(raw_dataset)
        wait_until(lambda: count_cache_records(raw_dataset) > record_count)  # noqa: B023
        time.sleep(rng.uniform(0, 0.1))
        assert process.poll() is None
        process.kill()
        assert process.wait() != 0
        for path in raw_dataset.root.glob("sub-*/**/*.tsv"):
            assert (
                path.read_text("utf-8") == expected[path.relative_to(raw_dataset.root)]
            )
    raw_dataset.run_pipeline()
    assert raw_dataset.read_all_tables() == expected
    assert not list(raw_dataset.root.rglob("*.partial"))
