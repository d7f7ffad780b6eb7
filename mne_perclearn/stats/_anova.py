"""Analysis of variance with factors within and between subjects."""

import warnings
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import linalg, stats

from .._errors import InputError, UnsupportedError
from .._frames import split_cells

type Names = str | Sequence[str]


def mixed_anova(
    data: pd.DataFrame, *, dv: str, subject: str, within: Names, between: Names = ()
) -> pd.DataFrame:
    """Run a type III ANOVA with any factors within and between subjects.

    Parameters
    ----------
    data : DataFrame
        Long format. Several rows of one subject and cell are averaged. A subject
        with a missing cell is excluded, with a warning.
    dv : str
        The column of the dependent variable.
    subject : str
        The column that names the subject.
    within, between : str | list of str
        The columns of the factors. Groups may differ in size.

    Returns
    -------
    table : DataFrame
        A row per effect, named with the between factors first (``group:session``).
        ``F``, ``df1``, ``df2`` and ``p`` are uncorrected. ``p_gg`` has both degrees
        of freedom multiplied by Greenhouse and Geisser's ``gg_epsilon``. Also
        ``partial_eta_sq``, ``generalized_eta_sq``, ``ss``, ``ss_error``,
        ``mauchly_w``, ``mauchly_p`` and ``n_subjects``. ``F`` is NaN where subjects
        do not vary.

    Examples
    --------
    >>> data = pd.DataFrame({
    ...     "subject": [1, 2, 3, 4] * 2,
    ...     "group": ["a", "a", "b", "b"] * 2,
    ...     "session": ["pre"] * 4 + ["post"] * 4,
    ...     "score": [1, 2, 2, 3, 5, 7, 2, 4],
    ... })
    >>> table = mixed_anova(
    ...     data, dv="score", subject="subject", within="session", between="group"
    ... )
    >>> table["F"].round(1).to_dict()
    {'group': 0.9, 'session': 50.0, 'group:session': 32.0}
    """
    within, between = _normalize_names(within), _normalize_names(between)
    scores, groups, shape = _pivot_scores(data, dv, subject, within, between)
    design, columns = _build_between_design(groups)
    df_error = len(scores) - design.shape[1]
    if df_error < 1:
        raise UnsupportedError(
            f"An ANOVA of {dv!r} needs more subjects with all cells ({len(scores)}) "
            f"than groups ({design.shape[1]})."
        )
    covariance = np.linalg.inv(design.T @ design)
    tolerance = 1e-26 * np.sum(scores**2)
    rows, total_ss_error = {}, 0.0
    for within_effect in _iterate_subsets(within):
        bases = [
            linalg.helmert(n).T if name in within_effect else np.full((n, 1), n**-0.5)
            for name, n in zip(within, shape, strict=True)
        ]
        contrasts = scores @ reduce(np.kron, [np.ones((1, 1)), *bases])
        coef = covariance @ design.T @ contrasts
        residuals = contrasts - design @ coef
        error = residuals.T @ residuals
        if np.trace(error) <= tolerance:
            error[:] = np.nan
        total_ss_error += np.nan_to_num(np.trace(error))
        sphericity = _test_sphericity(error, df_error, scores.shape[1])
        for between_effect, span in columns.items():
            weighted = np.linalg.solve(covariance[span, span], coef[span])
            rows[":".join(between_effect + within_effect)] = dict(
                ss=np.sum(coef[span] * weighted),
                ss_error=np.trace(error),
                df1=coef[span].size,
                df2=df_error * len(error),
                **sphericity,
            )
    del rows[""]
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("effect")
    return _compute_f_tests(table, total_ss_error).assign(n_subjects=len(scores))


