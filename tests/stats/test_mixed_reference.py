"""Mixed models against lme4."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mne_perclearn.stats import fit_mixed_model, likelihood_ratio_test

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "mixed_models"
CASES = json.loads((REFERENCE_DIRECTORY / "reference.json").read_text("utf-8"))
RANDOM = {"intercept": "1", "slopes": "~d + x", "maximal": "~d + x + dx"}
FIXED = {
    "full": "d + x + dx",
    "no_d": "x + dx",
    "no_x": "d + dx",
    "no_dx": "d + x",
    "only_d": "d",
    "only_x": "x",
}
# lme4's optimisers stopped at a lower local maximum of these three `only_d` models, by
# 0.29, 0.29 and 1.28. The values here are what lme4 1.1-31's own deviance function
# (devFunOnly = TRUE) returns at the higher maximum.
HIGHER_MAXIMA = {
    "trials_zero_slope/rt/slopes": 8137.90799373,
    "trials_zero_slope/rt/maximal": 8137.99787761,
    "trials_zero_slope/correct/slopes": -5832.31356912,
}


def load_case(key):
    case = deepcopy(CASES[key])
    if key in HIGHER_MAXIMA:
        gain = HIGHER_MAXIMA[key] - case["loglik"]["only_d"]
        assert gain > 0
        case["loglik"]["only_d"] += gain
        case["lrt_additive"]["x"]["chisq"] -= 2 * gain
    return case


@pytest.mark.parametrize("key", CASES)
def test_matches_lme4(key):
    case = load_case(key)
    data = pd.read_csv(REFERENCE_DIRECTORY / case["data"])
    high = data.coherence == 37.5 if "coherence" in data else data.component == "late"
    data = data.assign(d=data.day - 2, x=high - 0.5, dx=lambda t: t.d * t.x)
    fits = {
        name: fit_mixed_model(
            f"{case['response']} ~ {fixed}",
            data,
            groups="subject",
            re_formula=RANDOM[case["random"]],
            family=case["family"],
        )
        for name, fixed in FIXED.items()
    }
    for name, fit in fits.items():
        assert fit.converged
        assert fit.log_likelihood == pytest.approx(case["loglik"][name], abs=1e-4)

    full, gaussian = fits["full"], case["family"] == "gaussian"
    coef, se = (np.array(list(case[key].values())) for key in ("coef", "se"))
    assert (full.n_obs, full.n_groups) == (case["n_obs"], case["n_subjects"])
    np.testing.assert_allclose((full.params - coef) / se, 0, atol=0.01)
    np.testing.assert_allclose(full.bse, se, rtol=0.001 if gaussian else 0.01)
    cov = np.array(case["random_cov"])
    np.testing.assert_allclose(full.random_cov, cov, atol=0.01 * cov.max(), rtol=0)
    assert full.singular == case["singular"]
    if gaussian:
        assert full.residual_sd == pytest.approx(case["residual_sd"], rel=1e-4)

    for term, expected in case["lrt"].items():
        for test in (full.test(term), likelihood_ratio_test(full, fits[f"no_{term}"])):
            assert test.statistic == pytest.approx(expected["chisq"], abs=1e-3)
            assert test.df == expected["df"]
            assert test.p == pytest.approx(expected["p"], rel=0.01)
    for term, expected in case["lrt_additive"].items():
        statistic = fits["no_dx"].test(term).statistic
        assert statistic == pytest.approx(expected["chisq"], abs=1e-3)
    joint_statistic = 2 * (case["loglik"]["full"] - case["loglik"]["only_d"])
    assert full.test("x", "dx")[:2] == pytest.approx((joint_statistic, 2), abs=1e-3)
