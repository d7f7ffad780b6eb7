"""How often does each group test reject in simulated studies with no such effect?

Each study has 14 subjects and 3 sessions of 288 trials. Subjects differ in their
slopes. The true source amplitudes replace the decoded ones, so that hundreds of
studies take minutes; the learning model and all tests are the pipeline's.

    python validation/null_rates.py [STUDY_COUNT] [--quick]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import mannwhitneyu

from mne_perclearn import LearningModel, StudyResults, io, simulation
from mne_perclearn.analyses._evaluation import make_statistics_step
from mne_perclearn.analyses._registry import load_analyses
from mne_perclearn.pipeline._memory_store import MemoryStore
from mne_perclearn.steps import Output, OutputSpec, StepContext
from mne_perclearn.steps._context import StudyInputs
from mne_perclearn.steps._step import Unit
from mne_perclearn.study._design import StudyDesign

KEY = ["subject", "session", "run", "trial"]
# The feedback activity depends on the outcome, which confounds the quartile tests.
NULL_EFFECTS = simulation.Effects.none(feedback="outcome")
FAMILIES = {
    "Accuracy": ("accuracy", "session"),
    "Response time": ("response_time", "session"),
    "Peak Az": ("peak_az", "session"),
    "Peak Az by component": ("peak_az", "session:component"),
    "Peak Az of Late": ("peak_az", "session[late]"),
    "Peak time": ("peak_time", "session"),
    "Distance of the means": ("mean_distance", "session"),
    "Spread": ("spread", "session"),
    "Accuracy by group": ("accuracy", "session:group"),
    "Cluster test": ("az_change", "cluster"),
    "Choice link, within stimulus": ("choice_regression_within_stimulus", "late"),
    "DV link, within stimulus": ("dv_regression_within_stimulus", "late"),
    "Graded prediction error": ("graded_prediction_error", "abs_delta"),
    "Choice link, as published": ("choice_regression", "late"),
    "DV link, as published": ("dv_regression", "late"),
    "Quartile 4 against 3, as published": ("prediction_error", "q4-q3"),
}


def analyze_true_amplitudes(
    trials: pd.DataFrame, seed: int = 0, groups: dict[str, str] | None = None
) -> StudyResults:
    """Run the group statistics on the true amplitudes of simulated ``trials``."""
    store, analyses = MemoryStore(), load_analyses()
    for (level, desc, suffix), table in _make_participant_tables(trials, seed).items():
        spec = OutputSpec(level, desc, suffix, "")
        for key, rows in table.groupby(KEY[: 1 + (level == "session")]):
            store.add_output(Output(spec, rows), Unit(*key))
    sessions = {label: float(label) for label in trials["session"].unique()}
    design = StudyDesign(
        ("car", "face"),
        sessions,
        trials["strength"].max(),
        groups=groups or {},
        amplitude_columns={"early": "early", "late": "late"},
    )
    recorded = dict.fromkeys(trials["subject"], dict.fromkeys(sessions, True))
    inputs = StudyInputs(io.Study(task="facecar"), design, trials, "null", recorded)
    step = make_statistics_step(analyses)
    store.run_step(
        StepContext(inputs, store, step, Unit(), raises_unexpected_errors=True)
    )
    return StudyResults(store, inputs, analyses)


def _make_participant_tables(
    trials: pd.DataFrame, seed: int
) -> dict[tuple[str, str, str], pd.DataFrame]:
    """Return the participant level's tables, by level, ``desc`` and suffix."""
    is_face = trials["category"] == "face"
    trials = trials.assign(
        evidence=trials["strength"].where(is_face, -trials["strength"]), excluded=None
    )
    model = pd.concat(
        LearningModel()
        .fit(
            rows["evidence"], rows["choice"].map({"car": 0, "face": 1}), rows["reward"]
        )
        .trials_.set_axis(rows.index)
        for _, rows in trials.groupby("subject")
    )
    by_session = [trials["subject"], trials["session"]]
    rank = model["delta"].abs().groupby(by_session).rank(method="first", pct=True)
    curves, peaks = _simulate_curves(trials, np.random.default_rng(seed))
    return {
        ("subject", "trials", "beh.tsv"): trials,
        ("session", "stimulus", "decoding.tsv"): curves,
        ("session", "predictionerror", "decoding.tsv"): curves,
        ("session", "peaks", "decoding.tsv"): peaks,
        ("subject", "learningtrials", "beh.tsv"): trials[KEY].join(model),
        ("session", "amplitudes", "events.tsv"): trials[KEY].assign(
            early=trials["true_early"], late=trials["true_late"]
        ),
        ("session", "feedbackamplitudes", "events.tsv"): trials[KEY].assign(
            quartile=np.ceil(4 * rank),
            quartile_amplitude=trials["true_feedback"],
            outcome_amplitude=trials["true_feedback"],
        ),
    }


