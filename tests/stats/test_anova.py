"""The ANOVA against afex and least squares; simple effects against SciPy."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM, anova_lm

from mne_perclearn import InputError, UnsupportedError
from mne_perclearn.stats import mixed_anova, simple_effects

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "anova"
CASES = json.loads((REFERENCE_DIRECTORY / "reference.json").read_text("utf-8"))
NAMES = dict(dv="y", subject="subject")


def simulate_scores(seed=0):
    """Two unequal groups, crossed with sex, in 2 x 3 x 2 cells."""
    cells = product(range(11), ["pre", "post"], [1, 2, 3], ["a", "b"])
    data = pd.DataFrame(cells, columns=["subject", "session", "level", "set"])
    noise = np.random.default_rng(seed).normal(size=len(data))
    return data.assign(
        group=np.where(data.subject < 4, "signal", "criterion"),
        sex=data.subject % 2,
        y=noise * data.level + data.subject / 5,
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_matches_afex(case):
    data = pd.read_csv(REFERENCE_DIRECTORY / case["data"])
    table = mixed_anova(data, **NAMES, within=case["within"], between=case["between"])
    assert set(table.index) == set(case["effects"])
    for effect, expected in case["effects"].items():
        for name, value in expected.items():
            tolerance = 1e-6 if name in ("p", "p_gg", "mauchly_p") else 1e-8
            assert_allclose(
                table.loc[effect, name], value, rtol=tolerance, err_msg=name
            )


def test_three_within_factors_match_statsmodels():
    data, within = simulate_scores(), ["session", "level", "set"]
    expected = AnovaRM(data, "y", "subject", within).fit().anova_table
    actual = mixed_anova(data, **NAMES, within=within).loc[expected.index]
    assert_allclose(actual[["F", "df1", "df2", "p"]], expected)


def test_two_between_factors_match_type_three_least_squares():
    data = simulate_scores()
    means = data.groupby(["subject", "group", "sex"], as_index=False).y.mean()
    expected = anova_lm(ols("y ~ C(group, Sum) * C(sex, Sum)", means).fit(), typ=3)
    for within in [], ["level"]:
        actual = mixed_anova(data, **NAMES, within=within, between=["group", "sex"])
        assert_allclose(actual.F[["group", "sex", "group:sex"]], expected.F.iloc[1:4])


@given(st.integers(0, 999), st.integers(-9, 9))
def test_invariant_to_row_order_labels_and_units(seed, power):
    data = simulate_scores(seed)
    transformed = data.sample(frac=1, random_state=seed).assign(
        y=lambda t: (t.y + 50) * 10.0**power,
        level=lambda t: pd.Categorical(t.level, [3, 9, 1, 2]),
        subject=lambda t: t.subject.astype(str),
    )
    first, second = (
        mixed_anova(t, **NAMES, within=["session", "level"], between="group")
        for t in (data, transformed)
    )
    assert_allclose(first[["F", "p_gg"]], second[["F", "p_gg"]], rtol=1e-6)


def test_subject_with_missing_cell_is_excluded_with_warning():
    data = simulate_scores()
    incomplete = data.assign(y=data.y.mask((data.subject == 3) & (data.level == 2)))
    with pytest.warns(RuntimeWarning, match="missing cell: 3"):
        table = mixed_anova(incomplete, **NAMES, within="level")
    expected = mixed_anova(data[data.subject != 3], **NAMES, within="level")
    pd.testing.assert_frame_equal(table, expected)


def test_zero_error_variance_gives_nan():
    data = simulate_scores().assign(y=lambda t: 0.1 * t.level)
    assert mixed_anova(data, **NAMES, within="level").F.isna().all()
    assert simple_effects(data, **NAMES, factor="level").p.isna().all()


def test_welch_test_accepts_one_constant_group():
    data = pd.DataFrame(dict(subject=range(6), group=[*"aaabbb"], y=[1, 1, 1, 2, 3, 4]))
    table = simple_effects(data, **NAMES, factor="group")
    assert_allclose(table[["estimate", "t", "df"]], [[2, 2 * np.sqrt(3), 2]])


@pytest.mark.parametrize(
    ("change", "factors", "error", "message"),
    [
        ({}, dict(within="day"), InputError, "no column 'day'"),
        ({}, dict(within=[]), InputError, "at least one factor"),
        ({}, dict(within="level", between="session"), InputError, "several values"),
        (dict(y="high"), dict(within="level"), InputError, "finite numbers"),
        ({}, dict(within="group"), UnsupportedError, "every cell"),
        (dict(level=1), dict(within="level"), UnsupportedError, "one level"),
        (dict(subject=1), dict(within="level"), UnsupportedError, "more subjects"),
        (
            dict(sex=lambda t: t.group),
            dict(within="level", between=["group", "sex"]),
            UnsupportedError,
            "No subject is in",
        ),
    ],
)
def test_invalid_input_raises(change, factors, error, message):
    with pytest.raises(error, match=message):
        mixed_anova(simulate_scores().assign(**change), **NAMES, **factors)


@pytest.mark.parametrize(
    ("factor", "by", "n_tests"), [("level", "group", 6), ("group", "level", 3)]
)
def test_simple_effects_match_scipy(factor, by, n_tests):
    data = simulate_scores()
    table = simple_effects(data, **NAMES, factor=factor, by=by)
    assert len(table) == n_tests
    for _, row in table.iterrows():
        second, first = (
            data[(data[by] == row[by]) & (data[factor] == level)]
            .groupby("subject")
            .y.mean()
            for level in (row["second"], row["first"])
        )
        test = (
            stats.ttest_rel(second, first)
            if factor == "level"
            else stats.ttest_ind(second, first, equal_var=False)
        )
        assert_allclose(
            row[["t", "df", "p", "lower", "upper", "p_bonferroni"]].astype(float),
            [
                test.statistic,
                test.df,
                test.pvalue,
                *test.confidence_interval(),
                min(n_tests * test.pvalue, 1),
            ],
        )
