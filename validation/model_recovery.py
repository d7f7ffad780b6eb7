"""Parameter and model recovery of the learning models, on simulated choices.

Usage: python validation/model_recovery.py [N_STUDIES] [--quick]

Each kind generates N_STUDIES studies of 14 subjects in the design of Diaz et al.: 864
trials at two close strengths. Every subject is fitted with every kind.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mne_perclearn.behavior import LEARNING_KINDS, LearningModel
from mne_perclearn.stats import compare_models

N_SUBJECTS, N_TRIALS = 14, 864
# Log-uniform ranges, which differ from the priors. The bias is uniform.
RANGES = {
    "beta": (0.6, 2.4),
    "beta_final": (1.5, 4),
    "alpha": (0.005, 0.1),
    "alpha_positive": (0.005, 0.1),
    "alpha_negative": (0.005, 0.1),
    "rate": (0.01, 0.2),
    "tau": (0.1, 1),
}
MAX_BIAS = 0.4


def sample_parameter(name: str, rng: np.random.Generator) -> float:
    """Return a subject's true value of a parameter."""
    if name == "bias":
        return rng.uniform(-MAX_BIAS, MAX_BIAS)
    return np.exp(rng.uniform(*np.log(RANGES[name])))


def simulate_subjects(
    kind: str, n: int
) -> Iterator[tuple[pd.DataFrame, dict[str, float]]]:
    """Yield each subject's estimates and true values, and each kind's log evidence."""
    rng = np.random.default_rng(LEARNING_KINDS.index(kind))
    names = LearningModel(kind).fit([1, -1], [1, 0]).params_
    for _ in range(n):
        evidence = rng.permutation(np.resize([-37.5, -32.5, 32.5, 37.5], N_TRIALS))
        truth = {name: sample_parameter(name, rng) for name in names}
        choice = LearningModel(kind).simulate(evidence, truth, random_state=rng)
        fits = {k: LearningModel(k).fit(evidence, choice) for k in LEARNING_KINDS}
        table = fits[kind].to_data_frame()
        yield (
            table.assign(truth=truth.values(), converged=fits[kind].converged_),
            {k: fit.log_evidence_ for k, fit in fits.items()},
        )


def format_parameter_rows(kind: str, fits: pd.DataFrame) -> Iterator[str]:
    """Yield a row per parameter."""
    for name, parameter_fits in fits.groupby("parameter", sort=False):
        truth, estimate = parameter_fits["truth"], parameter_fits["estimate"]
        error = (estimate - truth).abs().median() / truth.abs().median()
        r = parameter_fits[["estimate", "truth"]].corr("spearman").iloc[0, 1]
        covered = truth.between(parameter_fits["lower"], parameter_fits["upper"]).mean()
        yield (
            f"| `{kind}` | `{name}` | {r:.2f} | {error:.0%} | {covered:.0%} "
            f"| {parameter_fits['identified'].mean():.0%} |"
        )


def format_model_row(kind: str, evidence: pd.DataFrame) -> str:
    """Return each kind's selection rate per subject, and in brackets per study."""
    subject_winners = evidence.idxmax(axis=1)
    study_winners = np.array(
        [
            compare_models(study)["exceedance"].idxmax()
            for _, study in evidence.groupby(evidence.index // N_SUBJECTS)
        ]
    )
    cells = (
        f"{(subject_winners == k).mean():.0%} ({(study_winners == k).mean():.0%})"
        for k in LEARNING_KINDS
    )
    return f"| `{kind}` | {' | '.join(cells)} |"


def print_recovery_tables(n_studies: int) -> None:
    """Print both tables."""
    parameters = [
        "| Kind | Parameter | Rank r | Typical error | Coverage | Identified |",
        "| --- | --- |" + " --: |" * 4,
    ]
    models = [
        f"| Simulated | {' | '.join(f'`{kind}`' for kind in LEARNING_KINDS)} |",
        "| --- |" + " --: |" * len(LEARNING_KINDS),
    ]
    n_failed = 0
    for kind in LEARNING_KINDS:
        tables, evidence = zip(
            *simulate_subjects(kind, n_studies * N_SUBJECTS), strict=True
        )
        n_failed += sum(not table["converged"].all() for table in tables)
        parameters += format_parameter_rows(kind, pd.concat(tables, ignore_index=True))
        models.append(format_model_row(kind, pd.DataFrame(evidence)))
    print(f"{n_studies * N_SUBJECTS} simulated subjects per kind.", end=" ")
    print(f"Fits of the true kind that did not converge: {n_failed}.")
    print("", *parameters, "", *models, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n_studies", type=int, nargs="?", default=50)
    parser.add_argument("--quick", action="store_true", help="simulate one study")
    arguments = parser.parse_args()
    print_recovery_tables(1 if arguments.quick else arguments.n_studies)
