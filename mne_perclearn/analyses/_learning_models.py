"""Which learning model describes the choices, and what changes inside it?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from .. import behavior, stats, viz
from .._errors import UnsupportedError
from .._frames import has_values
from .._wording import format_count, format_number, join_words
from ..stats import HypothesisTest, Sample
from ..steps import (
    LEARNING,
    LEARNING_TRIALS,
    Output,
    OutputSpec,
    StepContext,
    define_step,
)
from ._analysis import Analysis, Results, run_part
from ._blocks import Blocks, FigureBlock, SessionPlot, TextBlock
from ._data import StudyData, bin_strength, list_cell_columns
from ._findings import Finding, Hypothesis, Remark, format_missing, format_statistics

LEARNING_MODEL = Hypothesis("learning_model", unit="share of subjects")
MODELS = OutputSpec(
    "group", "models", "stats.tsv", "Selection among the learning models."
)
_PUBLISHED_KINDS = ["two_rates", "one_rate", "single_weight"]
_MODEL_SETS = {"all": "all five", "published": "Diaz et al.'s three"}
_DECISIVE_EXCEEDANCE = 0.9
_DECISIVE_NATS = 3


@define_step(
    "models",
    "Comparison of the learning models",
    "group",
    inputs=[LEARNING],
    outputs=[MODELS],
    modules=[".stats"],
    describe_methods=lambda context: [
        "The learning models were compared by random-effects selection on the Laplace "
        "evidence."
    ],
)
def tabulate_comparison(context: StepContext) -> Iterator[Output]:
    """Compare all five kinds, and the paper's three among themselves."""
    comparisons = _compare_models(_pivot_evidence(context.read_table(LEARNING)))
    yield Output(MODELS, pd.concat(comparisons, names=["models", "kind"]).reset_index())


def _pivot_evidence(fits: pd.DataFrame) -> pd.DataFrame:
    """Return the log evidence, a row per subject and a column per kind."""
    fits = fits.drop_duplicates(["subject", "kind"])
    table = fits.pivot(index="subject", columns="kind", values="log_evidence")
    return table[list(behavior.LEARNING_KINDS)].dropna()


def _compare_models(evidence: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        "all": stats.compare_models(evidence),
        "published": stats.compare_models(evidence[_PUBLISHED_KINDS]),
    }


class LearningModelAnalysis(Analysis):
    """Select among the models, and describe the one that supplies the trial values."""

    title = "Learning models"
    priority = 2
    required_inputs = (LEARNING, LEARNING_TRIALS)
    has_subject_section = True
    further_steps = (tabulate_comparison,)

    def test_hypotheses(self, fits: pd.DataFrame, data: StudyData) -> Results:
        yield from _select_model(_pivot_evidence(fits), data)
        for title, results in (
            ("The model's accuracy against the observed", _test_accuracy(data)),
            ("The model's DV and weights over sessions", _test_states(data)),
        ):
            yield from run_part(title, results)
        kind = data.study.analysis.learning_model
        by_fit = fits.groupby(["kind", "subject"])[["converged", "identified"]].all()
        text = f"All {format_count(len(by_fit), 'fit')} converged"
        if count := (~by_fit["converged"]).sum():
            text = f"{count} of {format_count(len(by_fit), 'fit')} did not converge"
        if count := (~by_fit.loc[kind, "identified"]).sum():
            text += (
                f". For {format_count(count, 'subject')}, the choices do not identify "
                f"every parameter of {kind}, so its values lean on the priors"
            )
        yield Remark(text)

    def format_finding(self, finding: Finding) -> str:
        # The missing subjects join the evidence, in the statement's final parentheses.
        statement = finding.hypothesis.statement.removesuffix(")")
        return f"{statement}{format_missing([finding], '; {}')})."

    def list_blocks(self, fits: pd.DataFrame, data: StudyData) -> Blocks:
        if data.subject:
            columns = ["kind", "parameter", "estimate", "se", "identified", "converged"]
            evidence = fits["log_evidence"].map("{:.1f}".format)
            yield TextBlock(table=fits[columns].assign(log_evidence=evidence))
            yield from _list_trajectories(data, data.subject)
            return
        yield FigureBlock(
            "modelaccuracy",
            partial(viz.plot_model_accuracy, _compute_accuracies(data)),
            f"Accuracy of {data.study.analysis.learning_model} and of the subjects, by "
            "session and strength (Diaz et al., Fig. 4a).",
        )
        for name, table in _compare_models(_pivot_evidence(fits)).items():
            yield FigureBlock(
                f"modelcomparison{name}",
                partial(viz.plot_model_comparison, table),
                f"Probability of being the most frequent of {_MODEL_SETS[name]} models "
                "(Diaz et al., Fig. 4a, inset).",
                hypotheses=[LEARNING_MODEL],
            )
        yield from _list_trajectories(data, fits["subject"].iloc[0])
        states = _average_states(data)
        plot = SessionPlot("mean_dv", "Mean |DV|")
        caption = "Size of the decision variable (Diaz et al., Fig. 4d)."
        yield plot.make_block("meandv", states.pop("mean_dv").reset_index(), caption)
        states.columns = states.columns.str.removesuffix("_weight")
        weights = states.melt(var_name="role", ignore_index=False).reset_index()
        plot = SessionPlot("value", "Mean weight")
        caption = "The model's weights (Diaz et al., Fig. 4e)."
        yield plot.make_block("meanweights", weights, caption, "role")


