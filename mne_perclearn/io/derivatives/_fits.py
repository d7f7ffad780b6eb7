"""Write fitted behavioural models as derivatives, and read them back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ... import behavior
from ..._errors import InputError
from ._columns import describe_column
from ._paths import find_path, prepare_path
from ._tables import read_sidecar, read_table, write_table
from ._values import decode_value, encode_value

if TYPE_CHECKING:
    from mne_bids import BIDSPath

Fit = tuple[Mapping[str, Any], Any]
"""Labels that distinguish a fit from the others in its file, and the estimator."""

_DESCS = {
    "LearningModel": "learningparams",
    "UncertaintyModel": "uncertainty",
    "PsychometricFunction": "psychometric",
}
"""The default ``desc`` label of each estimator."""
# Each estimator has a subset of these.
_STORED_ATTRIBUTES = (
    "params_", "standard_errors_", "intervals_", "params_identified_",
    "log_likelihood_", "converged_", "identified_",
    "priors_", "log_evidence_", "degenerate_", "evidence_scale_",
    "n_features_in_", "feature_names_in_", "classes_", "counts_", "n_trials_",
    "signal_scale_", "sigma_", "levels_", "n_parameters_", "aic_", "bic_",
    "threshold_", "sd_", "slope_", "lapse_",
)  # fmt: skip
_SUMMARIES = ("log_likelihood", "log_evidence", "aic", "bic", "converged")


def write_model_fit(
    model: Any, bids_path: "BIDSPath", *, overwrite: bool = False
) -> "BIDSPath":
    """Write a fitted model as a BIDS derivative.

    Parameters
    ----------
    model : LearningModel | UncertaintyModel | PsychometricFunction
        The fitted estimator.
    bids_path : BIDSPath
        Its ``root`` is the derivative, which is created if absent. It needs a
        ``subject`` and a ``task``; ``description`` distinguishes fits.
    overwrite : bool
        Whether to replace an earlier fit of the same name.

    Returns
    -------
    bids_path : BIDSPath
        The table of parameters, to pass to :func:`read_model_fit`. Its sidecar has
        the priors and the rest of the fit, and names the table of per-trial values.
    """
    return write_model_fits([({}, model)], bids_path, overwrite=overwrite)


def write_model_fits(
    fits: Sequence[Fit],
    bids_path: "BIDSPath",
    *,
    overwrite: bool = False,
    trials: pd.DataFrame | None = None,
    sidecar: Mapping[str, Any] | None = None,
) -> "BIDSPath":
    """Write several fits of one estimator into one table.

    Parameters
    ----------
    fits : list of (dict, estimator)
        Each fit with its labels, such as ``{"session": "pre"}``.
    bids_path : BIDSPath
        As in :func:`~mne_perclearn.write_model_fit`.
    overwrite : bool
        Whether to replace an earlier file of the same name.
    trials : DataFrame | None
        Columns that name the trials, put before the per-trial values. The first
        fit's values keep their names; the others' start with their kind.
    sidecar : dict | None
        Further sidecar entries, such as ``Sources``.

    Returns
    -------
    bids_path : BIDSPath
        The table of parameters.
    """
    estimators = [_get_estimator_name(model) for _, model in fits]
    desc = bids_path.description or _DESCS[estimators[0]]
    options = {"datatype": "beh", "suffix": "beh", "overwrite": overwrite}
    target = prepare_path(bids_path, desc, "Parameters of fitted models.", **options)
    sidecar = {"TaskName": target.task, "Sources": [], **(sidecar or {})}
    if hasattr(fits[0][1], "trials_"):
        desc = desc.removesuffix("params") + "trials"
        values = prepare_path(bids_path, desc, "Models' per-trial values.", **options)
        table, columns = tabulate_trial_values(fits, trials)
        write_table(values.fpath, table, sidecar | columns)
    save_model_fits(target.fpath, fits, sidecar)
    return target


def save_model_fits(
    path: Path, fits: Sequence[Fit], sidecar: Mapping[str, Any]
) -> None:
    """Write the parameters; `tabulate_trial_values` gives their companion table."""
    entries, sidecar = [_encode_fit(*fit) for fit in fits], dict(sidecar)
    if hasattr(fits[0][1], "trials_"):
        stem = path.name.removesuffix("_beh.tsv").removesuffix("params")
        sidecar["TrialValues"] = f"{stem}trials_beh.tsv"
        for entry, columns in zip(entries, _map_trial_columns(fits), strict=True):
            entry["TrialColumns"] = columns
    write_table(path, tabulate_fits(fits), sidecar | {"Fits": entries})


def tabulate_fits(fits: Sequence[Fit]) -> pd.DataFrame:
    """Return a row for each parameter of each fit."""
    tables = []
    for labels, model in fits:
        parameters = model.to_data_frame()
        keys = pd.DataFrame({**labels, **_get_kind(model)}, index=parameters.index)
        names = [name for name in _SUMMARIES if hasattr(model, f"{name}_")]
        summary = {name: getattr(model, f"{name}_") for name in names}
        tables.append(pd.concat([keys, parameters], axis=1).assign(**summary))
    return pd.concat(tables, ignore_index=True)


def tabulate_trial_values(
    fits: Sequence[Fit], trials: pd.DataFrame | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the fits' per-trial values side by side, and each column's description."""
    tables, descriptions = [] if trials is None else [trials], {}
    for (_, model), columns in zip(fits, _map_trial_columns(fits), strict=True):
        tables.append(model.trials_.set_axis(list(columns), axis=1))
        for stored_name, name in columns.items():
            text = describe_column(name, "A state of the model.")["Description"]
            kind = _get_kind(model)["kind"]
            descriptions[stored_name] = {"Description": f"{text} Model: {kind}."}
    if len({len(table) for table in tables}) > 1:
        raise InputError("Fits that share a file must be fits to the same trials.")
    return pd.concat([t.reset_index(drop=True) for t in tables], axis=1), descriptions


