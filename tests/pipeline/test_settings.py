"""Each setting has its effect, also on a derivative that already exists."""

import json

import mne
import numpy as np
import pytest

from mne_perclearn import InputError, io

SESSION_PREFIX = "sub-01/ses-1/eeg/sub-01_ses-1_task-facecar"
CHANGES = [
    ("preprocessing", "reference", "Cz", "stimulusforward_ave.fif"),
    ("preprocessing", "epoch", [0.0, 0.7], "stimulus_decoding.tsv"),
    ("preprocessing", "highpass", 1.0, "stimulus_decoding.tsv"),
    ("preprocessing", "lowpass", 20.0, "stimulus_decoding.tsv"),
    ("preprocessing", "reject", 1.1, "trials_beh.tsv"),
    ("analysis", "n_permutations", 0, "stimulus_decoding.tsv"),
    ("analysis", "shuffle", "free", "stimulus_decoding.tsv"),
    ("analysis", "window", 0.1, "generalization_decoding.tsv"),
    ("analysis", "step", 0.1, "amplitudes_events.tsv"),
    ("analysis", "C", 0.01, "transfer_decoding.tsv"),
    ("analysis", "components", {"n170": [0.15, 0.2]}, "peaks_decoding.tsv"),
    ("analysis", "learning_model", "single_weight", "feedbackamplitudes_events.tsv"),
    ("trials", "positive", "car", "amplitudes_events.tsv"),
]


@pytest.mark.parametrize(("table", "key", "value", "name"), CHANGES)
def test_setting_changes_its_output(analyzed_dataset, table, key, value, name):
    path = next(analyzed_dataset.root.glob(f"sub-01/**/*desc-{name}"))
    before = path.read_bytes()
    analyzed_dataset.run_pipeline(
        None, "participant", participant_label="01", settings={table: {key: value}}
    )
    assert path.read_bytes() != before


def test_every_setting_is_tested():
    tested_here = {key for _, key, _, _ in CHANGES}
    tested_elsewhere = {"as_published", "between", "blinks_from_task", "channel_types"}
    tested_elsewhere |= {"cleaned_epochs", "contrasts", "cv"}
    study = io.Study(task="a")
    keys = {*study.preprocessing.model_dump(), *study.analysis.model_dump()}
    assert keys <= tested_here | tested_elsewhere


def test_as_published_uses_and_reports_the_published_methods(
    analyzed_dataset, reference_dataset
):
    analyzed_dataset.run_pipeline(
        participant_label="01", settings={"analysis": {"as_published": True}}
    )
    cleaning = json.loads(
        (analyzed_dataset.root / f"{SESSION_PREFIX}_desc-stimulus_epo.json").read_text()
    )["Cleaning"]
    assert (cleaning["highpass"], cleaning["reject"], cleaning["eye_method"]) == (
        0.5,
        0,
        "pca",
    )
    fit = io.read_model_fit(
        next(analyzed_dataset.root.rglob("sub-01*learningparams_beh.tsv"))
    )
    assert (fit.prior_sd, fit.evidence_scale_) == (100, 100)
    # The paper's amplitudes are the leave-one-out ones at the session's peak.
    curve = io.read_discrimination(
        analyzed_dataset.root / f"{SESSION_PREFIX}_desc-stimulus_decoding.tsv"
    )
    peak = analyzed_dataset.read_table("sub-01_ses-1*peaks_decoding.tsv").set_index(
        "component"
    )
    window = np.abs(curve.times - peak.loc["late", "peak_time"]).argmin()
    late = analyzed_dataset.read_table("sub-01_ses-1*desc-amplitudes_events.tsv")[
        "late"
    ]
    np.testing.assert_allclose(late, curve.amplitudes[:, window], atol=1e-4)
    assert "The as_published mode ran" in analyzed_dataset.read_report_text()
    assert (
        "0.5 Hz" in analyzed_dataset.read_report_text()
        and "0.5 Hz" not in reference_dataset.read_report_text()
    )


def test_contrasts_are_decoded_at_their_lock(analyzed_dataset):
    contrasts = {
        "error": {"by": "reward == 0", "lock": "feedback"},
        "hand": {"by": "choice == 'face'", "lock": "response"},
        "never": {"by": "strength > 99"},
    }
    result = analyzed_dataset.run_pipeline(
        settings={"analysis": {"contrasts": contrasts}}
    )
    error = (
        analyzed_dataset.read_table("task-facecar_desc-error_decoding.tsv")
        .groupby("time")["az"]
        .mean()
    )
    assert 0.25 <= error.idxmax() <= 0.45 and error.max() > 0.65
    responses = mne.read_epochs(
        analyzed_dataset.root / f"{SESSION_PREFIX}_desc-response_epo.fif"
    )
    times = responses.metadata["onset"] + responses.metadata["response_time"]
    np.testing.assert_allclose(responses.events[:, 0] / 100, times, atol=0.0051)
    assert "one class only" in result.not_run["Contrast never"]


def test_blinks_from_task_replaces_missing_calibration(raw_dataset):
    for path in raw_dataset.bids.glob("sub-01/*/eeg/*task-eyecal*"):
        path.unlink()
    for blinks_from_task, expected in (False, []), (True, ["blink"]):
        settings = {"preprocessing": {"blinks_from_task": blinks_from_task}}
        raw_dataset.run_pipeline(
            None, "participant", participant_label="01", settings=settings
        )
        sidecar = json.loads(
            (raw_dataset.root / f"{SESSION_PREFIX}_desc-stimulus_epo.json").read_text()
        )
        assert sidecar["EyePatterns"] == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"analysis": {"n_permutation": 5}}, "n_permutations"),
        ({"analysis": {"n_permutations": 10**9}}, "100.?000"),
        ({"analysis": {"step": 1e-9}}, "0.001"),
        ({"analysis": {"step": 0.001}, "preprocessing": {"epoch": [-9, 9]}}, "2,000"),
        ({"analysis": {"between": "cohort"}}, "has the columns"),
        ({"analysis": {"contrasts": {"a": {"by": "strength"}}}}, "not true or false"),
        ({"analysis": {"contrasts": {"../a": {"by": "trial > 1"}}}}, "contrasts"),
        (
            {"preprocessing": {"highpass": 20, "lowpass": 10}},
            "highpass.*must be less than lowpass",
        ),
        ({"trials": {"exclude": "respons_time < 1"}}, "response_time"),
        ({"trials": {"exclude": "trial > 0"}}, "leaves no trial"),
        ({"trials": {"positive": "house"}}, "house"),
        ({"trials": {"test_sessions": ["1", "post"]}}, "post"),
    ],
)
def test_invalid_setting_is_refused_before_any_output(raw_dataset, settings, message):
    with pytest.raises(InputError, match=message):
        raw_dataset.run_pipeline(settings=settings)
    assert not raw_dataset.root.exists()
