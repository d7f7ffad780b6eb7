"""Evaluate model formulas to named columns.

formulaic parses the formula, supplies the transforms and contrasts, and builds the
matrix. This module keeps statsmodels' coefficient names and order, on which users'
code depends: factors are named as typed, booleans are categorical, and terms are
grouped by their numeric factors.
"""

import ast
import io
import tokenize
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor, Term, Token
from formulaic.transforms import TRANSFORMS

from .._errors import InputError
from ._contrasts import make_categorical

# Each term's factor expressions; () is the intercept.
type Terms = list[tuple[str, ...]]
type Columns = dict[str, np.ndarray]

_INTERCEPT = Factor("1", eval_method="literal")
_BUILTINS = TRANSFORMS | {
    "C": make_categorical,
    "scale": TRANSFORMS["standardize"],  # ddof=0
}


@lru_cache(maxsize=256)
def parse_formula(formula: str) -> tuple[Terms, Terms]:
    """Return the terms to the left and to the right of ``~``."""
    try:
        tokens = list(DefaultFormulaParser().get_tokens(formula))
        _check_operators(formula, tokens)
        # formulaic expands (a + b) ** 2 to a + a:b + b.
        parsed = Formula(formula, _ordering="degree" if "**" in tokens else "none")
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]  # later lines have terminal colour codes
        raise InputError(f"Cannot evaluate formula {formula!r}: {reason}") from error
    sides = (
        ([], parsed) if isinstance(parsed, SimpleFormula) else (parsed.lhs, parsed.rhs)
    )
    lhs, rhs = (
        [tuple(_format_factor(f) for f in term.factors if f != "1") for term in side]
        for side in sides
    )
    return lhs, rhs


def _check_operators(formula: str, tokens: list[Token]) -> None:
    """Reject lme4's ``|``, and a nested ``0 +``, which formulaic would ignore."""
    depth = 0
    for token, following in pairwise(tokens):
        depth += (token == "(") - (token == ")")
        if token.kind is Token.Kind.OPERATOR and "|" in token.token:
            raise InputError(
                f"{formula!r} uses lme4's notation. Pass the subject column as groups, "
                "and the random terms as re_formula."
            )
        if depth and token.token.endswith("-") and following == "1":
            raise InputError(
                f"Move '0 +' or '- 1' outside the parentheses in {formula!r}."
            )


def _format_factor(factor: Factor) -> str:
    """Return the factor as typed, with normalised spaces.

    ``factor.expr`` also has normalised quotes, parentheses and number literals.
    """
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return factor.expr
    token: Any = factor.token
    source = token.source[token.source_start : token.source_end + 1].lstrip("{")
    expression, follows_operand = "", False
    for kind, text, *_ in tokenize.generate_tokens(io.StringIO(source).readline):
        if not text.strip():
            continue
        if text == ",":
            text = ", "
        elif follows_operand and text not in set("()[]{}.=:"):
            text = f" {text} " if kind == tokenize.OP else f" {text}"
        expression += text
        follows_operand = kind != tokenize.OP or text in (")", "]", "}")
    return expression


@lru_cache(maxsize=1024)
def find_variables(expression: str) -> set[str]:
    """Return the names that ``expression`` reads, bare or as in ``Q('my rt')``."""
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    except SyntaxError:  # a column name in backticks
        nodes = []
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = {expression}
    for node in nodes:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                names.add(name)
            case ast.Name(name) if node not in functions:
                names.add(name)
    return names


def build_columns(
    terms: Terms,
    variables: Mapping[str, Any],
    namespace: Mapping[str, Any],
    n_rows: int,
) -> Columns:
    """Return the design matrix of ``terms``; ``variables`` shadow ``namespace``."""
    factors = {
        expression: _evaluate_factor(expression, variables, namespace, n_rows)
        for expression in dict.fromkeys(chain(*terms))
    }
    categorical = {name for name in factors if isinstance(factors[name], FactorValues)}
    # Terms with the same numeric factors are adjacent, and those with none are first.
    clusters: dict[frozenset[str], Terms] = {frozenset(): []}
    for term in terms:
        clusters.setdefault(frozenset(term) - categorical, []).append(term)
    formula = SimpleFormula(
        [
            Term([Factor(name, eval_method="lookup") for name in term] or [_INTERCEPT])
            for cluster in clusters.values()
            for term in sorted(cluster, key=len)
        ],
        _ordering="none",
    )
    try:
        matrix = formula.get_model_matrix(
            pd.DataFrame(index=range(n_rows)),
            factors,
            output="numpy",
            na_action="ignore",
        )
    except (FormulaicError, TypeError, ValueError) as error:
        raise InputError(f"Cannot evaluate '{formula}': {error}") from error
    return dict(zip(matrix.model_spec.column_names, matrix.T, strict=True))


def _evaluate_factor(
    expression: str,
    variables: Mapping[str, Any],
    namespace: Mapping[str, Any],
    n_rows: int,
) -> FactorValues | np.ndarray:
    """Return a categorical factor, or an array of one or more numeric columns."""
    scope = dict(_BUILTINS)
    scope |= {"Q": scope.__getitem__, **namespace}
    scope |= {
        name: variables[name] for name in find_variables(expression) & variables.keys()
    }
    try:
        values = (
            variables[expression]
            if expression in variables
            else eval(expression, scope)
        )
        if isinstance(values, dict):  # formulaic's splines
            values = np.column_stack(list(values.values()))
        if len(values) != n_rows:
            raise ValueError(
                f"its shape is {np.shape(values)}, but {n_rows} rows are complete"
            )
        if isinstance(values, FactorValues) and isinstance(values, pd.Categorical):
            return values
        dtype = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
        if dtype.kind in "bMOSTU":
            return make_categorical(values)
        array = np.asarray(values).astype(float, casting="same_kind")
        if np.isnan(array).any():
            raise ValueError("it contains NaN")
        return array[:, 0] if array.shape[1:] == (1,) else array
    except Exception as error:  # A factor is arbitrary user code.
        raise InputError(
            f"Cannot evaluate {expression!r}: {type(error).__name__}: {error}"
        ) from error