def _map_trial_columns(fits: Sequence[Fit]) -> list[dict[str, str]]:
    """Map each fit's stored column names to those of its ``trials_``."""
    mappings: list[dict[str, str]] = []
    for index, (_, model) in enumerate(fits):
        kind = _get_kind(model)["kind"]
        prefix = f"{kind}_" if index else ""
        if any(prefix + name in other for other in mappings for name in model.trials_):
            prefix = f"{kind}{index}_"
        mappings.append({prefix + name: name for name in model.trials_})
    return mappings


def _get_estimator_name(model: Any) -> str:
    names = [name for name in _DESCS if isinstance(model, getattr(behavior, name))]
    if not names:
        raise InputError(
            f"write_model_fit takes a {' or '.join(_DESCS)}, not a "
            f"{type(model).__name__}. For a Discrimination, use write_discrimination."
        )
    if not hasattr(model, "params_"):
        raise InputError(f"This {names[0]} is not fitted. Call its fit method first.")
    return names[0]


def _encode_fit(labels: Mapping[str, Any], model: Any) -> dict[str, Any]:
    estimator = _get_estimator_name(model)
    names = [name for name in _STORED_ATTRIBUTES if name in vars(model)]
    return {
        "Labels": encode_value(dict(labels)),
        "Estimator": estimator,
        "Settings": encode_value(model.get_params(deep=False) | _get_kind(model)),
        "Fitted": encode_value({name: getattr(model, name) for name in names}),
    }


def _get_kind(model: Any) -> dict[str, str]:
    """Return the model's kind. A custom rule is code, so only its name is stored."""
    if not hasattr(model, "kind"):
        return {}
    return {"kind": getattr(model.kind, "name", model.kind)}


def read_model_fit(bids_path: "BIDSPath | str | Path", **labels: Any) -> Any:
    """Read a fitted model from a derivative.

    Parameters
    ----------
    bids_path : BIDSPath | path-like
        What :func:`write_model_fit` returned, or such a table written by ``run``.
    **labels
        Which fit of a table that holds several, such as ``kind="curve"`` or
        ``session="pre"``. Among kinds, the default is the one the analyses used.

    Returns
    -------
    model : LearningModel | UncertaintyModel | PsychometricFunction
        The fitted estimator. For a rule of your own, ``kind`` is the rule's name;
        call ``set_params(kind=rule)`` before you simulate from it.
    """
    fits = [({**keys, **_get_kind(m)}, m) for keys, m in read_model_fits(bids_path)]
    matches = [fit for fit in fits if labels.items() <= fit[0].items()]
    # Fits that differ only in their kind are not ambiguous: the first is the default.
    other_labels = [keys | {"kind": None} for keys, _ in matches]
    if not matches or any(keys != other_labels[0] for keys in other_labels):
        raise InputError(
            f"{bids_path} holds {len(matches)} fits with the labels {labels}. Name one "
            f"of: {'; '.join(str(keys) for keys, _ in fits[:12])}."
        )
    return matches[0][1]


def read_model_fits(bids_path: "BIDSPath | str | Path") -> list[Fit]:
    """Read every fit in a table.

    Parameters
    ----------
    bids_path : BIDSPath | path-like
        The table of parameters.

    Returns
    -------
    fits : list of (dict, estimator)
        Each fit with its labels.
    """
    path = find_path(bids_path, _DESCS.values(), "beh")
    sidecar = read_sidecar(path)
    entries = sidecar.get("Fits", [])
    if not entries or any(entry["Estimator"] not in _DESCS for entry in entries):
        raise InputError(f"{path} is not a table of model parameters.")
    if "TrialValues" in sidecar:
        values = read_table(path.with_name(sidecar["TrialValues"]))
    fits = []
    for entry in entries:
        model = getattr(behavior, entry["Estimator"])(**decode_value(entry["Settings"]))
        for name, value in entry["Fitted"].items():
            setattr(model, name, decode_value(value))
        if columns := entry.get("TrialColumns"):
            model.trials_ = values[list(columns)].rename(columns=columns)
        fits.append((decode_value(entry["Labels"]), model))
    return fits
