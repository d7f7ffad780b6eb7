"""The design of a study, and the trial columns that follow from it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from .._errors import InputError, UnsupportedError
from .._files import KEY, MISSING, prefix_errors
from .._frames import has_values
from .._labels import find_name, format_items, to_labels
from ._columns import rename_reserved_columns
from ._expressions import evaluate
from ._file import Study
from ._response_times import find_invalid_times
from ._schema import TRIAL_SCHEMA

_MAX_WINDOWS = 2000
_DERIVED_COLUMNS = (
    "session_number", "excluded", "response_time_dropped",
    "stimulus_dropped", "response_dropped", "feedback_dropped",
)  # fmt: skip
_RESERVED_COMPONENT_NAMES = {
    *TRIAL_SCHEMA, *_DERIVED_COLUMNS,
    "duration", "group", "dv", "ev", "delta", "weight", "quartile",
}  # fmt: skip


@dataclass(frozen=True)
class StudyDesign:
    """The properties that all subjects of a study share."""

    categories: Sequence[str]
    """In sorted order, but with the positive category last."""
    sessions: dict[str, float]
    """Each session's number, in order."""
    evidence_scale: float = 1.0
    signal_scale: float = 1.0
    """The divisor that makes strengths proportions: 1, 100, or their maximum."""
    groups: dict[str, str] = field(default_factory=dict)
    """Each subject's level of ``between``."""
    amplitude_columns: dict[str, str] = field(default_factory=dict)
    """Each component's column: its name, or ``amplitude_<name>`` if reserved."""
    user_columns: dict[str, str] = field(default_factory=dict)
    """The original names of the user's columns that were renamed to ``log_<name>``."""

    def encode_labels(self, labels: pd.Series) -> pd.Series:
        """Return 1 for the positive category, 0 for the other, and NaN for none."""
        if len(self.categories) != 2:
            raise UnsupportedError(
                f"it needs two categories, and the trials have {len(self.categories)}"
                f" ({', '.join(self.categories[:6]) or 'see [events] and [columns]'})"
            )
        codes = labels.map(dict(zip(self.categories, (0, 1), strict=True)))
        if labels.notna().any() and codes.isna().all():
            raise UnsupportedError(
                f"no {labels.name} is {' or '.join(self.categories)}; map the labels "
                "under [values]"
            )
        return codes.astype(float)

    def evaluate_contrast(self, expression: str, trials: pd.DataFrame) -> pd.Series:
        """Evaluate a condition, in which a user's column overrides a derived one."""
        columns = {
            original: trials.get(name, np.nan)
            for name, original in self.user_columns.items()
        }
        return _evaluate_condition(expression, trials.assign(**columns))


