"""A simulated study after Yang et al., from its logs to its findings."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mne_perclearn import convert_to_bids, io, read_model_fit, simulation


@pytest.fixture(scope="module")
def glass_dataset(tmp_path_factory, dataset_class):
    """Twelve subjects with long tests; only the first has a report with figures."""
    directory = tmp_path_factory.mktemp("glass")
    truth = simulation.simulate_glass_study(
        directory / "source", n_subjects=12, n_days=2, n_blocks=3, n_repeats=60
    )
    convert_to_bids(directory / "source", directory / "bids")
    dataset = dataset_class(directory / "bids")
    dataset.run_pipeline(None, "participant", participant_label="01")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mne_perclearn.report._render.render_figure", lambda _: b"")
        dataset.run_pipeline(None, "participant")
    dataset.run_pipeline(None, "group")
    dataset.truth, dataset.source = truth, directory / "source"
    dataset.trials = dataset.read_table("task-glass_desc-trials_stats.tsv")
    return dataset


def read_subject_tables(dataset, desc):
    return pd.concat(
        (
            io.read_table(path).assign(subject=path.name[4:6])
            for path in sorted(dataset.root.glob(f"sub-*/beh/*_desc-{desc}_beh.tsv"))
        ),
        ignore_index=True,
    ).merge(dataset.truth[["subject", "group"]].drop_duplicates())


def compute_changes(table, dv):
    wide = table.pivot_table(dv, ["group", "subject"], "session")
    return wide["post"] - wide["pre"]


def test_report_starts_with_the_simulated_dissociation(glass_dataset):
    findings = glass_dataset.read_report_text().partition(
        "Signal or criterion uncertainty? "
    )
    assert len(findings[0]) < 200
    assert findings[2].startswith(
        "Training reduced signal uncertainty in both groups. Training reduced "
        "criterion uncertainty in the criterion group. The groups differed"
    )
    assert "That is the dissociation" in findings[2]
    assert "double_simple had the lowest mean AIC and BIC" in findings[2]
    assert "Yang, F., Wu, Q. and Li, S. (2014)" in findings[2]


def test_strength_is_not_compared_across_stimulus_sets(glass_dataset):
    accuracy = glass_dataset.read_tests().loc["accuracy"]
    assert "strength" not in accuracy.index
    assert accuracy.loc["session", "lower"] > 0
    assert glass_dataset.read_tests().loc["mean_dv"].index.tolist() == ["post-pre"]


def test_intervals_cover_the_true_parameters(glass_dataset):
    fits = read_subject_tables(glass_dataset, "uncertainty").query(
        "kind == 'double_simple'"
    )
    truth = glass_dataset.truth.melt(
        ["subject", "group", "session"], var_name="parameter"
    )
    merged = fits.merge(truth, validate="1:1")
    assert len(merged) == 12 * 2 * 4
    assert merged["value"].between(merged["lower"], merged["upper"]).mean() > 0.85


def test_each_stimulus_set_is_fitted_over_its_varying_dimension(glass_dataset):
    fits = read_subject_tables(glass_dataset, "psychometric")
    assert set(fits["session"]) == {"pre", "post"}
    assert set(zip(fits["condition"], fits["over"], strict=True)) == {
        ("criterion", "feature"),
        ("signal", "strength"),
    }
    thresholds = fits.query("condition == 'criterion' and parameter == 'threshold'")
    merged = thresholds.merge(glass_dataset.truth)
    assert (merged["estimate"] - merged["mu"]).abs().mean() < 1


def test_fits_are_read_back_as_estimators(glass_dataset):
    (path,) = glass_dataset.root.glob("sub-01/beh/*desc-uncertainty_beh.tsv")
    model = read_model_fit(path, session="post")
    trials = glass_dataset.trials.query("subject == '01' and session == 'post'")
    p = model.predict_proba(trials[["feature", "strength"]].to_numpy())[:, 1]
    likelihood = np.log(np.where(trials["choice"] == "concentric", p, 1 - p)).sum()
    assert model.kind == "double_simple"
    assert likelihood == pytest.approx(model.log_likelihood_)


def test_delta_tests_match_scipy(glass_dataset):
    fits = read_subject_tables(glass_dataset, "uncertainty")
    changes = compute_changes(
        fits.query("kind == 'double_simple' and parameter == 'delta'"), "estimate"
    )
    rows = glass_dataset.read_tests().loc["delta"]
    expected = {
        "change[group=criterion]": stats.ttest_1samp(changes["criterion"], 0),
        "change[group=signal]": stats.ttest_1samp(changes["signal"], 0),
        "session:group": stats.ttest_ind(changes["signal"], changes["criterion"]),
    }
    for term, test in expected.items():
        np.testing.assert_allclose(
            rows.loc[term, ["lower", "upper", "p"]].astype(float),
            [*test.confidence_interval(), test.pvalue],
        )
    paired = rows.loc["change[group=criterion]"]
    assert paired["p_corrected"] == pytest.approx(2 * paired["p"])


def test_sigma_tests_match_the_fits(glass_dataset):
    fits = read_subject_tables(glass_dataset, "uncertainty").query(
        "kind == 'double_simple'"
    )
    fits = fits.pivot_table("estimate", ["group", "subject", "session"], "parameter")
    levels = [0.05, 0.09, 0.16, 0.28, 0.48, 1]
    fits["mean"] = fits["alpha"] * np.exp(-np.outer(fits["beta"], levels)).mean(axis=1)
    fits["log"] = np.log(fits["alpha"]) - 0.22 * fits["beta"]
    changes = {
        name: compute_changes(fits.reset_index(), name)["signal"] for name in fits
    }
    table = glass_dataset.read_tests()["estimate"]
    assert table["sigma_signal", "session"] == pytest.approx(changes["mean"].mean())
    expected = changes["log"].mean()
    assert table["log_sigma", "change[group=signal]"] == pytest.approx(expected)
    assert (
        f"signal group (−{-100 * np.expm1(expected):.3g} percent"
        in glass_dataset.read_report_text()
    )


def test_accuracy_tests_match_the_trials(glass_dataset):
    tests = glass_dataset.trials.query("session in ('pre', 'post')")
    sets = {
        name: compute_changes(rows, "correct")
        for name, rows in tests.groupby("condition")
    }
    rows = glass_dataset.read_tests().loc["test_accuracy"]
    assert rows.loc[
        "change[group=signal,condition=criterion]", "estimate"
    ] == pytest.approx(sets["criterion"]["signal"].mean())
    difference = sets["signal"] - sets["criterion"]
    test = stats.ttest_ind(difference["signal"], difference["criterion"])
    row = rows.loc["session:condition:group"]
    np.testing.assert_allclose(
        row[["lower", "upper", "statistic"]].astype(float),
        [*test.confidence_interval(), test.statistic**2],
    )


def test_every_yang_test_is_in_the_table(glass_dataset):
    table = glass_dataset.read_tests()
    factorial_terms = {"session", "group", "session:group"}
    expected = {
        "training_accuracy": factorial_terms,
        "mu": factorial_terms | {"change[group=signal]"},
        "d_prime": {"session:condition:group"},
        **{
            f"psychometric_{measure}_{name}": factorial_terms
            for measure in ("slope", "threshold")
            for name in ("criterion", "signal")
        },
        "sigma_signal": {"session", "strength", "session:strength"},
    }
    for analysis, terms in expected.items():
        assert table.loc[analysis].loc[list(terms), "p"].between(0, 1).all()
    assert table.loc[("sigma_criterion", "session:strength"), "df"] == 5
    assert table.loc["uncertainty_r2", "estimate"].between(0.9, 1).sum() == 4
    aic = table.loc["uncertainty_aic", "estimate"]
    assert aic["double_full[session=pre]"] == pytest.approx(
        aic["single_full[session=pre]"] + 2
    )


def test_thresholds_use_only_staircase_trials(glass_dataset):
    blocks = read_subject_tables(glass_dataset, "staircase")
    assert len(blocks) == 12 * 2 * 3 and set(blocks["session"]) == {"day1", "day2"}
    trials = glass_dataset.trials.query(
        "subject == '01' and session == 'day2' and block == 3"
    )
    row = blocks.query("subject == '01' and session == 'day2' and block == 3")
    assert row["threshold"].item() == pytest.approx(
        stats.gmean((trials["feature"] - 45).abs()[40:])
    )
    trend = glass_dataset.read_tests().loc[
        ("staircase_threshold_signal", "block[group=signal]")
    ]
    assert trend["upper"] < 0


def test_d_prime_matches_the_response_counts(glass_dataset):
    cell = "subject == '02' and session == 'pre' and condition == 'signal'"
    trials = glass_dataset.trials.query(cell)
    by_category = (trials["choice"] == "concentric").groupby(trials["category"])
    z = stats.norm.ppf((by_category.sum() + 0.5) / (by_category.size() + 1))
    row = read_subject_tables(glass_dataset, "detection").query(cell)
    assert row["d_prime"].item() == pytest.approx(z[0] - z[1])
    assert row["criterion"].item() == pytest.approx(-z.mean())


@pytest.mark.parametrize("page", ["group", "sub-01"])
def test_figures_are_written(glass_dataset, page):
    names = {
        path.stem.partition("_")[2]
        for path in glass_dataset.root.glob(f"docs/figures/{page}_*.svg")
    }
    assert names >= {
        *("uncertaintymodel", "signaluncertainty", "criterionuncertainty"),
        *("psychometric1", "psychometric2", "threshold1", "dprime"),
        "groupaccuracy" if page == "group" else "uncertaintyfit2",
    }


def test_both_datasets_are_valid(glass_dataset, bids_errors):
    assert bids_errors(glass_dataset.bids) == []
    assert bids_errors(glass_dataset.root) == []


def test_fits_are_invariant_to_positive_category_and_strength_unit(
    glass_dataset, tmp_path, dataset_class, no_figures
):
    source = shutil.copytree(glass_dataset.source, tmp_path / "source")
    for log in source.glob("logs/*"):
        if log.name[1:3] > "02":
            log.unlink()
    text = (source / "perclearn.toml").read_text()
    text = text.replace('positive = "concentric"', 'positive = "radial"')
    (source / "perclearn.toml").write_text(text.replace(" / 100", "", 1))
    convert_to_bids(source, tmp_path / "bids")
    recoded_dataset = dataset_class(tmp_path / "bids")
    recoded_dataset.run_pipeline(None, "participant", participant_label="02")
    assert (
        recoded_dataset.read_table("sub-02*desc-trials_beh.tsv")["strength"].max()
        == 100
    )
    for desc, rows in ("uncertainty", "kind != ''"), ("psychometric", "over < 's'"):
        tables = [
            dataset.read_table(f"sub-02*desc-{desc}_beh.tsv").query(rows)
            for dataset in (glass_dataset, recoded_dataset)
        ]
        pd.testing.assert_frame_equal(*tables, rtol=1e-6)


def test_real_orientation_fits_match_expected_log_likelihoods(real_data, convert_table):
    table = pd.read_csv(real_data / "behavior" / "orientation.csv")
    dataset = convert_table(
        table[table["Subj_idx"] <= 4],
        """
        [columns]
        subject = "Subj_idx"
        category = "Stimulus"
        choice = "Response"
        feature = "Orientation"
        strength = "(7 - Difficulty) / 6"
        [trials]
        select = "Task == 'A'"
        """,
    )
    dataset.run_pipeline()
    log_likelihoods = pd.DataFrame(
        dataset.read_table(f"sub-{subject}_*desc-uncertainty_beh.tsv")
        .groupby("kind")["log_likelihood"]
        .first()
        for subject in range(1, 5)
    )
    np.testing.assert_allclose(
        log_likelihoods[["double_simple", "single_simple"]].T,
        [
            [-1063.83, -1207.02, -1129.47, -1083.99],
            [-1075.39, -1217.42, -1136.81, -1093.18],
        ],
        atol=0.05,
    )
    assert (
        "Whether training changed either cannot be tested" in dataset.read_report_text()
    )
