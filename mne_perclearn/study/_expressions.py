"""Evaluate arithmetic and comparisons on columns, without executing code."""

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from simpleeval import SimpleEval

from .._errors import InputError
from .._files import MISSING
from .._labels import (
    BOOLEAN_WORDS,
    find_name,
    normalize_label,
    suggest_name,
    to_label,
    to_labels,
)
from ._cells import to_numbers

MAX_LENGTH = 10_000
_MAX_DEPTH = 50
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_ORDERINGS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NEGATIONS = (ast.NotEq, ast.NotIn, ast.IsNot)
_ALLOWED_NODES = (
    *_ARITHMETIC,
    *(ast.BinOp, ast.UnaryOp, ast.Not, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop),
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple),
)
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")|`([^`]+)`""")


def evaluate(expression: str, table: pd.DataFrame) -> pd.Series:
    """Compute one of a study file's expressions for each row of a table.

    Parameters
    ----------
    expression : str
        A column's name, or arithmetic, comparisons, ``in``, ``and``, ``or`` and
        ``not`` on columns. Backticks enclose a name that is not an identifier.
    table : pandas.DataFrame
        The columns.

    Returns
    -------
    pandas.Series
        A value per row. A comparison with a missing value is ``pd.NA``.

    Examples
    --------
    >>> table = pd.DataFrame({"subject": ["07", "08"], "key.rt": [0.4, None]})
    >>> evaluate("subject == 7 or `key.rt` < 0.15", table).tolist()
    [True, <NA>]
    """
    return _Evaluator(table, three_valued=True).evaluate_expression(expression)


