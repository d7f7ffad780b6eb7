"""
Add an analysis
===============

Does training make responses more regular? This file adds that analysis, with its
finding, its figure and its methods text, and runs it on a simulated study.
"""

import numpy as np

import mne_perclearn as pl
from mne_perclearn.analyses import Hypothesis

VARIABILITY = Hypothesis(
    "response_variability",
    measure="the variability of response times",
    unit="percent per session",
    is_logarithmic=True,
)


class VariabilityAnalysis(pl.Analysis):
    """Test for a trend in the interquartile range of response times."""

    title = "Variability of response times"
    required_columns = ("response_time",)
    methods = (
        "The logarithm of each session's interquartile range of response times was "
        "tested for a trend over sessions in a linear mixed model."
    )

    def summarize_subject(self, subject):
        if "response_time" not in subject.trials:
            raise pl.UnsupportedError("the trials have no response time")
        times = subject.trials.groupby("session")["response_time"]
        iqr = times.quantile(0.75) - times.quantile(0.25)
        return iqr[iqr > 0].reset_index(name="iqr")

    def test_hypotheses(self, summary, data):
        summary["log_iqr"] = np.log(summary["iqr"])
        for test in pl.stats.fit_session_trend(summary, "log_iqr"):
            is_trend = test.factors == (pl.stats.Factor.SESSION,)
            yield VARIABILITY.bind_test(test) if is_trend else test

    def plot_finding(self, summary, finding, axes):
        label = "Interquartile range (s)"
        pl.viz.plot_by_session(summary, "iqr", ylabel=label, axes=axes, show=False)


if __name__ == "__main__":
    trials = pl.simulation.simulate_trials(n_subjects=10)
    results = pl.analyze_study(trials, analyses=[VariabilityAnalysis])
    print(results.findings.set_index("hypothesis").loc[VARIABILITY.name, "sentence"])
    results.plot_finding(VARIABILITY.name)
