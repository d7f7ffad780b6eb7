"""Time BIDS to report beside mne-bids-pipeline, which must be installed.

Both get the same simulated study, one process and one thread. The peer filters,
references, cuts epochs, averages, decodes with five folds at the same 111 times (with
generalisation), and writes its reports. It has no ICA, SSP, time-frequency analysis,
noise covariance or source step to do. Ours leaves one trial out, and also does the eye
patterns, the learning models and the group tests. For the nearest equal work it gets no
feedback markers and runs no permutations; its defaults, with both, are timed too.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

from bench_commands import COMMAND, measure_command

from mne_perclearn import convert_to_bids, simulation

PEER_CONFIG = """
bids_root, deriv_root = {bids!r}, {output!r}
task, ch_types = "facecar", ["eeg"]
eeg_template_montage = "easycap-M1"
l_freq, h_freq = 0.1, 33.0  # it decimates in place of averaging windows
epochs_tmin, epochs_tmax, epochs_decim, baseline = -0.1, 1.0, 10, None
conditions = ["stimulus/face", "stimulus/car"]
contrasts = [("stimulus/face", "stimulus/car")]
decoding_time_generalization = True
noise_cov, run_source_estimation, n_jobs = "ad-hoc", False, 1
"""
ONE_THREAD = dict(
    OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg", TQDM_DISABLE="1"
)


def compare_pipelines(directory):
    """Print the time and peak memory of each pipeline."""
    source, bids = directory / "source", directory / "bids"
    reduced_bids = directory / "reduced_bids"
    simulation.simulate_facecar_study(
        source, n_subjects=2, n_sessions=2, n_channels=64, sfreq=1000
    )
    convert_to_bids(source, bids)
    study = tomllib.loads((source / "perclearn.toml").read_text("utf-8"))
    feedback = study["events"].pop("feedback")
    study["events"]["ignore"] = [*feedback["correct"], *feedback["incorrect"]]
    convert_to_bids(source, reduced_bids, study | {"analysis": {"n_permutations": 0}})
    config = directory / "peer.py"
    config.write_text(
        PEER_CONFIG.format(bids=str(reduced_bids), output=str(directory / "peer")),
        "utf-8",
    )
    commands = {
        "mne-bids-pipeline": [
            Path(sys.executable).with_name("mne_bids_pipeline"),
            config,
        ],
        "Ours, nearest equal work": [*COMMAND, "run", reduced_bids],
        "Ours, with feedback epochs and 1,000 shuffles": [*COMMAND, "run", bids],
    }
    results = {
        name: measure_command(*command, **ONE_THREAD)
        for name, command in commands.items()
    }
    print("| | Seconds | Peak MB | Ratio |\n" + "| --- " * 4 + "|")
    for name, (seconds, megabytes) in results.items():
        ratio = results["mne-bids-pipeline"][0] / seconds
        print(f"| {name} | {seconds:.1f} | {megabytes:,.0f} | {ratio:.1f}× |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        compare_pipelines(Path(directory))