def _simulate_curves(
    trials: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute the Az of two Gaussian components in temporally correlated noise."""
    times, curves, peaks = np.arange(0, 0.7, 0.02), [], []
    for (subject, session), rows in trials.groupby(["subject", "session"]):
        signal = rng.normal(0, 2, (len(rows), len(times) + 2))
        signal = signal[:, :-2] + signal[:, 1:-1] + signal[:, 2:]
        for name, width in ("early", 0.03), ("late", 0.07):
            lag = times - rows[[f"true_{name}_latency"]].to_numpy()
            signal += rows[[f"true_{name}"]].to_numpy() * np.exp(
                -((lag / width) ** 2) / 2
            )
        is_face = rows["category"].to_numpy() == "face"
        u_statistic = mannwhitneyu(
            signal[is_face], signal[~is_face], method="asymptotic"
        ).statistic
        az = pd.Series(u_statistic / (is_face.sum() * (~is_face).sum()), times)
        labels = dict(subject=subject, session=session)
        curves.append(pd.DataFrame(labels | dict(time=times, az=az.to_numpy())))
        for name, window_az in ("early", az.loc[0.12:0.25]), ("late", az.loc[0.3:0.6]):
            peak = dict(
                component=name, peak_az=window_az.max(), peak_time=window_az.idxmax()
            )
            peaks.append(labels | peak | dict(condition=None, below_threshold=False))
    return pd.concat(curves), pd.DataFrame(peaks)


def _compute_p_values(seed: int, **size: int) -> pd.DataFrame:
    trials = simulation.simulate_trials(effects=NULL_EFFECTS, random_state=seed, **size)
    # Every second study has two groups, which do not differ.
    subjects = trials["subject"].unique() if seed % 2 else ()
    groups = {name: "ab"[index % 2] for index, name in enumerate(subjects)}
    table = analyze_true_amplitudes(trials, seed, groups).tests
    # Clusters are sorted by p, so drop_duplicates keeps the most significant.
    table.loc[table["analysis"] == "az_change", "term"] = "cluster"
    table = table.drop_duplicates(["analysis", "term"]).set_index(["analysis", "term"])
    rows = {
        family: table.loc[key, ["p", "p_corrected"]]
        for family, key in FAMILIES.items()
        if key in table.index
    }
    return pd.DataFrame(rows).T.astype(float)


def main() -> None:
    """Print the proportion of null studies in which each test rejects at 0.05."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study_count", nargs="?", type=int, default=400)
    parser.add_argument("--quick", action="store_true", help="two small studies")
    arguments = parser.parse_args()
    size = dict(n_subjects=6, n_sessions=2, n_trials=80) if arguments.quick else {}
    study_count, n_jobs = (2, 1) if arguments.quick else (arguments.study_count, -1)
    p = pd.concat(
        Parallel(n_jobs)(
            delayed(_compute_p_values)(seed, **size) for seed in range(study_count)
        )
    )
    p["p_corrected"] = p["p_corrected"].fillna(p["p"])
    print("| Test | Studies | By `p` | By the findings' p |\n| --- | --- | --- | --- |")
    for family, rows in p.groupby(level=0, sort=False):
        uncorrected, corrected = (rows < 0.05).mean()
        print(f"| {family} | {len(rows)} | {uncorrected:.1%} | {corrected:.1%} |")


if __name__ == "__main__":
    main()