def _select_model(evidence: pd.DataFrame, data: StudyData) -> Results:
    """Give each model's expected frequency and protected exceedance probability."""
    # The models are fitted to excluded trials too.
    trials = data.all_trials.dropna(subset=["choice", "evidence"])
    sample = Sample(trials, set(evidence.index))
    for name, comparison in _compare_models(evidence).items():
        best, is_decisive, text = _describe_winner(comparison, evidence, name)
        # The hypothesis is that a prediction-error model beats the baselines.
        is_met = is_decisive and best in _PUBLISHED_KINDS
        hypothesis = replace(LEARNING_MODEL, statement=text, is_criterion_met=is_met)
        for kind, row in comparison.iterrows():
            test = HypothesisTest(
                f"model_comparison_{name}",
                kind,
                row["frequency"],
                statistic=row["protected_exceedance"],
                statistic_name="protected_exceedance",
                n_subjects=len(evidence),
                note="the estimate is the expected share of subjects",
                sample=sample,
            )
            yield hypothesis.bind_test(test) if (name, kind) == ("all", best) else test
        if name != "all":
            yield Remark(text, [sample])


def _describe_winner(
    comparison: pd.DataFrame, evidence: pd.DataFrame, model_set: str
) -> tuple[str, bool, str]:
    """Return the leading model, whether its lead is decisive, and the sentence."""
    if len(evidence) == 1:
        leaders = evidence.iloc[0][comparison.index].nlargest(2)
        (best, high), (second, low) = leaders.items()
        is_decisive = high - low >= _DECISIVE_NATS
        lead = f"log evidence {format_number(high - low)} above that of {second}"
    else:
        best = comparison["protected_exceedance"].idxmax()
        exceedance = comparison.loc[best, "protected_exceedance"]
        frequency = comparison.loc[best, "frequency"]
        is_decisive = exceedance >= _DECISIVE_EXCEEDANCE
        lead = (
            f"protected exceedance probability {exceedance:.2f}; best for an expected "
            f"{frequency:.0%} of subjects"
        )
    among, aside = _MODEL_SETS[model_set], ""
    if best not in _PUBLISHED_KINDS:
        aside = ", a baseline that uses no prediction error,"
    text = f"Among {among} learning models, {best}{aside} won ({lead})"
    if not is_decisive:
        text = (
            f"There is no evidence that one of {among} learning models is best: the "
            f"data do not separate them. {best} leads ({lead})"
        )
    return best, bool(is_decisive), text


