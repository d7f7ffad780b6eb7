"""Simulate a study, convert it and analyse it."""

from pathlib import Path
from typing import Literal

import joblib

from .. import io, simulation
from .._errors import InputError
from .._files import read_json, write_json
from ._run import RunResult, run_pipeline

_MAX_DEFAULT_JOBS = 4


def run_demo(
    folder: str | Path,
    study: Literal["facecar", "glass"] = "facecar",
    *,
    full: bool = False,
    n_jobs: int | None = None,
) -> RunResult:
    """Simulate a lab's files in ``folder/source``, and analyse them in ``folder/bids``.

    Parameters
    ----------
    folder : path-like
        A new directory, or that of the same demo, which is then resumed.
    study : "facecar" | "glass"
        After Diaz et al. 2017, with EEG, or Yang et al. 2014, without.
    full : bool
        Whether to simulate a study of the paper's size.
    n_jobs : int | None
        Number of processes; by default one per core, up to four.

    Returns
    -------
    result : RunResult
        The report's path, and what ran.
    """
    root = Path(folder)
    source, bids, state_file = root / "source", root / "bids", root / ".demo.json"
    n_jobs = n_jobs or min(joblib.cpu_count(), _MAX_DEFAULT_JOBS)
    arguments = {"study": study, "full": full}
    state = read_json(state_file) if state_file.exists() else {}
    if (source.exists() or bids.exists()) and state.get("asked") != arguments:
        raise InputError(
            f"{root} already holds a source or bids directory that is not from this "
            "demo. Name a new directory."
        )
    if not (state.get("simulated") and source.exists()):
        write_json(state_file, {"asked": arguments})
        if study == "glass":
            simulation.simulate_glass_study(source, full=full)
        else:
            simulation.simulate_facecar_study(
                source, full=full, n_jobs=n_jobs, overwrite=True
            )
        write_json(state_file, {"asked": arguments, "simulated": True})
    io.convert_to_bids(source, bids, n_jobs=n_jobs)
    return run_pipeline(bids, n_jobs=n_jobs)
