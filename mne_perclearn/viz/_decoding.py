"""Figures of decoding results: Az curves, generalisation and transfer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from ._docs import fill_doc
from ._style import (
    COLORS,
    LINES,
    add_legend,
    escape_text,
    finish_figure,
    get_axes,
    zip_styles,
)
from ._tables import require_columns


@fill_doc
def plot_discrimination(
    curve: pd.DataFrame,
    *,
    alpha: float | None = None,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Plot one Az curve with its thresholds and its chance level.

    Parameters
    ----------
    curve : pandas.DataFrame
        ``time`` and ``az``; optionally ``threshold``, ``threshold_corrected`` and
        ``chance``.
    alpha : float | None
        The significance level of the thresholds, for the legend.
    %(axes)s
    %(show_and_returns)s
    """
    curve = require_columns(curve, "time", "az")
    figure, (panel,) = get_axes(axes, size=(6.4, 3.8))
    level = "Threshold" if alpha is None else f"p = {alpha:g}"
    marker = "o" if len(curve) == 1 else ""
    panel.plot(curve["time"], curve["az"], c=COLORS[0], lw=2, marker=marker, label="Az")
    for column, label, style in (
        ("threshold_corrected", f"{level}, whole curve", dict(c=COLORS[1], ls="--")),
        ("threshold", f"{level}, each window", dict(c=COLORS[1], ls=":")),
        ("chance", "Mean of the shuffles", dict(c="0.4", lw=1)),
    ):
        if column in curve and np.isfinite(curve[column]).any():
            panel.plot(curve["time"], curve[column], label=label, **style)
    if len(panel.lines) == 1:
        panel.axhline(0.5, c="0.4", lw=1, label="½")
    if curve["time"].min() < 0 < curve["time"].max():
        panel.axvline(0, c="0.8", lw=0.8, zorder=0)
    panel.set(xlabel="Time (s)", ylabel="Az (area under the ROC curve)")
    add_legend(panel, "above left")
    return finish_figure(figure, show)


@fill_doc
def plot_generalization(
    table: pd.DataFrame, *, axes: Axes | None = None, show: bool = True
) -> Figure:
    """Plot Az by training time and test time.

    Parameters
    ----------
    table : pandas.DataFrame
        ``train_time``, ``test_time`` and ``az``.
    %(axes)s
    %(show_and_returns)s
    """
    table = require_columns(table, "train_time", "test_time", "az")
    matrix = table.pivot_table("az", "train_time", "test_time")
    figure, (panel,) = get_axes(axes, size=(4.7, 3.7))
    norm = CenteredNorm(0.5, max(float((table["az"] - 0.5).abs().max()), 0.05))
    image = panel.pcolormesh(
        matrix.columns, matrix.index, matrix, cmap="RdBu_r", norm=norm, rasterized=True
    )
    panel.set(xlabel="Test time (s)", ylabel="Training time (s)")
    panel.set(xlim=panel.get_xlim(), ylim=panel.get_ylim())
    panel.axvline(0, c="0.3", lw=0.6)
    panel.axhline(0, c="0.3", lw=0.6)
    figure.colorbar(image, ax=panel, label="Az", shrink=0.85)
    return finish_figure(figure, show)


@fill_doc
def plot_transfer(
    table: pd.DataFrame, *, axes: Sequence[Axes] | None = None, show: bool = True
) -> Figure:
    """Plot each session's or condition's Az under the filters of each of them.

    Parameters
    ----------
    table : pandas.DataFrame
        ``train``, ``test``, ``time`` and ``az``.
    axes : sequence of matplotlib.axes.Axes | None
        The axes to draw on, one per test set.
    %(show_and_returns)s
    """
    table = require_columns(table, "train", "test", "time", "az")
    test_sets, train_sets = table["test"].unique(), table["train"].unique()
    figure, panels = get_axes(axes, len(test_sets), size=(3.4, 3.9), sharey=True)
    for panel, test in zip(panels, test_sets, strict=True):
        for train, style in zip_styles(train_sets):
            curve = table[(table["train"] == train) & (table["test"] == test)]
            (line,) = panel.plot(curve["time"], curve["az"], color=style.color)
            line.set(
                lw=1.2, ls=LINES[1 + style.level_index % 3], label=escape_text(train)
            )
            if train == test:
                line.set(lw=2.2, ls="-", label=f"{escape_text(train)} (its own)")
        panel.axhline(0.5, c="0.6", lw=0.8, zorder=0)
        panel.set(xlabel="Time (s)", title=f"Tested on {escape_text(test)}")
        add_legend(panel, "below", title="Trained on", title_fontsize="small")
    panels[0].set_ylabel("Az")
    return finish_figure(figure, show)