def select_included(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the trials that are not excluded."""
    included = trials[trials["excluded"].isna()]
    if included.empty:
        raise UnsupportedError("every trial is excluded by the study file")
    return included


def number_sessions(
    labels: Sequence[str], present: Collection[str]
) -> dict[str, float]:
    """Return the ``present`` labels' values if ``labels`` ascend, or else ranks."""
    days = [float(label) for label in labels if label.isdecimal()]
    if len(days) < len(labels) or any(a >= b for a, b in pairwise(days)):
        days = [float(day) for day in range(1, len(labels) + 1)]
    return {k: day for k, day in zip(labels, days, strict=True) if k in present}


def make_design(
    trials: pd.DataFrame,
    study: Study,
    sessions: dict[str, float],
    participants: pd.DataFrame,
) -> tuple[StudyDesign, pd.DataFrame]:
    """Check ``study`` against the data; return the design and the extended trials.

    The trials gain ``session_number``, ``excluded`` and ``evidence``. Invalid response
    times become NaN, with the reason in ``response_time_dropped``.
    """
    _check_settings(study, sessions)
    excluded = _find_exclusions(trials, study.trials.exclude, participants)
    renamed = rename_reserved_columns(trials, _DERIVED_COLUMNS)
    names = zip(renamed, trials, strict=True)
    originals = {name: original for name, original in names if name != original}
    trials = renamed.assign(
        session_number=trials["session"].map(sessions).astype(float), excluded=excluded
    )
    if has_values(trials, "response_time"):
        trials["response_time_dropped"] = reasons = find_invalid_times(trials)
        trials["response_time"] = trials["response_time"].where(reasons.isna())
    categories = _order_categories(select_included(trials), study.trials.positive)
    scale = 1.0
    if len(categories) == 2 and has_values(trials, "category"):
        trials["evidence"] = _compute_evidence(trials, categories, study)
        largest = select_included(trials)["evidence"].abs().max()
        scale = float(np.nan_to_num(largest)) or 1.0
    if study.analysis.as_published:
        scale = 100.0 if scale > 10 else 1.0  # The paper's evidence is a proportion.
    maximum = float(trials["strength"].max()) if has_values(trials, "strength") else 1
    signal_scale = 1.0 if maximum <= 1 + 1e-9 else max(maximum, 100.0)
    groups = _assign_groups(participants, study.analysis.between)
    amplitude_columns = {
        name: f"amplitude_{name}" if name in _RESERVED_COMPONENT_NAMES else name
        for name in study.analysis.components
    }
    design = StudyDesign(
        categories, sessions, scale, signal_scale, groups, amplitude_columns, originals
    )
    for name, contrast in study.analysis.contrasts.items():
        with prefix_errors(f"[analysis] contrasts.{name}"):
            design.evaluate_contrast(contrast.by, trials)
    return design, trials


def _check_settings(study: Study, sessions: dict[str, float]) -> None:
    tmin, tmax = study.preprocessing.epoch
    if (tmax - tmin) / study.analysis.step > _MAX_WINDOWS:
        raise InputError(
            f"[preprocessing] epoch and [analysis] step give more than "
            f"{_MAX_WINDOWS:,} windows. Shorten the epoch or lengthen the step."
        )
    if unknown := set(study.trials.test_sessions or ()) - set(sessions):
        raise InputError(
            f"[trials] test_sessions names {min(unknown)!r}, but the sessions are "
            f"{', '.join(sessions)}."
        )


def _find_exclusions(
    trials: pd.DataFrame, expression: str | None, participants: pd.DataFrame
) -> pd.Series:
    """Return whether each trial's subject, session, run or only itself is excluded."""
    scopes = pd.Series(None, index=trials.index, dtype=object)
    if expression is None:
        return scopes
    traits = participants[["subject", *participants.columns.difference(trials.columns)]]
    table = trials.merge(traits.drop_duplicates("subject"), on="subject", how="left")
    with prefix_errors("[trials] exclude"):
        values = _evaluate_condition(expression, table)
    is_excluded = values.eq(1).set_axis(trials.index)
    if is_excluded.all():
        raise InputError(f"[trials] exclude = {expression!r} leaves no trial.")
    scopes[is_excluded] = "trial"
    for depth in 3, 2, 1:
        keys = [trials[name] for name in KEY[:depth]]
        is_complete = is_excluded.groupby(keys).transform("all")
        scopes[is_complete & (keys[-1] != MISSING)] = KEY[depth - 1]
    return scopes


def _evaluate_condition(expression: str, trials: pd.DataFrame) -> pd.Series:
    """Return 1 where ``expression`` is true, 0 where false, and NaN where unknown."""
    values = evaluate(expression, trials)
    if not set(values.dropna().unique()) <= {0, 1}:
        raise InputError(
            f"{expression!r} is not true or false for each trial. Write a comparison, "
            'such as "confidence > 3" or "hand == \'left\'".'
        )
    return values.astype("Float64").astype(float)


def _order_categories(trials: pd.DataFrame, positive: str | None) -> tuple[str, ...]:
    column = "category" if has_values(trials, "category") else "choice"
    labels = sorted(trials[column].dropna().unique()) if column in trials else []
    if all(label.isdecimal() for label in labels):
        labels.sort(key=int)
    if positive is not None and positive not in labels:
        raise InputError(
            f"[trials] positive is {positive!r}, but the categories are "
            f"{', '.join(labels[:10]) or 'missing'}. Name one of them."
        )
    return tuple(sorted(labels, key=lambda label: label == positive))


def _compute_evidence(
    trials: pd.DataFrame, categories: Sequence[str], study: Study
) -> pd.Series:
    magnitude = pd.Series(1.0, index=trials.index)
    if has_values(trials, "strength"):
        magnitude = trials["strength"].astype(float)
    if study.trials.boundary is not None and has_values(trials, "feature"):
        magnitude = magnitude * (trials["feature"] - study.trials.boundary).abs()
    sign = trials["category"].map(dict(zip(categories, (-1, 1), strict=True)))
    return (sign.astype(float) * magnitude).mask(magnitude == 0, 0.0)


def _assign_groups(participants: pd.DataFrame, between: str | None) -> dict[str, str]:
    if between is None:
        return {}
    traits = participants.set_index("subject")
    if (column := find_name(between, traits.columns)) is None:
        raise InputError(
            f"[analysis] between is {between!r}, but the table of participants has the "
            f"columns {format_items(traits.columns, 30)}. Name one of them."
        )
    return to_labels(traits[column]).dropna().to_dict()
