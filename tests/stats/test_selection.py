"""Model selection against SPM, sampling and invariances."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mne_perclearn._errors import InputError
from mne_perclearn.stats import compare_models


def test_matches_spm(reference):
    cases = json.loads((reference / "bms" / "reference.json").read_text("utf-8"))
    assert len(cases) == 6
    for case in cases.values():
        evidence = pd.read_csv(reference / "bms" / case["data"])
        table = compare_models(evidence)
        assert list(table.index) == list(evidence.columns)
        for column, spm_field, tolerance in [
            ("alpha", "alpha", 1e-8),
            ("frequency", "exp_r", 1e-6),
            ("bor", "bor", 1e-6),
            ("exceedance", "xp", 1e-3),
            ("exceedance", "xp_integrated", 1e-6),
            ("protected_exceedance", "pxp", 1e-3),
        ]:
            assert_allclose(table[column], case[spm_field], atol=tolerance, rtol=0)


@given(st.integers(0, 999), st.sampled_from([1, 5, 40, 3000]), st.integers(2, 9))
def test_exceedance_matches_dirichlet_samples(seed, n_subjects, n_models):
    rng = np.random.default_rng(seed)
    evidence = rng.normal(0, 3, (n_subjects, n_models))
    table = compare_models(evidence)
    argmax_models = rng.dirichlet(table["alpha"], 20_000).argmax(axis=1)
    proportions = np.bincount(argmax_models, minlength=n_models) / len(argmax_models)
    assert_allclose(table["exceedance"], proportions, atol=0.02)
    shifted = compare_models(evidence[:, ::-1] + rng.normal(0, 1e4, (n_subjects, 1)))
    assert_allclose(shifted[::-1], table, atol=1e-6)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ([[1.0, np.nan], [1, 2]], r"rows \[0\]"),
        ([1.0, 2.0], "two columns"),
        (np.empty((0, 3)), "row per subject"),
        ([["a", "b"]], "must be numbers"),
        (np.zeros((2, 2, 2)), "must be numbers"),
    ],
)
def test_invalid_evidence_raises(evidence, message):
    with pytest.raises(InputError, match=message):
        compare_models(evidence)
