"""The analyses in memory agree with those of a derivative, for tables as users have."""

import gc
import pickle
import shutil
import tracemalloc
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mne_perclearn as pl
from mne_perclearn import InputError, simulation

COLUMNS = ["subject", "session", "category", "strength", "choice", "response_time"]
QUICK = {"analysis": {"n_permutations": 0, "step": 0.1}}


def read_epochs(dataset, lock):
    for path in sorted(dataset.root.rglob(f"*_desc-{lock}_epo.fif")):
        yield mne.read_epochs(path, preload=False)


def simulate_sessions(trial_table, **options):
    for _, rows in trial_table.groupby(["subject", "session"]):
        yield simulation.simulate_epochs(
            rows, **{"n_channels": 8, "sfreq": 50} | options
        )


def assert_tables_equal(actual, expected):
    actual, expected = (
        t.astype(object).where(t.notna(), np.nan) for t in (actual, expected)
    )
    pd.testing.assert_frame_equal(
        actual.infer_objects(),
        expected.infer_objects(),
        check_dtype=False,
        atol=1e-8,
        rtol=0,
    )


@pytest.fixture(scope="module")
def study_results(reference_dataset):
    epochs = {k: read_epochs(reference_dataset, k) for k in ("stimulus", "feedback")}
    config = reference_dataset.bids / "code" / "perclearn.toml"
    return pl.analyze_study(
        pl.read_trials(reference_dataset.bids), epochs, config=config
    )


@pytest.fixture(scope="module")
def trial_table():
    return simulation.simulate_trials(3, 2, 60)


@pytest.fixture(scope="module")
def behavior_results(trial_table):
    return pl.analyze_study(trial_table[COLUMNS])


def test_tests_and_findings_equal_those_of_run(study_results, reference_dataset):
    stored = pl.read_study_results(reference_dataset.root)
    assert {"peak_az", "graded_prediction_error"} <= set(
        study_results.tests["analysis"]
    )
    assert_tables_equal(study_results.tests, stored.tests)
    assert_tables_equal(study_results.findings, stored.findings)
    assert study_results.not_run == stored.not_run
    assert set(stored.tables) - set(study_results.tables) == {"checksums"}
    for name in "peaks", "amplitudes", "stimulus", "mean_stimulus", "learningparams":
        assert_tables_equal(study_results.tables[name], stored.tables[name])


def test_findings_have_the_documented_columns_and_are_in_the_report(
    study_results, reference_dataset
):
    findings = study_results.findings
    assert list(findings) == [
        *("hypothesis", "component", "condition", "group", "conclusion", "estimate"),
        *(
            "lower",
            "upper",
            "unit",
            "p",
            "p_adjusted",
            "n_subjects",
            "reason",
            "sentence",
        ),
    ]
    assert not findings.duplicated(list(findings)[:4]).any()
    assert (findings["conclusion"].eq("supported") == findings["reason"].isna()).all()
    text = reference_dataset.read_report_text()
    assert all(sentence in text for sentence in findings["sentence"])
    assert "Mean accuracy was" in study_results._repr_html_()


def test_every_hypothesis_has_a_figure(study_results):
    restored = pickle.loads(pickle.dumps(study_results))
    for hypothesis in study_results.findings["hypothesis"].unique():
        figure = restored.plot_finding(hypothesis, show=False)
        assert figure.axes[0].has_data()
        plt.close(figure)
    with pytest.raises(InputError, match=r"must be one of .*'gain'.*not 'gian'"):
        study_results.plot_finding("gian")


def test_saved_reports_equal_those_of_run(
    study_results, reference_dataset, tmp_path, no_figures, dataset_class
):
    shared = shutil.copytree(
        reference_dataset.root,
        tmp_path / "shared",
        ignore=shutil.ignore_patterns(".*", "docs"),
    )
    for name, source in (
        ("memory", study_results),
        ("stored", pl.read_study_results(shared)),
    ):
        dataset = dataset_class(tmp_path / name)
        assert source.save_report(dataset.root / "docs").name == "index.html"
        text, expected = (
            dataset.read_report_text(),
            reference_dataset.read_report_text(),
        )
        start, stop = (expected.index(marker) for marker in ("Behaviour", "Cautions"))
        assert expected[start:stop] in text
        assert "Evoked responses by category" in dataset.read_report_text("sub-02")
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="is not our report"):
        study_results.save_report(tmp_path)


