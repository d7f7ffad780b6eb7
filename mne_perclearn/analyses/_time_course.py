"""When does the EEG discriminate the categories, and when does that change?"""

from functools import partial

import mne
import numpy as np
import pandas as pd

from .. import viz
from .._errors import UnsupportedError
from ..stats import HypothesisTest, Sample
from ..stats._hypothesis_test import ALPHA
from ..steps import CURVE
from ..steps._discrimination import format_categories, make_mean_curve_step
from ._analysis import Analysis, Results
from ._blocks import SUBJECT_LINES_NOTE, Blocks, FigureBlock
from ._components import ComponentAnalysis
from ._data import StudyData
from ._findings import (
    Finding,
    Hypothesis,
    format_missing,
    format_statistics,
    select_findings,
)

AZ_CHANGE = Hypothesis(
    "az_change",
    "Az",
    "per session",
    method="Trends of the Az curve were tested by a cluster-based sign-flip test.",
)
# With five subjects, even the most extreme of all sign flips has p = 0.06.
_MIN_SUBJECTS = 6
_FLIP_COUNT = 4096


class AzCurveAnalysis(Analysis):
    """Show the Az curves, with any significant clusters of change."""

    title, section = "Az curves", ComponentAnalysis.section
    required_inputs = (CURVE,)
    has_subject_section = True
    further_steps = (make_mean_curve_step(CURVE),)

    def list_blocks(self, curves: pd.DataFrame, data: StudyData) -> Blocks:
        findings = select_findings(data.findings, AZ_CHANGE)
        clusters = [(f.test.start, f.test.stop) for f in findings if f.is_supported]
        spans = data.study.analysis.components
        draw = partial(viz.plot_az_curves, curves, components=spans, clusters=clusters)
        caption = (
            f"Held-out discrimination of {format_categories(data.design.categories)} "
            "after the stimulus (Diaz et al., Fig. 2b)."
        )
        yield FigureBlock("az", draw, caption, SUBJECT_LINES_NOTE, [AZ_CHANGE])


class ClusterAnalysis(Analysis):
    """Find runs of windows whose Az has a trend, by flipping subjects' signs."""

    title, topic = "Cluster test of the change in the Az curve", ComponentAnalysis.topic
    required_inputs = (CURVE,)

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        """Return each subject's change of Az per session, a column per window."""
        slopes = {}
        for subject, curves in data.read_table(CURVE).groupby("subject"):
            az = curves.pivot(index="session_number", columns="time", values="az")
            if len(az := az.dropna(axis=1)) > 1:
                slopes[subject] = pd.Series(np.polyfit(az.index, az, 1)[0], az.columns)
        return pd.DataFrame(slopes).T.dropna(axis=1)

    def test_hypotheses(self, slopes: pd.DataFrame, data: StudyData) -> Results:
        from scipy.stats import t

        if (n := len(slopes)) < _MIN_SUBJECTS:
            requirement = f"{_MIN_SUBJECTS} subjects with two sessions or more"
            raise UnsupportedError(f"it needs {requirement}, and has {n}")
        sample = Sample(data.read_table(CURVE), set(slopes.index), paired=True)
        make_test = partial(HypothesisTest, "az_change", n_subjects=n, sample=sample)
        threshold = t.ppf(0.975, n - 1)
        if np.abs(_compute_t_values(slopes.to_numpy())).max() <= threshold:
            yield AZ_CHANGE.bind_test(make_test("no cluster", p=1.0))
            return
        t_values, clusters, p_values, _ = mne.stats.permutation_cluster_1samp_test(
            slopes.to_numpy(),
            stat_fun=_compute_t_values,
            threshold=threshold,
            n_permutations=_FLIP_COUNT,
            rng=0,
            out_type="indices",
            verbose="error",
        )
        for rank, index in enumerate(np.argsort(p_values, kind="stable")):
            (windows,) = clusters[index]
            start, stop = slopes.columns[windows[[0, -1]]]
            test = make_test(
                f"{start:g} to {stop:g} s",
                slopes.iloc[:, windows].to_numpy().mean(),
                statistic=t_values[windows].sum(),
                p=p_values[index],
                statistic_name="mass",
                start=start,
                stop=stop,
                note="the estimate is the mean change per session; the limits in time "
                "are not tested",
            )
            span = f"{1000 * start:.0f} to {1000 * stop:.0f} ms"
            context = f"with training in a cluster of windows from about {span}"
            claim = AZ_CHANGE.bind_test(test, context=context, component=span)
            yield claim if rank == 0 or test.p < ALPHA else test

    def format_finding(self, finding: Finding) -> str:
        if finding.is_supported:
            return super().format_finding(finding)
        evidence = format_missing([finding])
        if np.isfinite(finding.test.statistic):
            statistics = format_statistics(finding.test, finding.hypothesis)
            missing = format_missing([finding], "; {}")
            evidence = f" (strongest cluster: {statistics}{missing})"
        return (
            "Over all windows, there is no evidence that the Az curve changed with "
            f"training{evidence}."
        )

    def list_blocks(self, slopes: pd.DataFrame, data: StudyData) -> Blocks:
        return iter(())  # The figure of the Az curves marks the clusters.


def _compute_t_values(values: np.ndarray) -> np.ndarray:
    # A window at ceiling in all subjects has no variance, and no trend.
    se = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return values.mean(axis=0) / np.maximum(se, 1e-12)
