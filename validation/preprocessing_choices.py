"""Measure the effect of the preprocessing defaults, and the eye artefact residuals.

    python validation/preprocessing_choices.py [DATA_DIRECTORY] [--quick]

The directory, by default MNE_PERCLEARN_TEST_DATA, contains the public recordings:
``motor64/S001R*.edf`` and ``facehouse/subject*/session*/run*.vhdr``. ``--quick`` runs
every step on one simulated subject and one simulated run, and needs no directory.
"""

import argparse
import os
from pathlib import Path

import mne
import numpy as np
import pandas as pd

from mne_perclearn import (
    EOGCalibrationRegressor,
    SlidingLogisticDiscriminator,
    cross_val_discriminate,
    simulation,
)
from mne_perclearn.preprocessing import Cleaning, clean_session

EYE_PATTERNS = ["blink", "horizontal", "vertical"]


def print_table(title, rows):
    """Print dictionaries as a Markdown table."""
    print(f"\n## {title}\n")
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print(f"| {' | '.join(map(str, cells))} |")


def read_runs(paths, markers):
    """Return each recording, and a trial for each of these markers."""
    runs = []
    for path in sorted(paths):
        raw = mne.io.read_raw(path, preload=True)
        events = raw.annotations.to_data_frame(time_format=None)
        events = events[events["description"].isin(markers)]
        runs.append((raw, events.assign(run=path.stem, trial=range(len(events)))))
    return runs


def compute_az_curve(runs, **settings):
    """Return the leave-one-out Az by window, and the number of trials kept."""
    session = clean_session(runs, Cleaning(-0.125, 1.025, **settings))
    epochs = session.epochs["stimulus"]
    result = cross_val_discriminate(
        SlidingLogisticDiscriminator(tmin=-0.1, tmax=1.0),
        epochs,
        epochs.metadata["description"],
        n_permutations=0,
    )
    return pd.Series(result.az, result.times), len(epochs)


def compare_highpass(runs):
    """Yield Az in the windows that end before the stimulus, where 0.5 is expected."""
    for highpass in (0.1, 0.5):
        az, _ = compute_az_curve(runs, highpass=highpass)
        yield {
            "High-pass": f"{highpass} Hz",
            "Mean Az before the stimulus": f"{az[az.index < -0.025].mean():.2f}",
            "Peak Az": f"{az.max():.2f}",
            "At": f"{az.idxmax():.2f} s",
        }


def read_face_sessions(data_directory):
    """Yield the name and the runs of each faces-against-houses session."""
    markers = ["Stimulus/S  1", "Stimulus/S  2"]
    for directory in sorted(data_directory.glob("facehouse/subject*/session*")):
        runs = read_runs(directory.glob("*.vhdr"), markers)
        yield f"{directory.parent.name}, {directory.name}", runs


def compare_rejection(sessions):
    """Yield peak Az with the defaults, and with each of the paper's two settings."""
    for name, runs in sessions:
        (default, n_kept), (unrejected, n_all), (high_cutoff, _) = (
            compute_az_curve(runs, reference="recorded", **settings)
            for settings in ({}, {"reject": 0}, {"highpass": 0.5})
        )
        yield {
            "Recording": name,
            "Trials": n_all,
            "Dropped": n_all - n_kept,
            "Defaults": f"{default.max():.3f}",
            "All trials kept": f"{unrejected.max():.3f}",
            "0.5 Hz": f"{high_cutoff.max():.3f}",
        }


def measure_eye_residuals(n_channels, method, n_subjects):
    """Yield the fraction of each simulated topography that remains after cleaning."""
    peak, rms = [], []
    for subject in (f"{number:02d}" for number in range(1, n_subjects + 1)):
        calibration = simulation.simulate_calibration(subject, n_channels=n_channels)
        calibration.set_eeg_reference("average")
        fields = simulation.simulate_topographies(subject, n_channels=n_channels)
        fields = fields[[*EYE_PATTERNS, "early", "late"]].T
        eyes = EOGCalibrationRegressor(method=method).fit(calibration)
        residual = eyes.transform(fields.to_numpy())
        peak.append(np.abs(residual).max(axis=1) / fields.abs().max(axis=1))
        rms.append(np.linalg.norm(residual, axis=1) / fields.pow(2).sum(axis=1) ** 0.5)
    for measure, fractions in (
        ("Peak", pd.DataFrame(peak)),
        ("RMS", pd.DataFrame(rms)),
    ):
        yield (
            {"Channels": n_channels, "Method": method, "Measure": measure}
            | {
                kind.title(): f"{values.mean():.1%} ({values.max():.1%})"
                for kind, values in fractions[EYE_PATTERNS].items()
            }
            | {
                name.title(): f"{fractions[name].mean():.0%}"
                for name in ("early", "late")
            }
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    default_directory = os.environ.get("MNE_PERCLEARN_TEST_DATA")
    parser.add_argument(
        "data_directory", nargs="?", type=Path, default=default_directory
    )
    parser.add_argument("--quick", action="store_true", help="run at a tiny size")
    args = parser.parse_args()
    if not (args.quick or args.data_directory):
        parser.error("pass data_directory, or set MNE_PERCLEARN_TEST_DATA")
    mne.set_log_level("ERROR")
    print_table(
        "Residual after eye cleaning: mean (worst subject)",
        [
            row
            for n_channels in (32, 64)
            for method in ("difference", "pca")
            for row in measure_eye_residuals(
                n_channels, method, 1 if args.quick else 14
            )
        ],
    )
    if args.quick:
        trials = simulation.simulate_trials(1, 1, 40)
        raw = simulation.simulate_raw(trials)
        runs = [(raw, trials.assign(description=trials["category"]))]
        sessions = [("simulated", runs)]
    else:
        runs = read_runs(args.data_directory.glob("motor64/*.edf"), ["T1", "T2"])
        sessions = read_face_sessions(args.data_directory)
    print_table("High-pass filter", list(compare_highpass(runs)))
    print_table("Peak Az by rejection setting", list(compare_rejection(sessions)))