def _compute_f_tests(table: pd.DataFrame, total_ss_error: float) -> pd.DataFrame:
    ss, df1, df2, epsilon = (table[name] for name in ("ss", "df1", "df2", "gg_epsilon"))
    f = (ss / df1) / (table["ss_error"] / df2)
    tests = dict(
        F=f,
        df1=df1,
        df2=df2,
        p=stats.f.sf(f, df1, df2),
        p_gg=stats.f.sf(f, epsilon * df1, epsilon * df2),
        partial_eta_sq=ss / (ss + table["ss_error"]),
        generalized_eta_sq=ss / (ss + total_ss_error),
    )
    return pd.DataFrame(tests).join(table.drop(columns=["df1", "df2"]))


def _test_sphericity(error: np.ndarray, df: int, n_cells: int) -> dict[str, float]:
    """Return Greenhouse and Geisser's epsilon, and Mauchly's test where it exists."""
    k = len(error)
    epsilon = np.trace(error) ** 2 / (k * np.sum(error**2)) if k > 1 else 1.0
    w = p = np.nan
    if 1 < k <= df and np.isfinite(epsilon):
        w = max(np.linalg.det(error * k / np.trace(error)), 1e-300)
        # Box's expansion to second order; as in R, its linear term uses n_cells.
        scale = df - (2 * k**2 + k + 2) / (6 * k)
        cubic = 2 * k**3 + 6 * k**2 + 3 * n_cells + 2
        weight = (k + 2) * (k - 1) * (k - 2) * cubic / (288 * (k * scale) ** 2)
        degrees = k * (k + 1) / 2 - 1 + np.array([0, 4])
        first, second = stats.chi2.sf(-scale * np.log(w), degrees)
        p = min(first + weight * (second - first), 1.0)
    return dict(gg_epsilon=epsilon, mauchly_w=w, mauchly_p=p)


def _build_between_design(
    groups: pd.DataFrame,
) -> tuple[np.ndarray, dict[tuple[str, ...], slice]]:
    """Return a sum-to-zero full factorial design, and each effect's column slice."""
    coded = {}
    for name in groups:
        codes, levels = pd.factorize(groups[name])
        coded[name] = linalg.helmert(len(levels))[:, codes]
    design, columns = np.empty((0, len(groups))), {}
    for effect in _iterate_subsets(list(groups)):
        factors = [coded[name] for name in effect]
        block = reduce(linalg.khatri_rao, factors, np.ones((1, len(groups))))
        columns[effect] = slice(len(design), len(design) + len(block))
        design = np.vstack([design, block])
    return design.T, columns


def _iterate_subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(len(names) + 1):
        yield from combinations(names, size)


