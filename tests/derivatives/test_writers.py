"""Fits and discriminations, written from a user's script and read back."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mne_bids import BIDSPath

import mne_perclearn as pl


def assert_attributes_equal(loaded, expected):
    assert type(loaded) is type(expected)
    assert set(vars(loaded)) == set(vars(expected))
    for name, value in vars(expected).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(
                getattr(loaded, name), value, check_exact=True
            )
        else:
            np.testing.assert_equal(getattr(loaded, name), value, err_msg=name)


def make_path(root, **entities):
    return BIDSPath(root=root, subject="01", task="dots", **entities)


def fit_learning_model(kind="two_rates", seed=0, trial_count=200):
    rng = np.random.default_rng(seed)
    evidence = rng.choice([-2, -1, 1, 2], trial_count)
    choice = np.where(
        rng.random(trial_count) < 0.05, np.nan, rng.normal(evidence, 2) > 0
    )
    return pl.LearningModel(kind).fit(evidence, choice)


def simulate_choices(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(20, 70, 300), rng.choice([0.1, 0.3, 1], 300)])
    return X, np.where(rng.normal(X[:, 0], 6 / X[:, 1]) > 45, "right", "left")


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kind=st.sampled_from(pl.behavior.LEARNING_KINDS),
    seed=st.integers(0, 999),
    trial_count=st.integers(8, 300),
)
def test_learning_model_round_trip(tmp_path, kind, seed, trial_count):
    model = fit_learning_model(kind, seed, trial_count)
    path = pl.write_model_fit(model, make_path(tmp_path), overwrite=True)
    loaded = pl.read_model_fit(path)
    assert_attributes_equal(loaded, model)
    np.testing.assert_array_equal(
        *(m.simulate([1, -2] * 20, random_state=0) for m in (loaded, model))
    )


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kind=st.sampled_from([None, "double_simple", "double_full", "single_full"]),
    seed=st.integers(0, 999),
)
def test_choice_model_round_trip(tmp_path, kind, seed):
    X, y = simulate_choices(seed)
    X = X if kind else X[:, :1]
    model = (pl.UncertaintyModel(kind) if kind else pl.PsychometricFunction()).fit(X, y)
    path = pl.write_model_fit(model, make_path(tmp_path), overwrite=True)
    loaded = pl.read_model_fit(path)
    assert_attributes_equal(loaded, model)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("n_permutations", [0, 50])
def test_discrimination_round_trip(tmp_path, n_permutations):
    rng = np.random.default_rng(0)
    result = pl.cross_val_discriminate(
        pl.SlidingLogisticDiscriminator(times=np.arange(20) / 100),
        rng.normal(size=(40, 4, 20)),
        rng.permutation(["face", "car"] * 20),
        n_permutations=n_permutations,
    )
    path = pl.write_discrimination(result, make_path(tmp_path, session="1"))
    assert path.basename == "sub-01_ses-1_task-dots_desc-stimulus_decoding.tsv"
    assert_attributes_equal(pl.read_discrimination(path), result)


def test_written_derivative_passes_bids_validator(tmp_path, bids_errors):
    X, y = simulate_choices(0)
    pl.write_model_fit(fit_learning_model(), make_path(tmp_path))
    pl.write_model_fit(
        fit_learning_model("curve"), make_path(tmp_path, description="curve")
    )
    pl.write_model_fit(
        pl.UncertaintyModel().fit(X, y), make_path(tmp_path, session="pre")
    )
    assert bids_errors(tmp_path) == []
    assert pl.read_model_fit(make_path(tmp_path)).kind == "two_rates"
    assert pl.read_model_fit(make_path(tmp_path, description="curve")).kind == "curve"


def test_existing_fit_requires_overwrite(tmp_path):
    path = pl.write_model_fit(fit_learning_model(), make_path(tmp_path))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        pl.write_model_fit(fit_learning_model("static"), make_path(tmp_path))
    assert pl.read_model_fit(path).kind == "two_rates"


def test_multiple_fits_require_labels(tmp_path):
    fits = [
        ({"session": name}, fit_learning_model(seed=i)) for i, name in enumerate("ab")
    ]
    path = pl.io.write_model_fits(fits, make_path(tmp_path))
    assert_attributes_equal(pl.read_model_fit(path, session="b"), fits[1][1])
    with pytest.raises(pl.InputError, match="Name one of"):
        pl.read_model_fit(path)


def test_invalid_arguments_raise(tmp_path):
    with pytest.raises(pl.InputError, match="not fitted"):
        pl.write_model_fit(pl.LearningModel(), make_path(tmp_path))
    with pytest.raises(pl.InputError, match="a root, a subject and a task"):
        pl.write_model_fit(fit_learning_model(), BIDSPath(root=tmp_path, subject="01"))
    with pytest.raises(FileNotFoundError):
        pl.read_model_fit(make_path(tmp_path))
    (tmp_path / "dataset_description.json").write_text('{"Name": "raw"}')
    with pytest.raises(pl.InputError, match="holds a raw dataset"):
        pl.write_model_fit(fit_learning_model(), make_path(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["dataset_description.json"]


def test_newer_format_version_raises(tmp_path):
    path = pl.write_model_fit(fit_learning_model(), make_path(tmp_path))
    sidecar = path.fpath.with_suffix(".json")
    sidecar.write_text(
        json.dumps(json.loads(sidecar.read_bytes()) | {"FormatVersion": 99})
    )
    with pytest.raises(pl.InputError, match="Upgrade mne-perclearn"):
        pl.read_model_fit(path)


@given(
    cells=st.lists(
        st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]), min_size=1),
        min_size=1,
    ),
    number=st.floats(allow_nan=False),
)
def test_table_round_trip_preserves_text_and_precision(tmp_path_factory, cells, number):
    cells = [*(cell for cell in cells if cell != "n/a"), "01", "=1+1", "'=1", "NA"]
    table = pd.DataFrame({"label": cells, "x": number, "flag": True})
    path = tmp_path_factory.mktemp("table") / "a_stats.tsv"
    pl.io.write_table(path, table, {})
    assert pl.io.read_table(path).to_dict("list") == table.to_dict("list")
