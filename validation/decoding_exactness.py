"""Compare the fast solver with refits, and count false positives, on simulated data.

Run ``python validation/decoding_exactness.py``; it takes about five minutes.
``--quick`` runs every step at a tiny size.
"""

import argparse

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from mne_perclearn import SlidingLogisticDiscriminator, cross_val_discriminate
from mne_perclearn.decoding import component_amplitudes

# Trials, channels, fraction of the positive class, C, and the kind of noise.
CASES = [
    (288, 64, 0.5, 1, "white"),
    (288, 64, 0.5, 1, "correlated"),
    (200, 32, 0.5, 1, "heavy-tailed"),
    (150, 128, 0.5, 1, "white"),
    (60, 100, 0.5, 1, "correlated"),
    (100, 20, 0.15, 1, "correlated"),
    (40, 8, 0.5, 1, "white"),
    (60, 20, 0.5, 1000, "correlated"),
]
N_WINDOWS = 8


def simulate_noise(rng, n, p, n_windows, kind="white"):
    """Return trials whose channels are independent, correlated or heavy-tailed."""
    X = rng.normal(size=(n, p, n_windows))
    if kind != "white":
        X = rng.normal(size=(p, p)) / np.arange(1, p + 1) @ X
    if kind == "heavy-tailed":
        X *= rng.lognormal(0, 0.7, (n, 1, n_windows))
    return X / X.std()


def make_model(X, C=1.0):
    """Return a discriminator that takes each sample as a window."""
    times = np.arange(X.shape[2]) / 100
    return SlidingLogisticDiscriminator(window=0, C=C, times=times)


def refit_leave_one_out(x, y, C):
    """Return held-out amplitudes from one scikit-learn fit for each trial."""
    x = (x - x.mean(axis=0)) / (x - x.mean(axis=0)).std()
    reference = LogisticRegression(
        alpha=1 / C, solver="newton-cholesky", tol=1e-12, max_iter=500
    )
    train_masks = ~np.eye(len(y), dtype=bool)
    return [
        x[i] @ reference.fit(x[train], y[train]).coef_[0]
        for i, train in enumerate(train_masks)
    ]


def report_exactness(rng, cases, n_permutations):
    """Print the largest errors of the amplitudes and of both thresholds."""
    print("| Trials × channels | Noise | Positive | C | Amplitudes | Thresholds | Other shuffles (SD) | Same windows significant |")  # fmt: skip # noqa: E501
    print("| --- " * 8 + "|")
    for n, p, fraction, C, kind in cases:
        X, y = (
            simulate_noise(rng, n, p, N_WINDOWS, kind),
            rng.permutation(n) < fraction * n,
        )
        X[y] += np.outer(rng.normal(size=p), np.linspace(0, 1.5, N_WINDOWS)) / p**0.5
        result = cross_val_discriminate(
            make_model(X, C), X, y, n_permutations=n_permutations, random_state=rng
        )
        expected = np.transpose(
            [refit_leave_one_out(X[..., w], y, C) for w in range(N_WINDOWS)]
        )
        null = np.array(
            [
                cross_val_discriminate(
                    make_model(X, C), X, y[order], n_permutations=0
                ).az
                for order in result.permutations
            ]
        )
        thresholds = np.r_[result.threshold, result.threshold_corrected]
        exact = np.sort(np.c_[null, null.max(axis=1)], axis=0)[-(n_permutations // 100)]
        same = np.array_equal(result.az > exact[:-1], result.p_values <= 0.01)
        same &= np.array_equal(result.az > exact[-1], result.p_values_corrected <= 0.01)
        print(
            f"| {n} × {p} | {kind} | {fraction:.0%} | {C} "
            f"| {np.abs(result.amplitudes - expected).max():.0e} "
            f"| {np.abs(thresholds - exact).max():.4f} "
            f"| {(result.null - null).std():.4f} "
            f"| {'yes' if same else 'no'} |"
        )


def report_false_positives(rng, n_studies):
    """Print how often pure noise is significant at 0.05."""
    print("\n| Labels | Noise | Shuffles | Each window | Whole curve |")
    print("| --- " * 5 + "|")
    for order, drift, shuffle in [
        ("random", 0, "streaks"),
        ("random", 0.3, "streaks"),
        ("blocks of 10", 0.3, "streaks"),
        ("blocks of 10", 0.3, "free"),
    ]:
        rates = []
        for _ in range(n_studies):
            X = simulate_noise(rng, 80, 8, 4) + drift * simulate_noise(
                rng, 80, 8, 4
            ).cumsum(axis=0)
            y = (rng.permutation(80) if order == "random" else np.arange(80) // 10) % 2
            options = dict(n_permutations=199, alpha=0.05, shuffle=shuffle)
            result = cross_val_discriminate(
                make_model(X), X, y, random_state=rng, **options
            )
            hits = result.p_values <= 0.05, result.p_values_corrected <= 0.05
            rates.append([hits[0].mean(), hits[1].any()])
        pointwise, familywise = np.mean(rates, axis=0)
        kind = "drifting" if drift else "white"
        print(f"| {order} | {kind} | {shuffle} | {pointwise:.1%} | {familywise:.1%} |")


def report_amplitude_bias(rng, n_subjects):
    """Print the bias of nested and published amplitudes, for noise and for a change."""
    print("\n| Trial amplitudes | Az of noise | Gain × 1.6 | Noise × 0.6 |")
    print("| --- " * 4 + "|")
    y, session = np.arange(576) % 2, np.arange(576) // 288
    for name, nested in [("As published", False), ("Default", True)]:
        az, ratios = [], []
        for _ in range(n_subjects):
            X = simulate_noise(rng, 288, 32, 31, "correlated")
            result = component_amplitudes(
                make_model(X), X, y[:288], nested=nested, random_state=rng
            )
            az.append(roc_auc_score(y[:288], result.amplitudes))
            for gain, level in [(1.6, 1), (1, 0.6)]:
                X = (
                    simulate_noise(rng, 576, 32, 1)
                    * np.where(session, level, 1)[:, None, None]
                )
                X[:, 0, 0] += 1.2 * y * np.where(session, gain, 1)
                result = component_amplitudes(
                    make_model(X), X, y, session, nested=nested, random_state=rng
                )
                cells = result.amplitudes.reshape(2, -1, 2)
                distance = np.diff(cells.mean(axis=1))[:, 0]
                spread = cells.std(axis=1).mean(axis=1)
                ratios.append([distance[1] / distance[0], spread[1] / spread[0]])
        changes = np.reshape(ratios, (-1, 2, 2)).mean(axis=0)
        texts = [f"distance × {a:.1f}, spread × {b:.1f}" for a, b in changes]
        sem = np.std(az, ddof=1) / n_subjects**0.5
        print(f"| {name} | {np.mean(az):.3f} ± {sem:.3f} | {' | '.join(texts)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run at a tiny size")
    quick = parser.parse_args().quick
    cases = [(30, 4, 0.5, 1, "heavy-tailed")] if quick else CASES
    report_exactness(np.random.default_rng(0), cases, 100 if quick else 1000)
    report_false_positives(np.random.default_rng(0), 2 if quick else 400)
    report_amplitude_bias(np.random.default_rng(0), 2 if quick else 14)
