"""Nesting, recovery and coverage of the uncertainty models and psychometric functions.

Usage: python validation/uncertainty_recovery.py [N_OBSERVERS] [--quick]
"""

import argparse
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import spearmanr

from mne_perclearn import PsychometricFunction, UncertaintyModel
from mne_perclearn.behavior import UNCERTAINTY_KINDS

ANGLES = np.array([23, 32, 38, 41, 43, 47, 49, 52, 58, 67.0])
SIGNALS = [0.05, 0.09, 0.16, 0.28, 0.48]
STIMULI = [(a, 1.0) for a in ANGLES] + [(a, s) for a in (0, 90) for s in SIGNALS]
NESTED = [
    ("single_simple", "double_simple"),
    ("double_simple", "single_full"),
    ("single_full", "double_full"),
]


def tabulate_fit(
    truth: Mapping[str, float], fit: object, **labels: object
) -> pd.DataFrame:
    """Return a fit's table with a column of the true values."""
    table = fit.to_data_frame()
    table["truth"] = table["parameter"].map(truth)
    return table.dropna(subset="truth").assign(converged=fit.converged_, **labels)


def recover_uncertainty(
    n_repeats: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, float]:
    """Fit one observer; also return the largest violation of the models' nesting."""
    mu, alpha, beta, delta = rng.uniform([42, 120, 5, 5], [50, 300, 8, 14])
    X = np.repeat(STIMULI, n_repeats, axis=0)
    sigma = alpha * np.exp(-beta * X[:, 1])
    y = rng.normal(X[:, 0], sigma) > rng.normal(mu, delta, len(X))
    fits = {kind: UncertaintyModel(kind).fit(X, y) for kind in UNCERTAINTY_KINDS}
    violation = max(
        fits[a].log_likelihood_ - fits[b].log_likelihood_ for a, b in NESTED
    )
    totals = zip(X[:, 1], np.hypot(sigma, delta), strict=True)
    truths = {
        "double_simple": dict(mu=mu, alpha=alpha, beta=beta, delta=delta),
        "double_full": {f"total_sd_{level:g}": sd for level, sd in totals},
    }
    tables = [
        tabulate_fit(t, fits[k], model=f"`{k}`", trials=len(X))
        for k, t in truths.items()
    ]
    fixed = UncertaintyModel("single_simple").fit(
        X, rng.normal(X[:, 0], alpha * np.exp(-beta / 2 * X[:, 1])) > mu
    )
    truth = dict(mu=mu, alpha=alpha, beta=beta / 2)
    tables.append(tabulate_fit(truth, fixed, model="`single_simple`", trials=len(X)))
    return pd.concat(tables), violation


def recover_psychometric(n_repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    """Fit one observer with each kind of interval."""
    threshold, sd, lapse = rng.uniform([42, 4, 0], [50, 14, 0.04])
    slope = (1 - 2 * lapse) / (sd * np.sqrt(2 * np.pi))
    truth = dict(threshold=threshold, sd=sd, slope=slope, lapse=lapse)
    x = np.repeat(ANGLES, n_repeats)
    y = rng.random(len(x)) < lapse + (1 - 2 * lapse) * ndtr((x - threshold) / sd)
    return pd.concat(
        tabulate_fit(
            truth,
            PsychometricFunction(n_bootstrap=n).fit(x, y),
            model=f"Psychometric, {name}",
            trials=len(x),
        )
        for name, n in (("profile", 0), ("bootstrap", 1000))
    )


def summarize_fits(fits: pd.DataFrame) -> list[str]:
    """Return the relative bias, rank correlation, coverage and identified rate."""
    truth, estimate = fits["truth"].to_numpy(), fits["estimate"].to_numpy()
    return [
        f"{np.median(estimate - truth) / np.median(truth):+z.0%}",
        f"{spearmanr(estimate, truth).statistic:.2f}",
        f"{((fits['lower'] <= truth) & (truth <= fits['upper'])).mean():.1%}",
        f"{fits['identified'].mean():.0%}",
    ]


def print_recovery_table(n_observers: int) -> None:
    """Print the table."""
    rng = np.random.default_rng(0)
    repeats = np.repeat([24, 120], n_observers)
    tables, violations = zip(
        *(recover_uncertainty(n, rng) for n in repeats), strict=True
    )
    fits = pd.concat([*tables, *(recover_psychometric(n, rng) for n in repeats)])
    print(f"{n_observers} simulated observers at each size.", end=" ")
    print(f"Fits that did not converge: {(~fits['converged']).mean():.1%}.", end=" ")
    print(f"Largest shortfall against a nested model: {max(0, *violations):.1g} nats.")
    print("Each cell has 24 trials per stimulus, then 120.\n")
    print("| Model | Parameter | Bias | Rank r | Coverage | Identified |")
    print("| --- | --- |" + " --: |" * 4)
    for (model, name), parameter_fits in fits.groupby(
        ["model", "parameter"], sort=False
    ):
        sizes = (
            summarize_fits(size_fits)
            for _, size_fits in parameter_fits.groupby("trials")
        )
        cells = map(", ".join, zip(*sizes, strict=True))
        print(f"| {model} | `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n_observers", type=int, nargs="?", default=500)
    parser.add_argument("--quick", action="store_true", help="simulate five observers")
    arguments = parser.parse_args()
    print_recovery_table(5 if arguments.quick else arguments.n_observers)
