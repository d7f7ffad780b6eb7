"""Time the discriminator beside MNE's sliding and generalising estimators.

The discriminator is timed end to end, from an array of epochs to the result. MNE gets
precomputed, scaled window means, and uses the fastest scikit-learn solver at its
default tolerance. It is timed on 12 folds of 20 windows and scaled to all folds and
windows, and by 1,001 for the shuffles. Times are CPU seconds on one thread, the minimum
of a few repeats. The data are simulated. ``--quick`` runs every step at a tiny size;
its ratios are not meaningful.
"""

import argparse
import time
import tracemalloc
import warnings

import mne
import numpy as np
from mne.decoding import GeneralizingEstimator, SlidingEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut
from threadpoolctl import threadpool_limits

import mne_perclearn as pl

SHAPES = [(288, 64), (150, 128), (1200, 32), (90, 20), (400, 306)]
SOLVERS = ["lbfgs", "liblinear", "newton-cholesky", "newton-cg"]
# liblinear is MNE's fastest solver at 90 × 20, so omitting it inflates ratios.
warnings.filterwarnings("ignore", "The solver 'liblinear' was deprecated")
TIMES = np.arange(-32, 258) / 250
MODEL = pl.SlidingLogisticDiscriminator(tmin=-0.1, tmax=1.0, times=TIMES)


def simulate_epochs(n, p, correlated):
    """Return noise with a component at 0.4 s, and its labels."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, p, len(TIMES))), rng.permutation(n) % 2
    if correlated:
        X = rng.normal(size=(p, p)) / np.arange(1, p + 1) ** 0.8 @ X
    time_course = np.exp(-(((TIMES - 0.4) / 0.08) ** 2))
    X[y == 1] += 0.3 * X.std() * np.outer(rng.normal(size=p) / p**0.5, time_course)
    return X, y


def measure_seconds(function, repeats=3):
    """Return the minimum CPU time of ``repeats`` calls."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds)


def measure_mne_seconds(X, y, wrapper, n_windows, n_folds):
    """Return MNE's time for leave-one-out in all windows, with its fastest solver."""
    centres = np.arange(-10, 101) / 100
    means = np.stack([X[..., abs(TIMES - t) <= 0.025].mean(-1) for t in centres], -1)
    means -= means.mean(axis=0)
    means /= means.std(axis=(0, 1))
    subset = means[..., np.linspace(0, 110, n_windows).astype(int)]
    tested = means if wrapper is GeneralizingEstimator else subset

    def fit_folds(solver):
        for i in range(n_folds):
            estimator = wrapper(LogisticRegression(solver=solver, max_iter=1000))
            estimator.fit(np.delete(subset, i, axis=0), np.delete(y, i))
            estimator.decision_function(tested[[i]])

    seconds = min(
        measure_seconds(lambda s=solver: fit_folds(s), 2) for solver in SOLVERS
    )
    return seconds * len(y) / n_folds * len(centres) / n_windows


def print_row(label, mne_seconds, our_seconds):
    """Print one comparison."""
    times = f"{mne_seconds:,.0f} | {our_seconds:.3g}"
    print(f"| {label} | {times} | {mne_seconds / our_seconds:,.0f}× |", flush=True)


def compare_shape(n, p, correlated, with_variants, sample_size):
    """Print the rows of one shape."""
    X, y = simulate_epochs(n, p, correlated)
    n_windows, n_folds = sample_size
    name = f"{n:,} × {p}, {'correlated' if correlated else 'white'}"

    def make_call(n_permutations, **options):
        return lambda: pl.cross_val_discriminate(
            MODEL, X, y, n_permutations=n_permutations, random_state=0, **options
        )

    mne_seconds = measure_mne_seconds(X, y, SlidingEstimator, n_windows, n_folds)
    print_row(f"{name}: leave-one-out", mne_seconds, measure_seconds(make_call(0), 5))
    print_row(
        f"{name}: with 1,000 shuffles",
        1001 * mne_seconds,
        measure_seconds(make_call(1000), 1 + (p < 100)),
    )
    if not with_variants:
        return
    runs = dict(cv=LeaveOneGroupOut(), groups=np.arange(n) * 4 // n)
    by_run = measure_seconds(make_call(1000, **runs), 1)
    print_row(
        f"{name}: four runs as folds, 1,000 shuffles",
        1001 * mne_seconds * 4 / n,
        by_run,
    )
    mne_seconds = measure_mne_seconds(
        X, y, GeneralizingEstimator, n_windows, n_folds // 4 or 1
    )
    print_row(
        f"{name}: generalisation",
        mne_seconds,
        measure_seconds(lambda: pl.cross_val_generalize(MODEL, X, y)),
    )


def run_benchmark(shapes, sample_size):
    """Print the table, and the peak memory for the first shape."""
    mne.set_log_level("ERROR")
    X, y = simulate_epochs(*shapes[0], correlated=True)
    pl.cross_val_discriminate(MODEL, X, y, n_permutations=99)  # triggers compilation
    tracemalloc.start()
    pl.cross_val_discriminate(MODEL, X, y)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print("| Trials × channels, noise: work | MNE (s) | Ours (s) | Ratio |")
    print("| --- " * 4 + "|")
    for shape in shapes:
        for correlated in (True, False) if shape in SHAPES[:3] else (True,):
            compare_shape(*shape, correlated, shape == shapes[0], sample_size)
    print(
        f"\nThe first shape with 1,000 shuffles allocates {megabytes:.0f} MB at most."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run at a tiny size")
    with threadpool_limits(1):
        if parser.parse_args().quick:
            MODEL.set_params(step=0.4)
            run_benchmark([(48, 3)], (1, 1))
        else:
            run_benchmark(SHAPES, (20, 12))
