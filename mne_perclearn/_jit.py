"""Compile functions with numba, with an on-disk cache where one can be written."""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def compile_cached(**options: Any) -> Callable[[Callable], Callable]:
    """Return ``njit(**options)``, with ``cache=True`` if a directory is writable.

    numba tries ``NUMBA_CACHE_DIR``, the module's ``__pycache__`` and the user's cache
    directory. If all are read-only, each process compiles the function in memory.
    """
    from numba import njit

    def compile_function(function: Callable) -> Callable:
        try:
            dispatcher = njit(cache=True, **options)(function)
        except RuntimeError:
            # Compilation is lazy, so only the search for a directory can fail here.
            return njit(**options)(function)
        # numba unpickles an index before it checks its age, which raises if an upgrade
        # has renamed an argument's class.
        source = Path(function.__code__.co_filename)
        pattern = f"{source.stem}.{function.__name__}-*.nbi"
        for index in Path(dispatcher.stats.cache_path).glob(pattern):
            with suppress(OSError):
                if index.stat().st_mtime < source.stat().st_mtime:
                    index.unlink()
        return dispatcher

    return compile_function


def configure_mne_numba() -> None:
    """Set ``MNE_USE_NUMBA=false`` if numba cannot cache MNE's compiled functions.

    MNE declares them with ``cache=True`` at first use, which would raise. It has NumPy
    versions of all of them, and worker processes inherit the variable.
    """
    spec = find_spec("mne")
    assert spec and spec.origin
    cache_directory = Path(spec.origin).with_name("__pycache__")
    # A writable install returns here, without the cost of importing numba.
    if cache_directory.is_dir() and os.access(cache_directory, os.W_OK):
        return
    import mne
    from numba import njit

    try:
        # This searches for a cache directory for a file of MNE, and compiles nothing.
        njit(cache=True)(mne.get_config)
    except RuntimeError:
        os.environ.setdefault("MNE_USE_NUMBA", "false")
