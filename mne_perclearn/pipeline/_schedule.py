"""Distribute tasks over this process, local processes or a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial

import joblib

from .._errors import InputError

type Mapper = Callable[[Callable, Sequence[tuple]], Iterator]
"""Calls a function with each tuple of arguments, and yields results as they come.

It raises `BrokenExecutor` if a worker is killed and the task cannot be finished.
"""


@contextmanager
def open_workers(n_jobs: int, scheduler: str | None) -> Iterator[Mapper]:
    """Yield a `Mapper` that runs on the cluster if there is one, or else locally."""
    if scheduler is None:
        yield partial(_map_locally, n_jobs)
        return
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "A scheduler needs Dask. Install this package with its dask extra, or run "
            "'pip install distributed'."
        ) from error
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Start one with 'dask "
            "scheduler', and give the address that it prints."
        ) from error

    def map_remotely(function: Callable, calls: Sequence[tuple]) -> Iterator:
        # Dask reassigns a lost worker's task, which resumes from the cache records.
        futures = [client.submit(function, *args, pure=False) for args in calls]
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                raise BrokenExecutor(str(error)) from error

    with client:
        yield map_remotely


def _map_locally(n_jobs: int, function: Callable, calls: Sequence[tuple]) -> Iterator:
    parallel = joblib.Parallel(
        n_jobs if len(calls) > 1 else 1,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
    )
    return parallel(joblib.delayed(function)(*args) for args in calls)
