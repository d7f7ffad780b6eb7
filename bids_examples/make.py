"""Simulate the example studies again, and convert them."""

import shutil
from functools import partial
from pathlib import Path

from mne_perclearn import convert_to_bids, simulation

STUDIES = {
    "facecar": partial(
        simulation.simulate_facecar_study,
        n_subjects=2,
        n_sessions=2,
        n_trials=40,
        n_channels=8,
        sfreq=80,
    ),
    "glass": partial(
        simulation.simulate_glass_study,
        n_subjects=4,
        n_days=2,
        n_blocks=2,
        n_repeats=12,
    ),
}


def regenerate_examples() -> None:
    """Replace each study's ``source`` and ``bids`` directories."""
    for name, simulate in STUDIES.items():
        study_dir = Path(__file__).parent / name
        source, bids = study_dir / "source", study_dir / "bids"
        for directory in filter(Path.exists, (source, bids)):
            shutil.rmtree(directory)
        simulate(source)
        convert_to_bids(source, bids)
        # The converter's manifest contains machine-specific modification times.
        shutil.rmtree(bids / ".perclearn")


if __name__ == "__main__":
    regenerate_examples()
