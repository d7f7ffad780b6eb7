"""Reduced and irregular designs run those of Yang et al.'s analyses they support."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tomli_w

from mne_perclearn import io, simulation
from mne_perclearn.analyses._findings import decide_findings
from mne_perclearn.analyses._uncertainty import CRITERION, SIGNAL, UncertaintyAnalysis
from mne_perclearn.stats import Factor, HypothesisTest, Sample


@pytest.fixture(scope="module")
def glass_trials(tmp_path_factory):
    """Six simulated subjects in canonical columns, with strength in percent."""
    directory = tmp_path_factory.mktemp("glass")
    simulation.simulate_glass_study(directory, n_subjects=6, n_days=1, n_blocks=3)
    table = pd.concat(
        (
            pd.read_csv(path).assign(subject=path.stem[1:3], session=path.stem[4:])
            for path in sorted(directory.glob("logs/*"))
        ),
        ignore_index=True,
    )
    names = dict(stimulus_set="condition", pattern="category", spiral_angle="feature")
    table = table.rename(columns=names | dict(signal_percent="strength"))
    table["choice"] = table["key"].map(dict(f="radial", j="concentric"))
    table["group"] = np.where(table["subject"].astype(int) % 2, "criterion", "signal")
    return table.drop(columns=["key", "rt_ms", "feedback"])


def make_config(table, *, has_groups=True, has_test_sessions=True):
    sessions = [s for s in ("pre", "day1", "post") if s in set(table["session"])]
    settings = {"boundary": 45, "sessions": sessions}
    if has_test_sessions:
        settings["test_sessions"] = [s for s in sessions if s != "day1"]
    return {"trials": settings, "analysis": {"between": "group"} if has_groups else {}}


@pytest.fixture
def analyze_design(analyze_table):
    """A function that analyzes a subset of ``glass_trials`` in memory."""

    def analyze_subset(table, *, has_groups=True, **options):
        config = make_config(table, has_groups=has_groups, **options)
        return analyze_table(
            table if has_groups else table.drop(columns="group"), **config
        )

    return analyze_subset


@pytest.fixture
def run_design(convert_table):
    """The same through BIDS, for designs that are edge cases of the reports too."""

    def run_subset(table):
        dataset = convert_table(
            table.drop(columns="group"), tomli_w.dumps(make_config(table))
        )
        labels = table.groupby("subject")["group"].first().to_numpy()
        dataset.edit_table("participants.tsv", lambda rows: rows.assign(group=labels))
        dataset.run_pipeline()
        return dataset

    return run_subset


def test_one_group_has_no_group_effects(analyze_design, glass_trials):
    results = analyze_design(
        glass_trials.query("group == 'criterion'"), has_groups=False
    )
    assert results.tests.loc["delta"].index.tolist() == ["change", "session"]
    assert results.tests.loc[("delta", "change"), "estimate"] < 0
    assert "session:strength" in results.tests.loc["sigma"].index
    assert results.text.startswith("Signal or criterion uncertainty?")
    assert "group" not in results.text.partition("Behaviour")[0]


def test_one_session_tests_only_the_group_difference(run_design, glass_trials):
    dataset = run_design(glass_trials.query("session == 'pre' and subject < '05'"))
    assert dataset.read_tests().loc["delta"].index.tolist() == ["group"]
    assert (
        "Whether training changed either cannot be tested" in dataset.read_report_text()
    )
    assert (
        "Criterion uncertainty (δ) in the signal group averaged"
        in dataset.read_report_text()
    )
    assert "It needs two test sessions or more" in dataset.read_report_text()


def test_one_subject_reports_estimates_with_intervals(run_design, glass_trials):
    dataset = run_design(glass_trials.query("subject == '01'"))
    fit = (
        dataset.read_table("*desc-uncertainty_beh.tsv")
        .query("parameter == 'delta'")
        .iloc[0]
    )
    assert (
        f"Criterion uncertainty (δ) was {fit.estimate:.3g} (95% CI {fit.lower:.3g} to "
        f"{fit.upper:.3g}) in session pre and"
    ) in dataset.read_report_text()
    assert "The threshold's trend is" in dataset.read_report_text()


def test_missing_session_and_unidentified_fit_are_named(analyze_design, glass_trials):
    table = glass_trials.query("not (subject == '01' and session == 'post')").copy()
    table.loc[(table["subject"] == "02") & (table["session"] == "pre"), "choice"] = (
        "radial"
    )
    results = analyze_design(table)
    row = results.tests.loc[("delta", "session:group")]
    assert row["n_subjects"] == 4
    assert row["missing"] == (
        "sub-01: no trials in session post; "
        "sub-02: no identified estimate in session pre"
    )
    assert abs(row["estimate"]) < 10
    missing = results.tests["missing"]
    assert missing["delta", "change[group=criterion]"].startswith("sub-01")
    assert "sub-02" not in missing["delta", "change[group=criterion]"]
    assert "criterion uncertainty changed (without sub-01: no trials" in results.text


def test_constant_choices_give_no_estimates(run_design, glass_trials):
    table = glass_trials.query("subject < '03' and session != 'day1'").assign(
        choice="radial"
    )
    dataset = run_design(table)
    assert "delta" not in dataset.read_tests().index
    assert (
        "(δ) (without sub-01 and sub-02: no identified estimate)"
        in dataset.read_report_text()
    )


def test_undeclared_training_sessions_are_not_in_the_tests(
    analyze_design, glass_trials
):
    results = analyze_design(
        glass_trials.query("subject < '05'"), has_test_sessions=False
    )
    for analysis in "delta", "log_sigma", "test_accuracy":
        row = results.tests.loc[(analysis, "session:group")]
        assert (row["df"], row["n_subjects"]) == (1, 4)


def test_swapped_keys_are_named_and_not_fitted(run_design, glass_trials):
    table = glass_trials.query("subject < '03' and session != 'day1'").copy()
    is_swapped = (table["subject"] == "02") & (table["session"] == "post")
    opposite_choice = dict(radial="concentric", concentric="radial")
    table.loc[is_swapped, "choice"] = table["choice"].map(opposite_choice)
    dataset = run_design(table)
    fits = dataset.read_table("sub-02*desc-uncertainty_beh.tsv")
    assert set(fits["session"]) == {"pre"}
    assert "without session post of sub-02: no fit, since" in dataset.read_report_text()


def test_continuous_strength_fits_only_the_simple_models(analyze_design, glass_trials):
    table = glass_trials.query("subject < '04' and session != 'day1'").copy()
    table["strength"] *= np.random.default_rng(0).uniform(0.95, 1, len(table))
    results = analyze_design(table, has_groups=False)
    assert set(results.tables["uncertainty"]["kind"]) == {
        "double_simple",
        "single_simple",
    }
    assert results.tests.loc[("sigma", "strength"), "df"] == 4


def test_two_strengths_fit_only_psychometric_functions(analyze_table):
    columns = ["subject", "session", "category", "strength", "choice"]
    results = analyze_table(simulation.simulate_trials(3, strengths=[15, 35])[columns])
    assert results.not_run["Uncertainty models"] == "the trials have no feature"
    assert "staircase" in results.not_run["Staircase thresholds over blocks"]
    fits = results.tables["psychometric"].query("subject == '01'")
    assert set(fits["over"]) == {"strength"} and fits["session"].nunique() == 3
    assert results.tests.loc[("psychometric_slope", "session"), "df"] == 2
    assert "Signal or criterion" not in results.text


@pytest.mark.parametrize(
    ("signal_group_p", "interaction_p", "expected"),
    [
        (0.5, 0.01, "That is the dissociation"),
        (0.5, 0.2, "There is no evidence that the groups differed"),
        (0.01, 0.01, "criterion uncertainty in both groups. The groups differed"),
    ],
)
def test_dissociation_requires_the_interaction(signal_group_p, interaction_p, expected):
    analysis, sample, claims = UncertaintyAnalysis(), Sample(pd.DataFrame()), []
    for hypothesis, group, factors, p in (
        (SIGNAL, "criterion", (), 0.001),
        (SIGNAL, "signal", (), 0.001),
        (CRITERION, "criterion", (), 0.001),
        (CRITERION, "signal", (), signal_group_p),
        (CRITERION, None, (Factor.SESSION, Factor.GROUP), interaction_p),
    ):
        test = HypothesisTest("a", "a", -1.0, p=p, sample=sample, factors=factors)
        claims.append((analysis, hypothesis.bind_test(test, group=group), None))
    groups = {"01": "criterion", "02": "signal"}
    data = SimpleNamespace(groups=groups, study=io.Study(task="glass"))
    (headline,) = analysis.format_headlines(decide_findings(claims), data)
    assert expected in headline
    assert ("That is the dissociation" in headline) == expected.startswith("That")
