"""Parts of two simulated derivatives, as format 1 wrote them. Never rewrite them."""

from pathlib import Path

import mne
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import mne_perclearn as pl

ROOT = Path(__file__).parent / "format1"


def find_file(suffix):
    (path,) = ROOT.rglob(f"*_desc-{suffix}")
    return path


@pytest.mark.parametrize(
    "path", sorted(ROOT.rglob("*.tsv")), ids=lambda path: path.name
)
def test_read_table_returns_all_rows_and_columns(path):
    header, *rows = path.read_text("utf-8").splitlines()
    table = pl.io.read_table(path)
    assert (list(table), len(table)) == (header.split("\t"), len(rows))


def test_study_files_parse_to_expected_settings():
    glass, facecar = (pl.io.find_study(ROOT / name) for name in ("glass", "facecar"))
    assert list(glass.trials.test_sessions) == ["pre", "post"]
    assert (glass.trials.boundary, glass.analysis.between) == (45, "group")
    assert (facecar.analysis.step, facecar.analysis.n_permutations) == (0.1, 99)


def test_stored_az_matches_stored_amplitudes():
    result = pl.read_discrimination(find_file("stimulus_decoding.tsv"))
    az = [roc_auc_score(result.y, window) for window in result.amplitudes.T]
    np.testing.assert_allclose(result.az, az)
    np.testing.assert_array_equal(result.threshold, result.null.max(axis=0))
    (forward,) = mne.read_evokeds(find_file("stimulusforward_ave.fif"))
    np.testing.assert_allclose(forward.times, result.times, atol=1e-6)


@pytest.mark.parametrize(
    "kind", ["two_rates", "one_rate", "single_weight", "static", "curve"]
)
def test_trial_values_reproduce_log_likelihood(kind):
    model = pl.read_model_fit(find_file("learningparams_beh.tsv"), kind=kind)
    choice = pl.io.read_table(find_file("trials_beh.tsv"))["choice"]
    p = model.trials_["p_positive"]
    chosen = p.where(choice == "face", 1 - p)[choice.notna()]
    assert np.log(chosen).sum() == pytest.approx(model.log_likelihood_)


def test_choice_models_reproduce_stored_predictions():
    model = pl.read_model_fit(
        find_file("uncertainty_beh.tsv"), session="pre", kind="double_simple"
    )
    cells = pl.io.read_table(find_file("uncertaintyfit_beh.tsv")).query(
        "session == 'pre'"
    )
    predicted = model.predict_proba(cells[["feature", "signal"]].to_numpy())[:, 1]
    np.testing.assert_allclose(predicted, cells["fitted"], atol=1e-9)
    curve = pl.read_model_fit(
        find_file("psychometric_beh.tsv"), session="pre", condition="criterion"
    )
    assert curve.predict_proba([[44.3137645]])[0, 1] == pytest.approx(0.5)


def test_eog_projectors_remove_their_patterns():
    eyes = pl.read_eog_calibration(find_file("eyes_proj.fif"))
    patterns = np.array([projector["data"]["data"][0] for projector in eyes.projs_])
    assert len(patterns) == 3
    assert np.abs(eyes.transform(patterns[:, :, None])).max() < 1e-6
