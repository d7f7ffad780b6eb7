"""Does training reduce signal uncertainty or criterion uncertainty?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import stats, viz
from .._frames import split_cells
from .._wording import format_session, join_words
from ..stats import Factor, Sample
from ..stats._hypothesis_test import estimate_mean
from ..stats._session_change import (
    compute_anova_tests,
    format_term,
    select_comparable_sessions,
    select_end_sessions,
)
from ._analysis import Analysis, Results, run_part
from ._blocks import (
    GEOMETRIC_MEAN_LINES_NOTE,
    MEAN_LINES_NOTE,
    Blocks,
    FigureBlock,
    TextBlock,
)
from ._changes import format_level, test_session_change
from ._data import StudyData, is_continuous
from ._findings import Finding, Hypothesis, Remark, format_missing, select_findings
from ._stimuli import (
    UNIDENTIFIED,
    format_choice_axis,
    list_fit_tables,
    select_parameter,
)
from ._uncertainty_fits import MAIN_KIND, PROPORTIONS, UNCERTAINTY

_NESTED_KIND = "single_simple"
"""The main model without criterion uncertainty."""
_CRITERIA = ["aic", "bic"]
SIGNAL = Hypothesis(
    "signal_uncertainty", "signal uncertainty (σ)", "percent", is_logarithmic=True
)
CRITERION = Hypothesis("criterion_uncertainty", "criterion uncertainty (δ)")
CRITERION_MEAN = Hypothesis("criterion_mean", "the criterion's mean (μ)")
NOISY_CRITERION = Hypothesis(
    "noisy_criterion",
    unit=f"in AIC, {MAIN_KIND} minus {_NESTED_KIND}",
    statement="a noisy criterion improved the fit",
    required_sign=-1,
)


class UncertaintyAnalysis(Analysis):
    """Test the change of σ, δ and μ in each group, and compare the four models."""

    title, topic = "Uncertainty models", "Signal or criterion uncertainty?"
    priority = -1  # Only a design like the paper's has this topic, so it leads.
    required_inputs = (UNCERTAINTY, PROPORTIONS)
    session_type, missing_reason = "test", UNIDENTIFIED
    has_subject_section = True

    def summarize_study(self, data: StudyData) -> pd.DataFrame:
        fits = data.read_table(UNCERTAINTY)
        return fits[fits["kind"] == MAIN_KIND]

    def test_hypotheses(self, fits: pd.DataFrame, data: StudyData) -> Results:
        # The choices determine σ best at the median level: the weakest signals leave
        # them near chance, and at the strongest δ dominates.
        levels = _list_signal_levels(data)
        sigmas = _compute_sigmas(fits, np.median(levels, keepdims=True))
        measure = f"{SIGNAL.measure} at signal level {np.median(levels):.3g}"
        hypothesis = replace(SIGNAL, measure=measure)
        yield from test_session_change(sigmas, "log_sigma", hypothesis)
        sigmas = _compute_sigmas(fits, levels).dropna(subset="estimate")
        for cell, rows in split_cells(select_comparable_sessions(sigmas), "group"):
            name = "_".join(["sigma", *cell.values()])
            tests = compute_anova_tests(rows, "estimate", name, ["strength"], cell)
            yield from run_part("Signal uncertainty by level", tests)
        for name, hypothesis in ("delta", CRITERION), ("mu", CRITERION_MEAN):
            table = select_parameter(fits, name)
            yield from test_session_change(table, name, hypothesis)
        title = "Comparison of the uncertainty models"
        yield from run_part(title, _compare_models(data))
        yield from _estimate_fit(data)

    def format_headlines(
        self, findings: list[Finding], data: StudyData
    ) -> Iterator[str]:
        """Answer the paper's question. One effect and one null is no difference."""
        signal, criterion = (select_findings(findings, h) for h in (SIGNAL, CRITERION))
        if not (signal and criterion):
            yield (
                "Whether training changed either cannot be tested, since that needs "
                "two subjects of one group with estimates from two test sessions."
            )
            return
        group_count = len(set(data.groups.values()))
        sentences = [
            _format_effect("signal uncertainty", signal, group_count),
            _format_effect("criterion uncertainty", criterion, group_count),
        ]
        factors = Factor.SESSION, Factor.GROUP
        for interaction in select_findings(findings, CRITERION, *factors):
            sentences.append(_format_dissociation(interaction, signal, criterion))
        yield " ".join(sentences)
        if (boundary := data.study.trials.boundary) is not None:
            for finding in select_findings(findings, CRITERION_MEAN):
                if finding.is_supported:
                    yield _format_approach(finding, boundary)

    def list_blocks(self, fits: pd.DataFrame, data: StudyData) -> Blocks:
        levels = _list_signal_levels(data)
        sigmas = _compute_sigmas(fits, levels).dropna(subset="estimate")
        criteria = select_parameter(fits, "mu").reset_index(drop=True)
        for name in "mu", "delta":
            values = select_parameter(fits, name)[["estimate", "lower", "upper"]]
            criteria[[name, f"{name}_lower", f"{name}_upper"]] = values.to_numpy()
        yield from _list_schematic(sigmas, criteria, data)
        if data.subject:
            yield from _list_subject_fits(data)
        if len(sigmas):
            table = select_end_sessions(select_comparable_sessions(sigmas))
            table = table.rename(columns={"strength": "signal", "estimate": "sigma"})
            yield FigureBlock(
                "signaluncertainty",
                partial(viz.plot_signal_uncertainty, table),
                "The percept's SD, in units of the feature (Yang et al., Fig. 5). "
                "Where it is far below δ, it follows from the model's form and not "
                "from the choices.",
                GEOMETRIC_MEAN_LINES_NOTE,
                [SIGNAL],
            )
        if len(criteria.dropna(subset=["mu", "delta"])):
            table = select_comparable_sessions(criteria)
            boundary = data.study.trials.boundary
            note = " Bars are 95% intervals." if fits["subject"].nunique() == 1 else ""
            yield FigureBlock(
                "criterionuncertainty",
                partial(viz.plot_criterion_uncertainty, table, boundary=boundary),
                "The criterion's mean and SD, in units of the feature (Yang et al., "
                f"Fig. 6).{note}",
                MEAN_LINES_NOTE,
                [CRITERION, CRITERION_MEAN, NOISY_CRITERION],
            )
        yield _tabulate_criteria(data)
        yield from list_fit_tables(data, UNCERTAINTY, fits)


