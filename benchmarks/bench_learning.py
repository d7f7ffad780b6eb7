"""Time ``LearningModel.fit`` beside a plain Python loop with numerical gradients.

The peer maximises the same posterior with SciPy's L-BFGS-B from four starts, as many as
ours begins with, and takes the Laplace evidence from a numerical Hessian. Its loops
work on Python floats, which is the fastest pure-Python form. It gives no per-trial
values, which our time includes. CPU times, one thread.
"""

import argparse
import time
from math import exp, log1p

import numpy as np
from scipy.optimize import minimize
from statsmodels.tools.numdiff import approx_hess
from threadpoolctl import threadpool_limits

from mne_perclearn.behavior import LEARNING_KINDS, LearningModel


def compute_gap_loss(trials, beta, alpha_positive, alpha_negative=None):
    """Return -log likelihood of ``two_rates``, or of ``one_rate``."""
    alpha = (alpha_negative or alpha_positive, alpha_positive)
    gap, loss = [1.0, 1.0], 0.0
    for evidence, choice, reward in trials:
        z = beta * evidence * gap[evidence > 0]
        odds = exp(-abs(z))
        loss += log1p(odds) + (0.0 if (z > 0) == choice else abs(z))
        delta = reward - 1 / (1 + odds)
        gap[choice] *= abs(1 + 2 * alpha[choice] * delta * evidence * evidence)
    return loss


def compute_weight_loss(trials, beta, bias, rate=0.0, beta_final=None, tau=None):
    """Return -log likelihood of ``single_weight``, ``static`` or ``curve``."""
    weight, loss = beta, 0.0
    decay = exp(-1 / (tau * len(trials))) if tau else None
    for evidence, choice, reward in trials:
        z = weight * evidence - bias
        odds = exp(-abs(z))
        loss += log1p(odds) + (0.0 if (z > 0) == choice else abs(z))
        if rate:
            weight += rate * (reward - 1 / (1 + odds))
        elif tau:
            weight = beta_final + (weight - beta_final) * decay
    return loss


def fit_reference(kind, priors, evidence, choice):
    """Return the log likelihood and the log evidence at the best mode found."""
    reward = (choice == (evidence > 0)).astype(float)
    trials = list(zip(evidence.tolist(), choice.tolist(), reward.tolist(), strict=True))
    mean, sd = np.array([(p["mean"], p["sd"]) for p in priors.values()]).T
    to_natural = {"identity": float, "log": exp, "logit": lambda x: 1 / (1 + exp(-x))}

    def compute_loss(x):
        params = {
            name: to_natural[prior["transform"]](value)
            for (name, prior), value in zip(priors.items(), x, strict=True)
        }
        if kind in ("two_rates", "one_rate"):
            return compute_gap_loss(trials, *params.values())
        return compute_weight_loss(trials, **params)

    def compute_objective(x):
        return compute_loss(x) + np.sum(((x - mean) / sd) ** 2) / 2

    starts = np.random.default_rng(0).normal(mean, sd / 2, (4, len(mean)))
    bounds = np.column_stack([mean - 6 * sd, mean + 6 * sd])
    fits = [
        minimize(compute_objective, x, method="L-BFGS-B", bounds=bounds) for x in starts
    ]
    best = min(fits, key=lambda fit: fit.fun)
    curvature = approx_hess(best.x, compute_objective, 1e-3) * np.outer(sd, sd)
    return -compute_loss(best.x), -best.fun - np.linalg.slogdet(curvature)[1] / 2


def run_benchmark(sizes):
    """Print the table, for each (n_trials, n_observers) in ``sizes``."""
    print(
        "| Kind | Trials | Ours (ms) | Plain loop (ms) | Ratio | Largest difference |"
    )
    print("| --- | --: | --: | --: | --: | --: |")
    true_params = {"beta": 0.8, "beta_final": 2.2, "tau": 0.4, "bias": 0.1}
    for n_trials, n_observers in sizes:
        rng = np.random.default_rng(n_trials)
        evidence = rng.choice([-37.5, -32.5, 32.5, 37.5], n_trials) / 37.5
        observers = [
            LearningModel("curve").simulate(evidence, true_params, random_state=rng)
            == 1
            for _ in range(n_observers)
        ]
        for kind in LEARNING_KINDS:
            model = LearningModel(kind).fit(evidence, observers[0])
            seconds, difference = np.zeros(2), 0.0
            for choice in observers:
                start = time.process_time()
                model.fit(evidence, choice)
                middle = time.process_time()
                expected = fit_reference(kind, model.priors_, evidence, choice)
                seconds += middle - start, time.process_time() - middle
                actual = np.array([model.log_likelihood_, model.log_evidence_])
                difference = max(difference, *np.abs(actual - expected))
            assert difference < 0.01, (kind, n_trials, difference)
            fit_ms, reference_ms = 1e3 * seconds / n_observers
            print(
                f"| {kind} | {n_trials:,} | {fit_ms:.1f} | {reference_ms:.0f} "
                f"| {reference_ms / fit_ms:.0f}× | {difference:.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fit one short session")
    quick = parser.parse_args().quick
    with threadpool_limits(1):
        run_benchmark([(250, 1)] if quick else [(250, 5), (864, 5), (20_000, 1)])
