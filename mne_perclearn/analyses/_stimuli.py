"""What the analyses of choices against stimulus levels share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnsupportedError
from .._frames import has_values, require_columns, split_cells
from ..steps import Output, OutputSpec, StepContext
from ..study._design import StudyDesign, select_included
from ._blocks import TextBlock
from ._data import StudyData

UNIDENTIFIED = "no identified estimate"
CHOICE_COLUMN = {
    "choice": {"Description": "The choice whose probability the fit gives."}
}
_MIN_TRIALS = 20


def select_test_choices(context: StepContext) -> pd.DataFrame:
    """Return the included trials of the test sessions that have a choice."""
    trials = select_included(context.trials)
    require_columns(trials, "choice")
    if sessions := context.study.trials.test_sessions:
        trials = trials[trials["session"].isin(sessions)]
    trials = trials[context.design.encode_labels(trials["choice"]).notna()]
    if trials.empty:
        raise UnsupportedError("no trial of the test sessions has a choice")
    return trials


def split_conditions(
    trials: pd.DataFrame,
) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """Yield each condition's label and rows; the label of a NaN condition is empty."""
    if not has_values(trials, "condition"):
        yield {}, trials
        return
    for name, rows in trials.groupby("condition", dropna=False):
        yield ({} if pd.isna(name) else {"condition": str(name)}), rows


def find_upper_choice(trials: pd.DataFrame, design: StudyDesign) -> str:
    """Return the category with the higher mean feature, or else the positive one.

    Curves give this choice's probability, so they rise whichever is ``positive``.
    """
    column = "category" if has_values(trials, "category") else "choice"
    codes = design.encode_labels(trials[column])
    if has_values(trials, "feature"):
        means = trials["feature"].groupby(codes).mean()
        if means.get(0, np.nan) > means.get(1, np.nan):
            return design.categories[0]
    return design.categories[1]


def fit_choices(model: Any, stimuli: pd.DataFrame, is_chosen: pd.Series) -> Any:
    """Fit ``model`` to the trials whose stimulus is known."""
    is_known = stimuli.notna().all(axis=1)
    if is_known.sum() < _MIN_TRIALS:
        raise UnsupportedError(f"it needs {_MIN_TRIALS} trials with a choice")
    x, y = stimuli[is_known].to_numpy(float), is_chosen[is_known].to_numpy(int)
    return model.fit(x, y)


def make_fits_output(
    spec: OutputSpec, fits: list, skipped: dict[str, dict[str, Any]], **columns: Any
) -> Output:
    """Return ``fits``; ``skipped`` has the ``reason`` and labels of the others."""
    reasons = {name: entry["reason"] for name, entry in skipped.items()}
    if not fits:
        raise UnsupportedError(next(iter(reasons.values())))
    cells = [entry for entry in skipped.values() if "session" in entry]
    metadata = {"NotFitted": reasons, "NotFittedCells": cells}
    return Output(spec, fits, metadata | CHOICE_COLUMN | columns)


def select_parameter(fits: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """Return a parameter's rows, with NaN for an estimate that the data do not bound.

    Such an estimate lies wherever the optimizer stopped, and would dominate a mean.
    """
    rows = fits[fits["parameter"] == parameter]
    is_bounded = rows["identified"]
    if parameter == "slope":
        # A flat curve has no threshold, but its slope is known to be near zero.
        is_bounded = is_bounded | np.isfinite(rows["upper"] - rows["lower"])
    return rows.assign(estimate=rows["estimate"].where(is_bounded))


def split_axes(
    table: pd.DataFrame,
) -> Iterator[tuple[dict[str, str], str, pd.DataFrame]]:
    """Yield the cell, a suffix for names, and the rows of each condition and axis."""
    for cell, rows in split_cells(table.fillna({"condition": ""}), "condition"):
        cell = {name: level for name, level in cell.items() if level}
        has_many_axes = rows["over"].nunique() > 1
        for over, axis_rows in rows.groupby("over"):
            names = [*cell.values(), over] if has_many_axes else [*cell.values()]
            yield cell, "".join(f"_{name}" for name in names), axis_rows


def format_choice_axis(choice: str) -> str:
    """Label an axis of choice proportions."""
    return f"Share of choices “{choice}”"


def list_fit_tables(
    data: StudyData, spec: OutputSpec, fits: pd.DataFrame
) -> Iterator[TextBlock]:
    """List a subject's estimates, and the fits that were skipped with the reason."""
    if data.subject:
        labels = ["session", "condition", "over", "parameter"]
        values = ["estimate", "lower", "upper", "identified", "converged"]
        table = fits.filter(labels + values)
        yield TextBlock(heading="Estimates with their 95% intervals", table=table)
    records = [
        {"subject": unit.subject, "fit": name, "reason": reason}
        for unit, metadata in data.context.load_metadata(spec).items()
        for name, reason in metadata["NotFitted"].items()
    ]
    if records:
        by_reason = pd.DataFrame(records).groupby(["fit", "reason"], sort=False)
        table = by_reason["subject"].agg(", ".join).reset_index(name="subjects")
        yield TextBlock(heading="Not fitted", table=table)
