"""What a run writes, checked against the validator, the design and brute force."""

import json
import re
import xml.etree.ElementTree as ET

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import mne_perclearn as pl

SESSION_PREFIX = "sub-01/ses-1/eeg/sub-01_ses-1_task-facecar"
SUBJECT_PREFIX = "sub-01/beh/sub-01_task-facecar"


def test_bids_validator_reports_no_error(reference_dataset, bids_errors):
    assert bids_errors(reference_dataset.bids) == []
    assert bids_errors(reference_dataset.root) == []


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        (f"{SESSION_PREFIX}_desc-stimulus_decoding", "time az threshold p p_corrected"),
        (
            f"{SESSION_PREFIX}_desc-amplitudes_events",
            "onset duration run trial category early late",
        ),
        (
            f"{SUBJECT_PREFIX}_desc-trials_beh",
            "subject session run trial excluded stimulus_dropped",
        ),
        (
            f"{SUBJECT_PREFIX}_desc-learningparams_beh",
            "kind parameter estimate se log_evidence",
        ),
        (
            f"{SUBJECT_PREFIX}_desc-learningtrials_beh",
            "session run trial dv ev delta curve_dv",
        ),
        (
            "task-facecar_desc-group_stats",
            "analysis term estimate statistic df p n_subjects",
        ),
        (
            "task-facecar_desc-trials_stats",
            "subject trial early late dv delta quartile",
        ),
        ("task-facecar_desc-stimulus_decoding", "session time az az_sem n_subjects"),
    ],
)
def test_documented_tables_have_their_columns(reference_dataset, name, columns):
    table = pl.io.read_table(reference_dataset.root / f"{name}.tsv")
    assert set(columns.split()) <= set(table)
    assert len(table)


def test_sidecars_describe_each_column_and_their_sources_exist(reference_dataset):
    roots = {"": reference_dataset.root, "raw": reference_dataset.bids}
    desc_labels = set(
        pd.read_csv(reference_dataset.root / "descriptions.tsv", sep="\t")["desc_id"]
    )
    files = [
        p
        for p in reference_dataset.root.rglob("*_desc-*")
        if p.suffix in (".tsv", ".fif")
    ]
    assert len(files) > 50
    for path in files:
        sidecar = json.loads(path.with_suffix(".json").read_text("utf-8"))
        assert re.search(r"desc-[a-z]+", path.name)[0] in desc_labels
        assert sidecar["Sources"], path
        assert "categories" in sidecar["Settings"]
        for source in sidecar["Sources"]:
            _, dataset, name = source.split(":")
            assert (roots[dataset] / name).is_file(), source
        if path.suffix == ".tsv":
            assert all(sidecar[name]["Description"] for name in pl.io.read_table(path))


def test_stored_curve_equals_refits_on_stored_epochs(reference_dataset):
    epochs = mne.read_epochs(
        reference_dataset.root / f"{SESSION_PREFIX}_desc-stimulus_epo.fif"
    )
    y = (epochs.metadata["category"] == "face").to_numpy()
    x = epochs.get_data()[:, :, np.abs(epochs.times - 0.45) <= 0.025 + 1e-9].mean(
        axis=2
    )
    x = x - x.mean(axis=0)
    x /= x.std()
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    held_out = [
        model.fit(np.delete(x, i, 0), np.delete(y, i)).coef_[0] @ x[i]
        for i in range(len(y))
    ]
    stored = pl.read_discrimination(
        reference_dataset.root / f"{SESSION_PREFIX}_desc-stimulus_decoding.tsv"
    )
    window = np.abs(stored.times - 0.45).argmin()
    np.testing.assert_allclose(stored.amplitudes[:, window], held_out, atol=1e-5)
    assert stored.az[window] == pytest.approx(roc_auc_score(y, held_out))


def test_group_means_equal_means_of_sessions(reference_dataset):
    curves = reference_dataset.root.glob("sub-*/ses-2/eeg/*_desc-stimulus_decoding.tsv")
    expected = np.mean([pl.io.read_table(path)["az"] for path in curves], axis=0)
    mean = pl.io.read_table(
        reference_dataset.root / "task-facecar_desc-stimulus_decoding.tsv"
    )
    np.testing.assert_allclose(mean.query("session == '2'")["az"], expected)

    maps = []
    for directory in reference_dataset.root.glob("sub-*/ses-2/eeg"):
        peaks = pl.io.read_table(next(directory.glob("*peaks_decoding.tsv")))
        (forward,) = mne.read_evokeds(next(directory.glob("*stimulusforward_ave.fif")))
        time = peaks.query("component == 'late'")["peak_time"].item()
        maps.append(forward.data[:, np.abs(forward.times - time).argmin()])
    path = reference_dataset.root / "task-facecar_desc-components_ave.fif"
    stored = mne.read_evokeds(path, "late/2").data[:, 0]
    np.testing.assert_allclose(stored, np.mean(maps, axis=0), rtol=1e-4, atol=1e-12)


def test_group_report_starts_with_findings_and_ends_with_methods(reference_dataset):
    text = reference_dataset.read_report_text()
    assert text.startswith(
        "Simulated face/car training study: 3 subjects, 2 sessions and 480 trials. "
        "The default mode ran"
    )
    assert re.search(r"accuracy .*95% CI .*χ²\(1\) = .*p [<=] 0", text)
    methods = text[text.index("The data were analysed") :]
    for phrase in "0.1 Hz", "99 shuffles", "steps of 50 ms", "Nature Human Behaviour":
        assert phrase in methods
    assert "it needs 6 subjects" in text.lower()
    assert "Nothing" not in text and " nan" not in text


def test_every_diaz_figure_is_in_the_report_and_in_a_file(reference_dataset):
    text = reference_dataset.read_report_text()
    for panel in [
        "1b",
        "1c",
        "2a",
        "2b",
        "2c",
        "2d",
        "3a",
        "3b",
        "3c",
        "4a",
        "4b",
        "4c",
        "4d",
        "4e",
        "4f",
        "5a",
        "5b",
    ]:
        assert f"Fig. {panel}" in text
    page = (reference_dataset.root / "docs" / "index.html").read_text("utf-8")
    figures = list((reference_dataset.root / "docs" / "figures").glob("group_*.svg"))
    assert len(figures) == page.count("<figure><img")
    assert all(ET.parse(path).getroot().tag.endswith("svg") for path in figures)


def test_stored_fits_are_read_back_as_estimators(reference_dataset):
    path = reference_dataset.root / f"{SUBJECT_PREFIX}_desc-learningparams_beh.tsv"
    trials = pl.read_trials(reference_dataset.bids).query("subject == '01'")
    sign = trials["category"].map({"face": 1, "car": -1})
    choice = trials["choice"].map({"face": 1, "car": 0})
    expected = pl.LearningModel("curve").fit(
        sign * trials["strength"], choice, trials["reward"]
    )
    assert pl.read_model_fit(path).kind == "two_rates"
    assert pl.read_model_fit(path, kind="curve").params_ == pytest.approx(
        expected.params_
    )