def test_stale_findings_are_not_plotted(analyzed_dataset):
    changes = {"analysis": {"C": 0.01}}
    analyzed_dataset.run_pipeline(
        None, "participant", participant_label="1", settings=changes
    )
    with pytest.raises(InputError, match="findings are out of date"):
        pl.read_study_results(analyzed_dataset.root).plot_finding("gain")


@pytest.mark.parametrize("name", ["facecar", "glass"])
def test_format_1_opens(name):
    root = Path(__file__).parents[1] / "stored" / "format1" / name
    stored = pl.read_study_results(root)
    assert len(stored.tables) == len(list(root.rglob("*.tsv")))
    assert "accuracy" in set(stored.tests["analysis"]) and stored.findings.empty


def test_memory_does_not_grow_with_the_subjects():
    def measure_peak(subject_count):
        trial_table = simulation.simulate_trials(subject_count, 1, 100)
        gc.collect()
        tracemalloc.start()
        pl.analyze_study(
            trial_table,
            simulate_sessions(trial_table, n_channels=16, sfreq=1000),
            config=QUICK,
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak(1)  # This loads the modules and the compiled functions.
    session_bytes = 100 * 16 * 1000 * 8
    assert measure_peak(5) - measure_peak(2) < session_bytes / 2


@settings(max_examples=6)
@given(seed=st.integers(0, 999), dtype=st.sampled_from(["category", "string", object]))
def test_row_order_dtypes_and_label_spelling_do_not_matter(
    trial_table, behavior_results, seed, dtype
):
    rng = np.random.default_rng(seed)
    table = trial_table[[*COLUMNS, "trial"]].astype(
        {"category": dtype, "choice": dtype}
    )
    spellings = rng.choice(["{}", "0{}", "ses-{}"], len(table))
    table["session"] = [
        s.format(x) for s, x in zip(spellings, table["session"], strict=True)
    ]
    table = table.convert_dtypes() if seed % 2 else table.set_index("subject")
    actual = pl.analyze_study(table.sample(frac=1, random_state=seed)).tests
    columns = ["analysis", "estimate", "p", "n_subjects"]
    assert_tables_equal(actual[columns], behavior_results.tests[columns])


def test_a_table_with_only_subjects_and_choices(trial_table):
    table = trial_table[["subject", "category", "choice"]].astype({"subject": int})
    study_results = pl.analyze_study(table)
    stored = study_results.tables["trials"]
    assert stored["trial"].tolist() == [*range(1, 121)] * 3
    assert "two sessions" in study_results.not_run["Accuracy"]
    by_subject = (table["category"] == table["choice"]).groupby(table["subject"])
    expected = (by_subject.sum() / table.groupby("subject")["choice"].count()).mean()
    assert f"Mean accuracy was {expected:.1%}" in study_results._repr_html_()


def test_one_epochs_object_with_trials_that_lack_keys(trial_table):
    session = trial_table.query("subject == '01' and session == '1'")
    epochs = next(simulate_sessions(session))[5:]
    study_results = pl.analyze_study(
        session[["subject", "category"]], epochs, config=QUICK
    )
    has_amplitude = study_results.tables["trials"]["late"].notna()
    assert has_amplitude.tolist() == [False] * 5 + [True] * 55


def test_a_raw_log_is_mapped_by_the_study_file(trial_table, behavior_results):
    log = trial_table[COLUMNS].set_axis(
        ["ID", "Day", "Image", "Level", "Key", "RT"], axis=1
    )
    log = log.assign(Key=log["Key"].map({"face": "f", "car": "j"}), RT=1000 * log["RT"])
    sources = ["ID", "Day", "Image", "Level", "Key", "RT / 1000"]
    config = {
        "columns": dict(zip(COLUMNS, sources, strict=True)),
        "values": {"choice": {"face": "f", "car": "j"}},
    }
    actual = pl.analyze_study(log, config=config)
    np.testing.assert_allclose(
        actual.tests["p"], behavior_results.tests["p"], rtol=1e-5
    )
    # A table that has been through the mapping is not mapped again.
    again = pl.analyze_study(actual.tables["trials"].drop(columns="RT"), config=config)
    np.testing.assert_allclose(again.tests["p"], actual.tests["p"], rtol=1e-5)


def test_groups_come_from_a_column_of_the_trials():
    table = simulation.simulate_trials(6, 2, 60)[COLUMNS]
    table["arm"] = np.where(table["subject"] < "04", 1, 2)
    study_results = pl.analyze_study(table, config={"analysis": {"between": "arm"}})
    d_prime = study_results.tables["detection"].pivot(
        index="subject", columns="session", values="d_prime"
    )
    change = (d_prime["2"] - d_prime["1"]).to_numpy()
    finding = study_results.findings.query("hypothesis == 'd_prime' and group == '2-1'")
    assert finding["p"].item() == pytest.approx(
        stats.ttest_ind(change[3:], change[:3]).pvalue
    )


def test_user_columns_and_names_do_not_collide_with_ours(trial_table):
    table = trial_table.assign(
        excluded=(trial_table["trial"] == 5) * 1, late="mine", dv=7, group="log"
    )
    components = {"late": (0.3, 0.6), "positive": (0.1, 0.3), "choice": (0.6, 0.8)}
    contrasts = {"C": {"by": "excluded == 1 or trial > 30"}}
    config = {
        "trials": {"exclude": "excluded == 1"},
        "analysis": QUICK["analysis"]
        | {"components": components, "contrasts": contrasts},
    }
    study_results = pl.analyze_study(
        table, simulate_sessions(trial_table), config=config
    )
    stored = study_results.tables["trials"]
    for name in "excluded", "late", "dv", "group":
        assert stored[f"log_{name}"].tolist() == table[name].tolist()
    assert stored["excluded"].notna().equals(stored["trial"] == 5)
    assert (
        stored["choice"].fillna("").tolist()
        == trial_table["choice"].fillna("").tolist()
    )
    assert stored[["late", "positive", "amplitude_choice"]].count().eq(6 * 59).all()
    assert set(
        study_results.findings.query("hypothesis == 'gain'")["component"]
    ) == set(components)
    assert study_results.tables["C"]["subject"].nunique() == 3


def test_absent_epochs_are_named_and_given_epochs_are_unchanged(trial_table):
    sessions = list(simulate_sessions(trial_table))[:-1]
    sessions[0].info["bads"] = sessions[0].ch_names[:1]
    sessions[1].metadata = (
        sessions[1].metadata[["subject", "session", "trial"]].astype(int)
    )
    before = sessions[0].copy()
    study_results = pl.analyze_study(trial_table, sessions, config=QUICK, n_jobs=2)
    sentence = study_results.findings.query("hypothesis == 'gain'")["sentence"].iloc[0]
    assert "without session 2 of sub-03: no recording" in sentence
    assert sessions[0].ch_names == before.ch_names
    np.testing.assert_array_equal(sessions[0].get_data(), before.get_data())


def shift_trial_numbers(sessions):
    epochs = sessions[0][1:]
    epochs.metadata = epochs.metadata.assign(trial=epochs.metadata["trial"] - 1)
    return [epochs]


def remove_metadata(sessions):
    sessions[0].metadata = None
    return sessions


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: [s[0], s[2], s[1]], "grouped by subject"),
        (lambda s: [s[0], s[0]], "sub-01_ses-1 twice"),
        (lambda s: [s[0].get_data()], "must hold Epochs"),
        (lambda s: {"feedback": s}, "needs the key 'stimulus'"),
        (lambda s: {"stimulus": s[:2], "feedback": s[1::-1]}, "out of order"),
        (lambda s: [s[0], s[1].apply_function(lambda x: 1e6 * x)], "wrong unit"),
        (shift_trial_numbers, "another category"),
        (remove_metadata, "metadata must have the columns"),
    ],
)
def test_invalid_epochs_are_refused(trial_table, change, message):
    table = trial_table.query("subject < '03'")
    with pytest.raises(InputError, match=message):
        pl.analyze_study(table, change(list(simulate_sessions(table))), config=QUICK)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="subject"), "needs a column 'subject'"),
        (lambda t: t.iloc[:0], "a row for each trial"),
        (lambda t: t.assign(trial=t["trial"] % 10), "Two trials have the key"),
        (
            lambda t: t.replace({"session": {"1": "pre", "2": "post"}}),
            "order of the sessions",
        ),
        (lambda t: t.assign(response_time=1000 * t["response_time"]), "milliseconds"),
    ],
)
def test_invalid_trials_are_refused(trial_table, change, message):
    with pytest.raises(InputError, match=message):
        pl.analyze_study(change(trial_table))
