"""Normalize category and choice labels, and derive the dependent columns."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from .._errors import InputError
from .._files import MISSING
from .._labels import format_items, suggest_name
from ._file import Study
from ._patterns import match_patterns
from ._schema import ENTITIES


def normalize_label_case(trials: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Convert labels to the study file's letter case, else to their most frequent."""
    for names in (("category", "choice"), ("condition",)):
        present = [name for name in names if name in trials]
        declared = [x for name in names for x in study.values.get(name, ())]
        if "category" in names:
            declared += [*study.events.stimulus, *study.events.response]
            declared += filter(None, [study.trials.positive, study.trials.no_response])
        observed = [x for name in present for x in trials[name].value_counts().index]
        spelling = {x.casefold(): x for x in reversed([*declared, *observed])}
        mapping = {x: x if x in declared else spelling[x.casefold()] for x in observed}
        if any(old != new for old, new in mapping.items()):
            columns = {n: trials[n].map(mapping).astype(object) for n in present}
            trials = trials.assign(**columns)
    return trials


def find_categories(trials: pd.DataFrame, study: Study) -> list[str]:
    """Return the sorted labels of ``category`` and ``choice``."""
    labels = set(study.events.stimulus)
    for name in ("category", "choice"):
        labels.update(study.values.get(name, ()))
        labels.update(trials[name].dropna().unique() if name in trials else ())
    labels -= {"", MISSING}
    return sorted(labels, key=int if all(map(str.isdecimal, labels)) else None)


def derive_columns(
    trials: pd.DataFrame, study: Study, categories: list[str]
) -> pd.DataFrame:
    """Fill ``strength`` and ``category`` from ``evidence``, and then ``correct``."""
    trials = trials.copy()
    if "evidence" in trials:
        _fill_column(trials, "strength", trials["evidence"].abs().round(12))
        if len(pair := categories or ["negative", "positive"]) == 2:
            label = study.trials.positive or pair[1]
            positive = _find_category(label, pair, "positive")
            sides = {1.0: positive, -1.0: pair[pair[0] == positive]}
            signs = np.sign(trials["evidence"])
            _fill_column(trials, "category", signs.map(sides).astype(object))
    if "category" in trials and "choice" in trials:
        shown, chosen = (set(trials[name].dropna()) for name in ("category", "choice"))
        possible = shown | set(study.events.stimulus) - {""}
        if shown and len(shown | chosen) > max(2, len(possible)):
            raise InputError(
                f"the choices {format_items(sorted(chosen - shown))} are not among the "
                f"categories {format_items(sorted(shown))}. Map them under [values]: "
                'choice = { face = ["j"], car = ["f"], "n/a" = ["timeout"] }.'
            )
        is_scorable = trials["category"].notna() & trials["choice"].notna()
        is_correct = (trials["category"] == trials["choice"]).astype(float)
        _fill_column(trials, "correct", is_correct.where(is_scorable))
    return trials


def check_outcomes(trials: pd.DataFrame) -> None:
    """Raise if the logged ``correct`` shows that the response mapping is inverted."""
    if not set(names := ["category", "choice", "correct"]) <= set(trials):
        return
    scored = trials[names].dropna()
    category, choice = (scored[name].map(str.casefold) for name in names[:2])
    is_conflict = (category == choice) != scored["correct"].astype(bool)
    if len(scored) >= 10 and is_conflict.mean() > 0.8 and set(choice) & set(category):
        raise InputError(
            "`correct` contradicts `category` and `choice`, so the response keys may "
            'be swapped. Check [values], or set correct = "" under [columns].'
        )


def infer_choices(
    trials: pd.DataFrame, study: Study, categories: list[str]
) -> pd.DataFrame:
    """Apply ``infer_choice`` and ``no_response``, which need two categories."""
    infer, withheld = study.trials.infer_choice, study.trials.no_response
    if not (infer or withheld) or trials.empty:
        return trials
    if withheld and len(categories) == 1:
        categories = sorted({*categories, withheld})
    if len(categories) != 2:
        raise InputError(
            "`infer_choice` and `no_response` under [trials] need two categories, "
            f"but the trials have {format_items(categories)}."
        )
    trials = trials.copy()
    opposite = dict(zip(categories, categories[::-1], strict=True))
    has_value = trials.reindex(columns=["onset", "choice", "response_time"]).notna()
    run_keys = [trials[name] for name in ENTITIES]
    responded = has_value["response_time"] | has_value["choice"]
    # If the stimulus marker was lost, the response marker may have been lost too.
    is_lost = has_value["onset"].groupby(run_keys).transform("any")
    is_lost &= ~has_value["onset"]
    if infer:
        if "correct" not in trials or "category" not in trials:
            raise InputError("`infer_choice` needs `category` and `correct` columns.")
        category, correct = trials["category"], trials["correct"]
        choice = category.where(correct == 1, category.map(opposite))
        _fill_column(trials, "choice", choice.where(correct.notna()))
    if withheld:
        withheld = _find_category(withheld, categories, "no_response")
        if not {"choice", "response_time"} & set(trials):
            raise InputError(
                "`no_response` needs a `choice` or `response_time` column."
            )
        choice = responded.map({True: opposite[withheld], False: withheld})
        choice = choice.astype(object).where(responded | ~is_lost)
        _fill_column(trials, "choice", choice)
    return trials


def _find_category(label: str, labels: Collection[str], key: str) -> str:
    """Return the entry of ``labels`` that matches the value of ``key``."""
    if matches := match_patterns(labels, {key: [label]}):
        return label if label in matches else next(iter(matches))
    raise InputError(
        f"`{key}` under [trials] is {label!r}, which is not a category. "
        + suggest_name(label, labels)
    )


def _fill_column(trials: pd.DataFrame, name: str, values: pd.Series) -> None:
    if name in trials:
        column = trials[name].astype(values.dtype)
        trials[name] = column.where(column.notna(), values)
    elif values.notna().any():
        trials[name] = values
