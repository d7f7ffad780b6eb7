"""Which findings does the report make when one effect is planted in simulated EEG?

Each study has 14 subjects and 3 sessions of 288 trials on 16 channels. Curves, peaks
and amplitudes are decoded from its epochs by analyze_study.

    python validation/planted_findings.py [STUDY_COUNT] [--quick]
"""

import argparse
from collections.abc import Iterator

import mne
import pandas as pd

from mne_perclearn import analyze_study, simulation

CONFIG = {"task": "facecar", "analysis": {"step": 0.02, "n_permutations": 0}}
PLANTED = {
    "Late gain × 1.6": dict(late_gain=1.6),
    "Late noise × 0.6": dict(late_noise=0.6),
    "Early gain × 1.6": dict(early_gain=1.6),
    "Learning, and right against wrong after feedback": dict(learning=1.5),
    "Link to the choice, and a graded signal": dict(link=0.5, feedback="graded"),
}
# The hypothesis, the component and the sign of the estimate.
CLAIMS = {
    "Late stronger": ("discriminability", "late", 1),
    "Early stronger": ("discriminability", "early", 1),
    "Late gain": ("gain", "late", 1),
    "Late less noise": ("noise", "late", -1),
    "Link": ("choice_association", "late", 1),
    "Graded error": ("prediction_error", "", 1),
}


def iterate_epochs(
    trials: pd.DataFrame, lock: str, seed: int
) -> Iterator[mne.BaseEpochs]:
    """Yield each subject's simulated epochs."""
    for _, subject_trials in trials.groupby("subject"):
        yield simulation.simulate_epochs(
            subject_trials,
            n_channels=16,
            lock=lock,
            tmin=0.05,
            tmax=0.65,
            random_state=seed,
        )


def evaluate_claims(planted: dict, seed: int, **size: int) -> dict[str, bool]:
    """Return whether one simulated study supports each of ``CLAIMS``."""
    effects = simulation.Effects.none(**{"feedback": "outcome", **planted})
    # With two similar strengths, |δ| has too little variance within an outcome.
    strengths = (15, 25, 35, 45) if "link" in planted else (32.5, 37.5)
    trials = simulation.simulate_trials(
        effects=effects, strengths=strengths, random_state=seed, **size
    )
    epochs = {
        lock: iterate_epochs(trials, lock, seed) for lock in ("stimulus", "feedback")
    }
    findings = analyze_study(trials, epochs, config=CONFIG).findings
    findings = findings.fillna({"component": ""})
    claims = {}
    for claim, (hypothesis, component, sign) in CLAIMS.items():
        is_match = findings["hypothesis"].eq(hypothesis) & findings["component"].eq(
            component
        )
        (finding,) = findings[is_match].itertuples()
        claims[claim] = (
            finding.conclusion == "supported" and sign * finding.estimate > 0
        )
    return claims


def main() -> None:
    """Print in how many studies each claim is made."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study_count", nargs="?", type=int, default=10)
    parser.add_argument("--quick", action="store_true", help="one small study")
    arguments = parser.parse_args()
    size = dict(n_subjects=2, n_sessions=2, n_trials=80) if arguments.quick else {}
    study_count = 1 if arguments.quick else arguments.study_count
    mne.set_log_level("ERROR")
    print(f"| Planted | {' | '.join(CLAIMS)} |\n" + "| --- " * (len(CLAIMS) + 1) + "|")
    for index, (name, planted) in enumerate(PLANTED.items()):
        seeds = range(100 * index, 100 * index + study_count)
        counts = pd.DataFrame(evaluate_claims(planted, s, **size) for s in seeds).sum()
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)
        if arguments.quick:
            break


if __name__ == "__main__":
    main()