def _list_signal_levels(data: StudyData) -> np.ndarray:
    """Return the tests' signal levels as proportions, or of many, five quantiles."""
    trials = select_comparable_sessions(data.test_trials)
    signal = trials["strength"].dropna() / data.design.signal_scale
    if is_continuous(signal):
        signal = signal.quantile([0.1, 0.3, 0.5, 0.7, 0.9])
    return np.unique(signal.round(9))


def _compute_sigmas(fits: pd.DataFrame, levels: np.ndarray) -> pd.DataFrame:
    """Return σ = α exp(−β s) as ``estimate``, per subject, session and level s."""
    alpha, beta = (select_parameter(fits, name) for name in ("alpha", "beta"))
    key = ["subject", "session"]
    table = alpha.merge(beta[[*key, "estimate"]], on=key, suffixes=("", "_beta"))
    table = table.merge(pd.DataFrame({"strength": levels}), "cross")
    decay = np.exp(-table.pop("estimate_beta") * table["strength"])
    table = table.drop(columns=["se", "lower", "upper"])
    return table.assign(estimate=table["estimate"] * decay)


def _pivot_criteria(data: StudyData) -> pd.DataFrame:
    """Return AIC and BIC, a row per subject and session and a column per kind."""
    key = ["subject", "session", "kind"]
    fits = data.read_table(UNCERTAINTY).drop_duplicates(key).set_index(key)
    # Means over different sessions could not be compared.
    return fits[_CRITERIA].unstack().dropna(axis=1)


def _compare_models(data: StudyData) -> Results:
    """Give the mean AIC and BIC, and test whether δ is worth its parameter."""
    table = _pivot_criteria(data)
    sample = Sample(table.index.to_frame(index=False))
    aic, bic = (table[name].mean().idxmin() for name in _CRITERIA)
    text = f"{aic} had the lowest mean AIC"
    text += " and BIC" if aic == bic else f", and {bic} BIC"
    yield Remark(f"Of the {table['aic'].shape[1]} uncertainty models, {text}", [sample])
    for name in _CRITERIA:
        for session, rows in table[name].groupby("session"):
            session_sample = replace(sample, sessions=[session])
            for kind, values in rows.droplevel("session").items():
                term = format_term(kind, {"session": session})
                yield estimate_mean(values, f"uncertainty_{name}", term, session_sample)
    term = f"{MAIN_KIND}-{_NESTED_KIND}"
    note = "mean over a subject's sessions; below zero favours criterion uncertainty"
    for name in _CRITERIA:
        difference = table[name][MAIN_KIND] - table[name][_NESTED_KIND]
        means = difference.groupby("subject").mean()
        test = stats.compute_t_test(means, f"uncertainty_{name}", term, sample, note)
        yield NOISY_CRITERION.bind_test(test) if name == "aic" else test


def _estimate_fit(data: StudyData) -> Results:
    """Average each subject's r² between fitted and observed choice proportions."""
    means = []
    for cell, table in split_cells(data.read_table(PROPORTIONS), "group", "session"):
        matrices = table.groupby("subject")[["observed", "fitted"]].corr()
        r, term = matrices["observed"][:, "fitted"], format_term("r2", cell)
        sample = Sample(table, sessions=[cell["session"]], group=cell.get("group"))
        means.append(estimate_mean(r**2, "uncertainty_r2", term, sample))
    yield from means
    if r2 := [mean.estimate for mean in means if np.isfinite(mean.estimate)]:
        span = " to ".join(dict.fromkeys([f"{min(r2):.2f}", f"{max(r2):.2f}"]))
        yield Remark(
            f"σ, δ and μ come from {MAIN_KIND}, whose shares of choices follow the "
            f"observed ones with a mean r² of {span}",
            [mean.sample for mean in means],
        )


