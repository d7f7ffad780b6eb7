"""Write each format of output to a file, and read it back."""

from pathlib import Path
from typing import Any

import mne

from .. import io, preprocessing
from .._files import write_json
from ..io.derivatives._discriminations import save_discrimination
from ..io.derivatives._fits import save_model_fits
from ..steps._step import OutputSpec, Unit


def write_output(
    path: Path, spec: OutputSpec, value: Any, sidecar: dict[str, Any]
) -> None:
    """Write a value with its sidecar; the ``*`` in a path of figures is their name."""
    match spec.format:
        case "table":
            io.write_table(path, value, sidecar)
        case "discrimination":
            save_discrimination(path, value, sidecar)
        case "fits":
            save_model_fits(path, value, sidecar)
        case "report":
            value.save(path, open_browser=False, overwrite=True)
        case "figures":
            for name, svg in value.items():
                path.with_name(path.name.replace("*", name)).write_bytes(svg)
        case "evokeds":
            mne.write_evokeds(path, value)
        case "window_means":
            value.save(path, fmt="double")
        case _:
            value.save(path)
    if path.suffix == ".fif":
        write_json(path.with_suffix(".json"), sidecar)


def read_output(path: Path, spec: OutputSpec) -> Any:
    """Read a value that `write_output` wrote."""
    match spec.format:
        case "discrimination":
            return io.read_discrimination(path)
        case "fits":
            return io.read_model_fits(path)
        case "evokeds":
            return mne.read_evokeds(path, proj=False)
        case "epochs" | "window_means":
            return mne.read_epochs(path)
        case "eyes":
            return preprocessing.read_eog_calibration(path)
    return io.read_table(path)


def get_report_path(directory: Path, spec: OutputSpec, subject: str | None) -> Path:
    """Return the path of a report, or the glob pattern of its figures."""
    prefix = str(Unit(subject))
    if spec.format == "figures":
        return directory / "figures" / f"{prefix}_*.svg"
    return directory / (f"{prefix}.html" if subject else "index.html")
