"""Coefficient names, their order and their coding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.formula.api import ols

from mne_perclearn import InputError
from mne_perclearn.stats import fit_mixed_model


@pytest.fixture(scope="module")
def balanced_data():
    """A balanced design, in which the coefficients are contrasts of the cell means."""
    rng = np.random.default_rng(0)
    factors = dict(subject=range(8), a=list("qbc"), b=list("uv"), day=[1, 2, 3])
    table = pd.MultiIndex.from_product(factors.values(), names=factors).to_frame(False)
    x, z, y = rng.uniform(1, 2, (3, len(table)))
    return table.assign(
        x=x, z=z, y=y + table["subject"], late=x > 1.5, C=x, **{"my rt": x, "key.rt": z}
    )


def fit_model(formula, balanced_data, re_formula="1"):
    return fit_mixed_model(
        formula, balanced_data, groups="subject", re_formula=re_formula
    )


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("x + a", "a[T.c]; a[T.q]; x"),
        ("z:x + b + x", "b[T.v]; z:x; x"),
        ("x:b", "x:b[u]; x:b[v]"),
        ("x * b", "b[T.v]; x; x:b[T.v]"),
        ("b / x", "b[T.v]; b[u]:x; b[v]:x"),
        ("b:late", "late[T.True]; b[T.v]:late[False]; b[T.v]:late[True]"),
        ("a * b", "a[T.c]; a[T.q]; b[T.v]; a[T.c]:b[T.v]; a[T.q]:b[T.v]"),
        ("(x + z)**2", "x; z; x:z"),
        ("C(day)", "C(day)[T.np.int64(2)]; C(day)[T.np.int64(3)]"),
        ("C(a,Sum)", "C(a, Sum)[S.b]; C(a, Sum)[S.c]"),
        ("C(a, Poly)", "C(a, Poly)[.L]; C(a, Poly)[.Q]"),
        ("C(a, Diff)", "C(a, Diff)[D.c]; C(a, Diff)[D.q]"),
        ("C(b, Helmert)", "C(b, Helmert)[H.v]"),
        ('C(b,Treatment(reference = "v"))', 'C(b, Treatment(reference="v"))[T.u]'),
        ("C(b, levels=['v','u'])", "C(b, levels=['v', 'u'])[T.u]"),
        ("C(b, [[-1], [1]])", "C(b, [[-1], [1]])[1]"),
        ('Q("my rt") + key.rt', 'Q("my rt"); key.rt'),
        ("np.log( x+1 ) + I((z**2)*-1e3)", "np.log(x + 1); I((z ** 2) * -1e3)"),
        ("I(x>1.5)", "I(x > 1.5)[T.True]"),
        ("`my rt`", "my rt"),
        ("bs(x, df=3)", "bs(x, df=3)[0]; bs(x, df=3)[1]; bs(x, df=3)[2]"),
        ("C + C(b)", "C(b)[T.v]; C"),
    ],
)
def test_coefficient_names(balanced_data, terms, expected):
    names = fit_model(f"y ~ {terms}", balanced_data).params.index
    assert list(names) == ["Intercept", *expected.split("; ")]


@pytest.mark.parametrize("terms", ["0 + x", "x - 1", "-1 + x", "(x + z) - z + 0"])
def test_intercept_is_removed(balanced_data, terms):
    fit = fit_model(f"y ~ {terms}", balanced_data, re_formula=terms)
    assert list(fit.params.index) == list(fit.random_cov.index) == ["x"]


@pytest.mark.parametrize(
    ("terms", "weights"),
    [
        ("a", [[1, 0, 0], [-1, 1, 0], [-1, 0, 1]]),
        ("0 + a", np.eye(3)),
        ("C(a, Treatment('q'))", [[0, 0, 1], [1, 0, -1], [0, 1, -1]]),
        ("C(a, Treatment(1))", [[0, 1, 0], [1, -1, 0], [0, -1, 1]]),
        ("C(a, Sum)", np.array([[1, 1, 1], [2, -1, -1], [-1, 2, -1]]) / 3),
        ("0 + C(a, Sum)", np.array([[1, 1, 1], [2, -1, -1], [-1, 2, -1]]) / 3),
        ("C(a, Diff)", [[1 / 3] * 3, [-1, 1, 0], [0, -1, 1]]),
    ],
)
def test_coefficients_are_contrasts_of_level_means(balanced_data, terms, weights):
    expected = np.array(weights) @ balanced_data.groupby("a")["y"].mean()
    assert_allclose(fit_model(f"y ~ {terms}", balanced_data).params, expected)


def test_formula_matches_statsmodels(balanced_data):
    balanced_data = balanced_data.astype({"day": "category"})
    terms = 'np.log(z) * C(a, Sum) + x:late + C(day, Treatment(2)) * I(b == "v")'
    expected = ols(f"y ~ {terms}", balanced_data.drop(columns="C"))
    columns = {f"x{i}": column for i, column in enumerate(expected.exog.T[1:])}
    reference = fit_model(f"y ~ {' + '.join(columns)}", balanced_data.assign(**columns))
    params = fit_model(f"y ~ {terms}", balanced_data).params
    assert list(params.index) == expected.exog_names
    assert_allclose(params, reference.params)


def test_transforms_match_precomputed_columns(balanced_data):
    columns = balanced_data.assign(
        x=balanced_data.x - balanced_data.x.mean(),
        z=balanced_data.z / balanced_data.z.std(ddof=0),
    )
    columns["z"] -= columns["z"].mean()
    expected = fit_model("y ~ x * z", columns).params
    assert_allclose(
        fit_model("y ~ center(x) * scale(z)", balanced_data).params, expected
    )


def test_names_resolve_in_data_and_then_in_the_caller(balanced_data):
    x, covariate, multiply = None, balanced_data["z"].to_numpy(), np.multiply  # noqa: F841
    fit = fit_mixed_model(
        "y ~ multiply(x, 2) + covariate",
        balanced_data,
        groups="subject",
        re_formula="1",
    )
    assert_allclose(
        fit.params * [1, 2, 1], fit_model("y ~ x + z", balanced_data).params
    )


def test_cached_formula_follows_the_column_types(balanced_data):
    assert list(fit_model("y ~ day", balanced_data).params.index) == [
        "Intercept",
        "day",
    ]
    names = fit_model("y ~ day", balanced_data.astype({"day": "category"})).params.index
    assert list(names) == ["Intercept", "day[T.2]", "day[T.3]"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("C(a, Treatment('w'))", "'w'.*not among the provided levels"),
        ("C(a, levels=['b', 'c'])", "not among the levels"),
        ("C(a, [[1], [2]])", "Cannot evaluate"),
        ("np.where(late, x, np.nan)", "contains NaN"),
        ("I(x[1:])", "shape"),
        ("(x + z)**x", "positive integer"),
        ("(x > 1.5)", "Unknown operator"),
        ("(0 + x)", "outside the parentheses"),
        ("z + (x - 1)", "outside the parentheses"),
        ("C(a, Sum('b'))", "Cannot evaluate"),
        ("(x", "Cannot evaluate"),
        ("x) + (z", "Cannot evaluate"),
    ],
)
def test_invalid_terms_raise_input_error(balanced_data, terms, message):
    with pytest.raises(InputError, match=message):
        fit_model(f"y ~ {terms}", balanced_data)
