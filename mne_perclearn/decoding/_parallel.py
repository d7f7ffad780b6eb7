"""Map a function over windows in threads, with BLAS limited to one thread."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()  # cached: scanning the libraries takes milliseconds


def map_parallel[T](
    function: Callable[[Any], T], items: Iterable[Any], n_jobs: int | None = 1
) -> list[T]:
    """Return ``function(item)`` for each item.

    The matrices are too small to benefit from multithreaded BLAS, and single-threaded
    BLAS makes the results independent of the thread count.
    """
    with _get_thread_controller().limit(limits=1, user_api="blas"):
        return Parallel(n_jobs, require="sharedmem")(map(delayed(function), items))
