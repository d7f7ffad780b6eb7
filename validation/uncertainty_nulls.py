"""How often does the report claim each of Yang et al.'s findings, true or not?

Each study is a simulated one of the paper's size, 26 subjects with 480 trials in each
test, without the training days. The fits, the tests and the sentences are those
of analyze_study.

    python validation/uncertainty_nulls.py [STUDY_COUNT] [N_JOBS] [--quick]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from joblib import Parallel, delayed

from mne_perclearn import analyze_study, simulation

CONFIG = {
    "task": "glass",
    "trials": {"boundary": 45, "positive": "concentric", "sessions": ["pre", "post"]},
    "analysis": {"between": "group"},
}
STUDIES = {
    "As in the paper": {},
    "No group difference": {"group_difference": False},
    "No learning": {"learning": False},
}
# A claim counts if any test with this term, in any cell, is significant.
CLAIMS = {
    "σ changed in a group": ("log_sigma", "change"),
    "σ changed in the signal group": ("log_sigma", "change[group=signal]"),
    "The same, by the paper's ANOVA": ("sigma_signal", "session"),
    "δ changed in a group": ("delta", "change"),
    "δ changed in the signal group": ("delta", "change[group=signal]"),
    "The groups differ in the change of σ": ("log_sigma", "session:group"),
    "The groups differ in the change of δ": ("delta", "session:group"),
    "The groups differ in the change of μ": ("mu", "session:group"),
    "The groups differ in transfer": ("test_accuracy", "session:condition:group"),
}


def _simulate_trials(seed: list[int], options: dict) -> pd.DataFrame:
    with TemporaryDirectory() as directory:
        truth = simulation.simulate_glass_study(
            directory, full=True, n_days=0, random_state=seed, **options
        )
        logs = pd.concat(
            pd.read_csv(Path(directory, "logs", f"S{subject}_{session}.csv")).assign(
                subject=subject, session=session, group=group
            )
            for subject, session, group in truth[
                ["subject", "session", "group"]
            ].to_numpy()
        )
    names = dict(stimulus_set="condition", pattern="category", key="choice")
    names |= dict(spiral_angle="feature", signal_percent="strength")
    trials = logs[["subject", "session", "group", *names]].rename(columns=names)
    return trials.replace({"choice": {"f": "radial", "j": "concentric"}})


def _evaluate_claims(seed: list[int], options: dict) -> dict[str, bool]:
    results = analyze_study(_simulate_trials(seed, options), config=CONFIG)
    tests = results.tests
    significant = tests[tests["p_corrected"].fillna(tests["p"]) < 0.05]
    claims = {
        claim: any(
            row.analysis == analysis and term in (row.term, row.term.partition("[")[0])
            for row in significant.itertuples()
        )
        for claim, (analysis, term) in CLAIMS.items()
    }
    # This sentence combines several findings, so only the rendered text has it.
    has_dissociation = "That is the dissociation" in results._repr_html_()
    return claims | {"The paper's dissociation": has_dissociation}


def main() -> None:
    """Print the proportion of each kind of study in which each claim is made."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study_count", nargs="?", type=int, default=200)
    parser.add_argument("n_jobs", nargs="?", type=int, default=-1)
    parser.add_argument("--quick", action="store_true", help="one small study per kind")
    arguments = parser.parse_args()
    study_count, n_jobs, size = arguments.study_count, arguments.n_jobs, {}
    if arguments.quick:
        study_count, n_jobs, size = 1, 1, {"n_subjects": 4}
    rates = {
        name: pd.DataFrame(
            Parallel(n_jobs)(
                delayed(_evaluate_claims)([kind, seed], options | size)
                for seed in range(study_count)
            )
        ).mean()
        for kind, (name, options) in enumerate(STUDIES.items())
    }
    print(f"| Claim, of {study_count} studies each | {' | '.join(rates)} |")
    print("| --- " * (len(rates) + 1) + "|")
    for claim, row in pd.DataFrame(rates).iterrows():
        print(f"| {claim} | {' | '.join(f'{rate:.1%}' for rate in row)} |")


if __name__ == "__main__":
    main()