def select_rows(expression: str, table: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows that meet a condition; an empty cell equals nothing."""
    result = _Evaluator(table, three_valued=False).evaluate_expression(expression)
    return _to_boolean(result).fillna(False).astype(bool)


def list_column_names(expression: str) -> set[str]:
    """Return the column names that an expression references."""
    try:
        tree, quoted = parse_expression(expression)
    except InputError:
        return {expression}
    names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {quoted.get(name, name) for name in names}


@lru_cache(maxsize=256)
def parse_expression(expression: str) -> tuple[ast.expr, dict[str, str]]:
    """Validate an expression, and return its tree and its backtick-quoted names."""
    if len(expression) > MAX_LENGTH:
        raise InputError(f"an expression exceeds the limit of {MAX_LENGTH} characters.")
    quoted: dict[str, str] = {}

    def replace_quoted(match: re.Match[str]) -> str:
        if match[1]:
            return match[1].replace("\\", "\\\\")
        quoted[name := f"_quoted_{len(quoted)}"] = match[2]
        return f" {name} "

    text = _QUOTED.sub(replace_quoted, expression).replace("\n", " ").strip()
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise InputError(
            f"{expression[:200]!r} is not a valid expression. Compare with ==, quote "
            "text ('face'), and put a name with dots or spaces in backticks (`key.rt`)."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(_MAX_DEPTH):
        if not all(isinstance(node, _ALLOWED_NODES) for node in level):
            raise InputError(
                f"{expression[:200]!r} is not allowed: only arithmetic, comparisons, "
                "`in`, `and`, `or` and `not` are, with no function calls or "
                "attributes. Put a name with dots in backticks (`key.rt`)."
            )
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"an expression exceeds the nesting limit of {_MAX_DEPTH}.")
    return tree, quoted


class _Evaluator(SimpleEval):
    """A simpleeval evaluator whose operands are columns."""

    def __init__(self, table: pd.DataFrame, *, three_valued: bool) -> None:
        operators: dict[type, Callable[..., Any]] = {ast.Not: self._apply_not}
        for node_type, function in _ARITHMETIC.items():
            operators[node_type] = partial(self._apply_arithmetic, function)
        super().__init__(operators=operators, functions={}, names={})
        self.table, self.three_valued = table, three_valued
        self.quoted: dict[str, str] = {}
        self.nodes[ast.Name] = self._get_column
        self.nodes[ast.List] = self.nodes[ast.Tuple] = self._evaluate_items
        self.nodes[ast.BoolOp] = self._evaluate_boolean
        self.nodes[ast.Compare] = self._evaluate_comparisons

    def evaluate_expression(self, expression: str) -> pd.Series:
        if name := find_name(expression, self.table.columns):
            return self.table[name]
        try:
            tree, self.quoted = parse_expression(expression)
        except InputError as error:
            hint = suggest_name(expression, self.table.columns)
            message = f"{error} It is not a column name either. {hint}"
            raise InputError(message) from None
        return self._to_series(self._evaluate_node(tree))

    def _evaluate_node(self, node: ast.expr) -> Any:
        return self.eval("", previously_parsed=node)

    def _evaluate_items(self, node: ast.List | ast.Tuple) -> list[Any]:
        return [self._evaluate_node(item) for item in node.elts]

    def _get_column(self, node: ast.Name) -> Any:
        name = self.quoted.get(node.id, node.id)
        if match := find_name(name, self.table.columns):
            return self.table[match]
        if name in ("true", "false"):
            return name == "true"
        hint = suggest_name(name, self.table.columns)
        raise InputError(f"there is no column {name!r}. {hint} Text needs quotes.")

    def _to_series(self, value: Any) -> pd.Series:
        if isinstance(value, list):
            raise InputError("a list can only follow `in`.")
        if isinstance(value, pd.Series):
            return value
        return pd.Series(value, index=self.table.index, name=to_label(value))

    def _apply_arithmetic(self, function: Callable, *values: Any) -> pd.Series:
        # In floating point, a huge power overflows instead of consuming unbounded time.
        numbers = [to_numbers(self._to_series(value)) for value in values]
        with np.errstate(all="ignore"):
            result = function(*numbers)
        if function is operator.pow and np.isinf(result).any():
            raise InputError("a power in an expression exceeds the limit of 1e308.")
        return result.where(np.isfinite(result))

    def _apply_not(self, value: Any) -> pd.Series:
        return ~_to_boolean(self._to_series(value))

    def _evaluate_boolean(self, node: ast.BoolOp) -> pd.Series:
        join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
        values = map(self._to_series, map(self._evaluate_node, node.values))
        return reduce(join, map(_to_boolean, values))

    def _evaluate_comparisons(self, node: ast.Compare) -> pd.Series:
        values = [self._evaluate_node(item) for item in (node.left, *node.comparators)]
        results = map(self._compare_values, node.ops, values, values[1:], strict=False)
        return reduce(operator.and_, results)

    def _compare_values(
        self, comparison: ast.cmpop, left: Any, right: Any
    ) -> pd.Series:
        if type(comparison) in _ORDERINGS:
            a, b = to_numbers(self._to_series(left)), to_numbers(self._to_series(right))
            return self._compare_keys(_ORDERINGS[type(comparison)], a, b)
        if not isinstance(comparison, ast.In | ast.NotIn):
            result = self._test_equality(left, right)
        elif isinstance(right, list) and right:
            result = reduce(operator.or_, (self._test_equality(left, x) for x in right))
        else:
            raise InputError("`in` needs a list, such as subject in ['01', '02'].")
        return ~result if isinstance(comparison, _NEGATIONS) else result

    def _test_equality(self, left: Any, right: Any) -> pd.Series:
        for operand, other in ((left, right), (right, left)):
            if isinstance(other, str | None) and other in (None, "", MISSING, "None"):
                cells = self._to_series(operand)
                return (cells.isna() | cells.isin([str(other)])).astype("boolean")
        a, b = self._to_series(left), self._to_series(right)
        return self._compare_keys(operator.eq, *map(_to_comparison_keys, (a, b)))

    def _compare_keys(self, compare: Callable, a: pd.Series, b: pd.Series) -> pd.Series:
        unknown = pd.NA if self.three_valued else False
        return compare(a, b).astype("boolean").mask(a.isna() | b.isna(), unknown)


def _to_comparison_keys(column: pd.Series) -> pd.Series:
    """Return keys by which '07' equals 7, 'P01' 'p1', and 'TRUE' True."""

    def make_key(label: str) -> float | str:
        label = re.sub(r"^(sub|ses|run)-(?=[a-z0-9]+$)", "", label.strip().casefold())
        if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+(e[+-]?[0-9]+)?", label):
            return float(label)
        label = normalize_label(label) if label.isalnum() else label
        return {"true": 1.0, "false": 0.0}.get(label, label)

    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).astype(object)
    labels = to_labels(column)
    keys = {label: make_key(label) for label in labels.dropna().unique()}
    return labels.map(keys).astype(object)


def _to_boolean(column: pd.Series) -> pd.Series:
    if pd.api.types.is_bool_dtype(column):
        return column.astype("boolean")
    values = to_labels(column).map(lambda x: BOOLEAN_WORDS.get(str(x).casefold()))
    if (values.isna() & column.notna()).any():
        raise InputError(
            f"{column.name!r} is not true or false; compare it with a value."
        )
    return values.astype(float).astype("boolean")