def _compute_accuracies(data: StudyData) -> pd.DataFrame:
    """Return observed and predicted accuracy per subject, session and strength."""
    trials = bin_strength(data.trials.dropna(subset=["dv", "choice", "category"]))
    is_positive = data.design.encode_labels(trials["category"]) == 1
    trials = trials.assign(
        observed=(trials["choice"] == trials["category"]).astype(float),
        predicted=trials["p_positive"].where(is_positive, 1 - trials["p_positive"]),
    )
    by_cell = trials.groupby(list_cell_columns(trials, "strength"))
    return by_cell[["observed", "predicted"]].mean().reset_index()


def _test_accuracy(data: StudyData) -> Results:
    """Correlate the observed and the predicted accuracy over cells."""
    from scipy.stats import pearsonr

    table = _compute_accuracies(data)
    if len(table) < 4 or (table[["observed", "predicted"]].std() < 1e-9).any():
        raise UnsupportedError("it needs four cells or more that differ in accuracy")
    result = pearsonr(table["observed"], table["predicted"])
    r, df = result.statistic, len(table) - 2
    lower, upper = result.confidence_interval()
    test = HypothesisTest(
        "model_accuracy",
        "r",
        r,
        lower,
        upper,
        statistic=r * np.sqrt(df / max(1 - r**2, 1e-300)),
        df=df,
        p=result.pvalue,
        n_subjects=table["subject"].nunique(),
        statistic_name="t",
        note="in-sample, and a subject's cells count as independent",
        sample=Sample(table, columns=["strength", "group"]),
    )
    yield test
    yield Remark(
        f"The {data.study.analysis.learning_model} model supplies the decision "
        "variable and the prediction error. Its accuracy correlates with the observed "
        f"at r = {format_statistics(test)}",
        [test.sample],
        "It follows the subject's own feedback, so this does not show that it learns.",
    )


def _average_states(data: StudyData) -> pd.DataFrame:
    """Return each subject's mean |DV| and weights in each test session."""
    # |DV| follows the stimuli, which only the test sessions share.
    trials = data.test_trials.dropna(subset="dv")
    states = {"mean_dv": trials["dv"].abs()}
    if has_values(trials, "weight"):
        states["weight"] = trials["weight"]
    else:
        for role in "signal", "noise":
            pair = trials[[f"{role}_positive", f"{role}_negative"]]
            states[f"{role}_weight"] = pair.mean(axis=1)
    return pd.DataFrame(states).groupby([trials["subject"], trials["session"]]).mean()


def _test_states(data: StudyData) -> Results:
    """Test each session against the one before it, within subjects."""
    states = _average_states(data)
    for level in "session", "subject":
        if states.index.unique(level).size < 2:
            raise UnsupportedError(f"it needs two {level}s or more")
    for name, values in states.items():
        wide, tests = values.unstack("session").sort_index(axis=1), []
        usable = values.dropna().reset_index()
        for before, after in pairwise(wide.columns):
            if len(change := (wide[after] - wide[before]).dropna()) > 1:
                sample = Sample(usable, sessions=[before, after], paired=True)
                term = f"{after}-{before}"
                tests.append(stats.compute_t_test(change, name, term, sample))
        yield from tests
        if name == "mean_dv" and 0 < len(tests) <= 4:
            steps = join_words(
                f"{' minus '.join(t.sample.sessions[::-1])} ({format_statistics(t)})"
                for t in tests
            )
            text = f"The steps of its mean |DV| between sessions were {steps}"
            yield Remark(text, [test.sample for test in tests])


def _list_trajectories(data: StudyData, subject: str) -> Blocks:
    """Show one subject's decision variable and weights over trials."""
    trials = data.select_subject(subject).all_trials.dropna(axis=1, how="all")
    trials = trials.assign(evidence=trials["evidence"] / data.design.evidence_scale)
    source = f"of {data.study.analysis.learning_model} for subject {subject}"
    draw = partial(viz.plot_decision_variable, trials)
    yield FigureBlock("dv", draw, f"Decision variable {source} (Diaz et al., Fig. 4b).")
    draw = partial(viz.plot_weights, trials, labels=data.design.categories)
    yield FigureBlock("weights", draw, f"Weights {source} (Diaz et al., Fig. 4c).")
