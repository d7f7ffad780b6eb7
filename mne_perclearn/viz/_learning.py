"""Figures of the learning models: fit, comparison and trial-by-trial states."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._frames import has_values
from ._docs import fill_doc
from ._style import COLORS, add_legend, escape_text, finish_figure, get_axes, zip_styles
from ._tables import require_columns, sort_levels


@fill_doc
def plot_model_accuracy(
    table: pd.DataFrame, *, axes: Axes | None = None, show: bool = True
) -> Figure:
    """Plot predicted against observed accuracy (Diaz et al., Fig. 4a).

    Parameters
    ----------
    table : pandas.DataFrame
        A row per point, with ``session``, ``observed`` and ``predicted``.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> fit = {"session": [1, 2], "observed": [0.7, 0.8], "predicted": [0.72, 0.79]}
    >>> figure = plot_model_accuracy(pd.DataFrame(fit))
    """
    table = require_columns(table, "session", "observed", "predicted")
    figure, (panel,) = get_axes(axes, size=(4.8, 3.8))
    sessions = sort_levels(table["session"])
    labelled_indices = np.linspace(0, len(sessions) - 1, len(COLORS)).round()
    for session, (index, color, marker, _) in zip_styles(sessions):
        rows = table[table["session"] == session]
        panel.scatter(
            rows["observed"],
            rows["predicted"],
            s=22 if len(table) < 300 else 7,
            marker=marker if len(sessions) <= len(COLORS) else "o",
            color=color,
            alpha=0.75,
            lw=0,
            label=f" {escape_text(session)}" if index in labelled_indices else None,
        )
    accuracies = table[["observed", "predicted"]].to_numpy(dtype=float)
    limits = (accuracies.min() - 0.03, accuracies.max() + 0.03)
    panel.plot(limits, limits, color="0.4", lw=0.8, zorder=0)
    panel.set(xlim=limits, ylim=limits, aspect="equal")
    panel.set(xlabel="Observed accuracy", ylabel="The model's accuracy")
    if len(accuracies) > 2 and np.ptp(accuracies, axis=0).all():
        r = np.corrcoef(accuracies.T)[0, 1]
        panel.text(0.04, 0.94, f"r = {r:.2f}", transform=panel.transAxes)
    if len(sessions) > 1:
        add_legend(panel, "right", title="Session", fontsize=None)
    return finish_figure(figure, show)


@fill_doc
def plot_model_comparison(
    table: pd.DataFrame, *, axes: Axes | None = None, show: bool = True
) -> Figure:
    """Plot each model's exceedance probability (Diaz et al., Fig. 4a, inset).

    Parameters
    ----------
    table : pandas.DataFrame
        Indexed by model, with ``exceedance`` and ``protected_exceedance``, as from
        `mne_perclearn.stats.compare_models`.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> scores = {"exceedance": [0.9, 0.1], "protected_exceedance": [0.7, 0.3]}
    >>> figure = plot_model_comparison(pd.DataFrame(scores, ["curve", "static"]))
    """
    table = require_columns(table, "exceedance", "protected_exceedance")
    figure, (panel,) = get_axes(axes, size=(4.8, 1.2 + 0.5 * len(table)))
    y = np.arange(len(table))
    for column, label, offset, color in (
        ("exceedance", "Plain", -0.19, "0.75"),
        ("protected_exceedance", "Protected", 0.19, COLORS[0]),
    ):
        bars = panel.barh(y + offset, table[column], 0.38, color=color, label=label)
        panel.bar_label(bars, fmt="%.2f", padding=2, fontsize="small")
    panel.set_yticks(y, [escape_text(name) for name in table.index])
    panel.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 5))
    panel.set(xlabel="Exceedance probability", ylim=(len(table) - 0.4, -0.6))
    add_legend(panel, "above", fontsize=None)
    return finish_figure(figure, show)


@fill_doc
def plot_decision_variable(
    table: pd.DataFrame, *, axes: Axes | None = None, show: bool = True
) -> Figure:
    """Plot the decision variable over the stimulus evidence (Diaz et al., Fig. 4b).

    Parameters
    ----------
    table : pandas.DataFrame
        One subject's trials in the order presented, with ``session``, ``evidence``
        and ``dv``.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> trials = {"session": [1, 1, 2], "evidence": [1, -1, 1], "dv": [1, -1.1, 1.2]}
    >>> figure = plot_decision_variable(pd.DataFrame(trials))
    """
    require_columns(table, "session", "evidence", "dv")
    figure, (panel,) = get_axes(axes, size=(7.4, 3.2))
    trial = np.arange(1, len(table) + 1)
    size = np.clip(8000 / len(table), 1, 16)
    for column, label, color, scale in (
        ("evidence", "Stimulus evidence", "0.55", 0.5),
        ("dv", "Decision variable", COLORS[0], 1),
    ):
        points = panel.scatter(trial, table[column], scale * size, color=color, lw=0)
        points.set(label=label, rasterized=len(table) > 2000)
    panel.axhline(0, color="0.4", lw=0.8)
    panel.set_ylabel("Signed evidence")
    _mark_sessions(panel, table["session"], markerscale=(30 / size) ** 0.5)
    return finish_figure(figure, show)


@fill_doc
def plot_weights(
    table: pd.DataFrame,
    *,
    labels: Sequence[str] = ("negative", "positive"),
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot a model's perceptual weights over trials (Diaz et al., Fig. 4c).

    Parameters
    ----------
    table : pandas.DataFrame
        One subject's trials in the order presented, with ``session`` and either
        ``signal_positive``, ``signal_negative``, ``noise_positive`` and
        ``noise_negative``, or ``weight``.
    labels : (str, str)
        The names of the negative and the positive category.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> figure = plot_weights(pd.DataFrame({"session": [1, 2], "weight": [1.0, 1.2]}))
    """
    negative, positive = map(escape_text, labels)
    lines = {
        "signal_positive": (f"Signal, {positive}", COLORS[1], "-"),
        "noise_positive": (f"Noise, {positive}", COLORS[1], ":"),
        "signal_negative": (f"Signal, {negative}", COLORS[0], "--"),
        "noise_negative": (f"Noise, {negative}", COLORS[0], "-."),
    }
    if not has_values(table, "signal_positive"):
        lines = {"weight": ("Weight", COLORS[0], "-")}
    require_columns(table, "session", *lines)
    figure, (panel,) = get_axes(axes, size=(7.4, 3.2))
    trial = np.arange(1, len(table) + 1)
    for column, (label, color, ls) in lines.items():
        panel.plot(trial, table[column], ls, color=color, label=label)
    panel.set_ylabel("Weight")
    _mark_sessions(panel, table["session"])
    return finish_figure(figure, show)


def _mark_sessions(panel: Axes, session: pd.Series, markerscale: float = 1) -> None:
    """Shade every other session, label them on the top axis, and add the legend."""
    starts = np.flatnonzero(session.ne(session.shift()).fillna(True))
    edges = np.append(starts, len(session)) + 0.5
    for left, right in zip(edges[1::2], edges[2::2], strict=False):
        panel.axvspan(left, right, color="0.94", zorder=0, lw=0)
    panel.set(xlim=(edges[0], edges[-1]), xlabel="Trial")
    if len(starts) > 1:
        step = ceil(len(starts) / 10)
        top = panel.secondary_xaxis("top")
        centres = (edges[:-1] + edges[1:]) / 2
        labels = list(map(escape_text, session.iloc[starts]))
        top.set_xticks(centres[::step], labels[::step])
        top.set_xlabel("Session")
        top.spines["top"].set_visible(False)
    add_legend(panel, "right", markerscale=markerscale)