def _normalize_names(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _compute_cell_means(
    data: pd.DataFrame, dv: str, subject: str, factors: list[str]
) -> pd.DataFrame:
    """Validate the columns, and average each subject's rows in each cell."""
    names = [dv, subject, *factors]
    if missing := [name for name in names if name not in data]:
        raise InputError(f"data has no column {missing[0]!r}; it has {list(data)}.")
    if len(set(names)) < len(names) or not factors:
        raise InputError(f"Expected at least one factor and distinct columns: {names}")
    if not pd.api.types.is_numeric_dtype(data[dv]) or np.isinf(data[dv]).any():
        raise InputError(f"The column {dv!r} must contain finite numbers or NaN.")
    means = data[dv].astype(float).groupby([data[n] for n in names[1:]], observed=True)
    return means.mean().dropna().reset_index()


def _pivot_scores(
    data: pd.DataFrame, dv: str, subject: str, within: list[str], between: list[str]
) -> tuple[np.ndarray, pd.DataFrame, list[int]]:
    """Return scores (n_subjects, n_cells), groups, and each within factor's size."""
    means = _compute_cell_means(data, dv, subject, within + between)
    for name in between:
        if means.groupby(subject, observed=True)[name].nunique().max() > 1:
            raise InputError(
                f"A subject has several values of {name!r}. Make it a within factor, "
                "or give the subjects of different groups different labels."
            )
    shape = [means[name].nunique() for name in within]
    n_cells = int(np.prod(shape))
    means = means[
        means.groupby(subject, observed=True)[dv].transform("size") == n_cells
    ]
    if means.empty:
        raise UnsupportedError(f"No subject has {dv!r} in every cell of {within}.")
    if excluded := sorted(map(str, set(data[subject]) - set(means[subject]))):
        message = f"Excluded subjects with a missing cell: {', '.join(excluded)}."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if constant := [name for name in within + between if means[name].nunique() < 2]:
        raise UnsupportedError(f"The factor {constant[0]!r} has only one level.")
    groups = means[between].iloc[::n_cells]
    all_groups = set(product(*(groups[name].unique() for name in between)))
    if between and (empty := all_groups - set(map(tuple, groups.to_numpy(object)))):
        raise UnsupportedError(f"No subject is in the group {min(map(str, empty))}.")
    return means[dv].to_numpy().reshape(-1, n_cells), groups, shape


def simple_effects(
    data: pd.DataFrame, *, dv: str, subject: str, factor: str, by: Names = ()
) -> pd.DataFrame:
    """Compare a factor's levels in pairs, within each cell of other factors.

    Parameters
    ----------
    data : DataFrame
        Long format. Rows of one subject that share ``factor`` and ``by`` are averaged.
    dv, subject : str
        As for :func:`mixed_anova`.
    factor : str
        The factor whose levels are compared, in a categorical's order or else sorted.
        The t-tests are paired if it varies within subjects, and Welch's if not.
    by : str | list of str
        The factors that are held fixed. Each cell has a separate error term.

    Returns
    -------
    table : DataFrame
        A row per cell and pair: the columns of ``by``, ``first``, ``second``,
        ``estimate`` (second minus first), its uncorrected 95% limits ``lower`` and
        ``upper``, ``t``, ``df``, ``p``, ``p_bonferroni`` (over all the tests in the
        table), ``cohen_d`` (of the differences, if paired) and ``n_subjects``.

    Examples
    --------
    >>> data = pd.DataFrame({
    ...     "subject": [1, 2, 3] * 2, "day": [1] * 3 + [2] * 3, "y": [1, 2, 3, 2, 4, 6]
    ... })
    >>> table = simple_effects(data, dv="y", subject="subject", factor="day")
    >>> table[["estimate", "t", "df"]].round(2).to_numpy().tolist()
    [[2.0, 3.46, 2.0]]
    """
    by = _normalize_names(by)
    means = _compute_cell_means(data, dv, subject, [factor, *by])
    paired = means.groupby(subject, observed=True)[factor].nunique().max() > 1
    rows = []
    for cell, cell_means in split_cells(means, *by):
        levels = {
            level: scores.set_index(subject)[dv]
            for level, scores in cell_means.groupby(factor, observed=True)
        }
        rows += [
            dict(cell, first=first, second=second)
            | _compute_t_test(levels[first], levels[second], paired)
            for first, second in combinations(levels, 2)
        ]
    if not rows:
        raise UnsupportedError(f"No cell has two levels of {factor!r} to compare.")
    table = pd.DataFrame(rows)
    corrected = (table["p"] * table["p"].count()).clip(upper=1)
    table.insert(table.columns.get_loc("p") + 1, "p_bonferroni", corrected)
    return table


def _compute_t_test(
    first: pd.Series, second: pd.Series, paired: bool
) -> dict[str, float]:
    samples = [(second - first).dropna()] if paired else [second, first]
    estimate = samples[0].mean() if paired else second.mean() - first.mean()
    n = np.array([len(sample) for sample in samples])
    variance = np.array([sample.var() for sample in samples])
    lower = upper = t = df = p = sd = np.nan
    if variance.sum() > 1e-26 * (second**2).mean():
        # SciPy warns of one constant sample, but the other has a variance.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            if paired:
                test = stats.ttest_1samp(samples[0], 0)
            else:
                test = stats.ttest_ind(second, first, equal_var=False)
        (t, p), (lower, upper), df = test, test.confidence_interval(), float(test.df)
        sd = np.sqrt(np.average(variance, weights=n - 1))
    result = dict(estimate=estimate, lower=lower, upper=upper, t=t, df=df, p=p)
    return result | dict(cohen_d=estimate / sd, n_subjects=n.sum())