def _format_effect(measure: str, findings: list[Finding], group_count: int) -> str:
    """State in which groups training reduced or raised ``measure``."""
    clauses, missing = [], format_missing(findings)
    for sign, verb in (-1, "reduced"), (1, "raised"):
        groups = [f.hypothesis.group for f in findings if f.supported_sign == sign]
        scope = ""
        if 1 < len(groups) == group_count:
            scope = " in both groups" if group_count == 2 else " in every group"
        elif any(groups):
            scope = f" in {join_words(format_level('group', name) for name in groups)}"
        if groups:
            clauses.append(f"{verb} {measure}{scope}")
    if clauses:
        return f"Training {join_words(clauses)}{missing}."
    scope = " in any one group" if group_count > 1 else ""
    return f"There is no evidence that training changed {measure}{scope}{missing}."


def _format_dissociation(
    interaction: Finding, signal: list[Finding], criterion: list[Finding]
) -> str:
    """State whether δ changed by group; in the paper σ fell in both, and δ in one."""
    clause = "groups differed in how their criterion uncertainty changed"
    clause += format_missing([interaction])
    if not interaction.is_supported:
        conclusion = "so the data show no dissociation"
        return f"There is no evidence that the {clause}, {conclusion}."
    fell = [sorted(f.supported_sign < 0 for f in x) for x in (signal, criterion)]
    if fell == [[True, True], [False, True]]:
        return f"The {clause}. That is the dissociation that Yang et al. report."
    return f"The {clause}."


def _format_approach(finding: Finding, boundary: float) -> str:
    """State whether the mean criterion moved towards the category boundary."""
    sample, group = finding.test.sample, finding.hypothesis.group
    rows = sample.table[sample.table["subject"].isin(sample.subjects)]
    before, after = (rows.groupby("session")["estimate"].mean() - boundary).abs()
    scope = f" of {format_level('group', group)}" if group else ""
    direction = "nearer to" if after < before else "further from"
    return (
        f"The mean criterion{scope} ended {direction} the boundary at {boundary:g} "
        f"than it began{format_missing([finding])}."
    )


def _list_schematic(
    sigmas: pd.DataFrame, criteria: pd.DataFrame, data: StudyData
) -> Blocks:
    """Show the model with the median fit of the first test session."""
    session = criteria["session"].min()
    mu, delta = criteria.loc[criteria["session"] == session, ["mu", "delta"]].median()
    sds = sigmas[sigmas["session"] == session].groupby("strength")["estimate"].median()
    if sds.empty or np.isnan([mu, delta]).any():
        return
    features = data.test_trials["feature"].quantile([0.1, 0.9])
    # Percepts far wider or narrower than the criterion could not share its axes.
    width = max(delta, np.ptp(features) / 10)
    sds = sds[np.log(sds / width).abs().nsmallest(2).index.sort_values()]
    percepts = list(zip(features, sds, strict=False))
    fit = "median fit" if criteria["subject"].nunique() > 1 else "fit"
    levels = join_words(f"{level:.3g}" for level in sds.index)
    yield FigureBlock(
        "uncertaintymodel",
        partial(viz.plot_uncertainty_model, mu, delta, percepts),
        "Each choice compares a noisy percept with a noisy criterion (Yang et al., "
        f"Fig. 2). The {fit}{format_session(session)}, at signal levels {levels}.",
    )


def _list_subject_fits(data: StudyData) -> Blocks:
    """Show a subject's fit in the first and the last test session."""

    def plot_fit(model: Any, choice: str, show: bool) -> Any:
        figure = model.plot(show=show)
        figure.axes[0].set_ylabel(format_choice_axis(choice), parse_math=False)
        return figure

    all_fits = data.context.load_value(UNCERTAINTY)
    fits = [(labels, model) for labels, model in all_fits if model.kind == MAIN_KIND]
    for index in sorted({0, len(fits) - 1}):
        labels, model = fits[index]
        yield FigureBlock(
            f"uncertaintyfit{index + 1}",
            partial(plot_fit, model, labels["choice"]),
            f"The {MAIN_KIND} model{format_session(labels['session'])}: observed "
            "choices (points) and the fit (lines), and the SDs behind the fit.",
        )


def _tabulate_criteria(data: StudyData) -> TextBlock:
    """List each model's AIC and BIC in the first and the last session."""
    by_session = _pivot_criteria(data).groupby("session")
    errors = by_session.sem().map(lambda se: f" ({se:.1f})" if np.isfinite(se) else "")
    cells = by_session.mean().map("{:.1f}".format) + errors
    columns = {
        f"{name.upper()}{format_session(session)}": cells.loc[session, name]
        for name in _CRITERIA
        for session in cells.index[[0, -1]]
    }
    start = "Means with standard errors; lower" if errors.any(axis=None) else "Lower"
    return TextBlock(
        heading="Model comparison",
        text=f"{start} is better (Yang et al., Table 1). A full model's choices depend "
        "only on δ² + σ², so double_full fits exactly as well as single_full, with a "
        "parameter more.",
        table=pd.DataFrame(columns).rename_axis("model").reset_index(),
    )
