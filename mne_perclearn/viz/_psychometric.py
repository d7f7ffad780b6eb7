"""Psychometric functions, performance by group, and learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import _groups
from ._docs import fill_doc
from ._style import COLORS, add_legend, escape_text, finish_figure, get_axes
from ._tables import format_heading, order_levels, require_columns


def draw_fit(
    axes: Axes, points: pd.DataFrame, curve: pd.DataFrame, style: dict[str, Any]
) -> None:
    """Draw observed proportions and their fitted curve, with one legend entry."""
    axes.plot(curve["feature"], curve["fitted"], color=style["color"], ls=style["ls"])
    dots: dict[str, Any] = style | dict(ls="none", label=None, ms=4, clip_on=False)
    axes.plot(points["feature"], points["observed"], **dots)
    axes.plot([], [], ms=4, **style)
    axes.set(ylim=(-0.02, 1.02), yticks=np.linspace(0, 1, 5))


@fill_doc
def plot_psychometric(
    points: pd.DataFrame,
    curve: pd.DataFrame,
    *,
    threshold: Sequence[float] | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Draw one psychometric function.

    Parameters
    ----------
    points : DataFrame
        The ``observed`` proportion of positive choices at each ``feature``.
    curve : DataFrame
        The ``fitted`` probability along ``feature``.
    threshold : (float, float) | None
        The confidence limits of the threshold.
    %(axes)s
    %(show_and_returns)s
    """
    figure, (panel,) = get_axes(axes)
    style = dict(color=COLORS[0], marker="o", ls="-", label="Choices and fit")
    draw_fit(panel, points, curve, style)
    if threshold is not None:
        panel.plot(threshold, [0.5, 0.5], "k|-", label="Interval of the threshold")
    panel.set(xlabel="Stimulus level", ylabel="Share of positive choices")
    add_legend(panel)
    return finish_figure(figure, show)


@fill_doc
def plot_psychometric_curves(
    points: pd.DataFrame,
    curves: pd.DataFrame,
    *,
    xlabel: str = "Stimulus level",
    ylabel: str = "Share of positive choices",
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw psychometric functions by session (Yang et al., Fig. 4).

    Thin lines are subjects, and bold lines are the means of their curves.

    Parameters
    ----------
    points : DataFrame
        ``subject``, ``session``, ``feature`` and ``observed``; optionally ``group``.
    curves : DataFrame
        Likewise, with ``fitted`` instead of ``observed``, on one grid of ``feature``.
    xlabel, ylabel : str
        The labels of the axes.
    %(axes_per_group)s
    %(show_and_returns)s
    """
    points = require_columns(points, "subject", "session", "feature", "observed")
    curves = require_columns(curves, "subject", "session", "feature", "fitted")
    figure, panels = _groups.get_group_panels(curves, axes, ylabel)
    styles = _groups.get_level_styles(curves["session"])
    for panel, group_curves in panels.items():
        group_points = points[points["subject"].isin(group_curves["subject"])]
        for session, rows in group_curves.groupby(
            order_levels(group_curves["session"])
        ):
            wide = rows.pivot_table("fitted", index="feature", columns="subject")
            style = styles[session]
            if wide.shape[1] > 1:
                panel.plot(wide, color=style["color"], alpha=0.2, lw=0.6, zorder=1)
            session_points = group_points[group_points["session"] == session]
            observed = session_points.groupby("feature")["observed"].mean()
            fitted = wide.mean(axis=1).rename("fitted")
            draw_fit(panel, observed.reset_index(), fitted.reset_index(), style)
        panel.set_xlabel(escape_text(xlabel))
    if len(styles) > 1:
        _groups.merge_legends(list(panels), "Session")
    return finish_figure(figure, show)


@fill_doc
def plot_by_group(
    table: pd.DataFrame,
    y: str,
    *,
    hue: str | None = None,
    ylabel: str | None = None,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw a measure by session, with a panel per group (Yang et al., Fig. 3).

    Parameters
    ----------
    table : DataFrame
        ``subject``, ``session`` and the measure; optionally ``group``.
    y : str
        The column of the measure, such as accuracy, slope or d′.
    hue : str | None
        A column whose levels get a line each, such as the stimulus set.
    ylabel : str | None
        The label of the measure; by default, its column's name.
    %(axes_per_group)s
    %(show_and_returns)s
    """
    table = require_columns(table, "subject", "session", y, *filter(None, [hue]))
    figure, panels = _groups.get_group_panels(table, axes, ylabel or format_heading(y))
    # Padding with NaN rows gives every panel the same sessions and the same colours.
    cells = table.drop_duplicates(["session", *filter(None, [hue])])
    for panel, rows in panels.items():
        padded = pd.concat([rows, cells.assign(**{y: np.nan})])
        _groups.draw_subject_means(panel, padded, y, hue)
    if hue:
        _groups.merge_legends(list(panels), format_heading(hue))
    return finish_figure(figure, show)


@fill_doc
def plot_block_curve(
    table: pd.DataFrame,
    y: str,
    *,
    ylabel: str | None = None,
    log: bool = False,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw a learning curve over blocks, with a panel per group.

    Parameters
    ----------
    table : DataFrame
        ``subject``, ``session``, ``block`` (from 1 in each session) and the measure;
        optionally ``group``.
    y : str
        The column of the measure, such as the staircase's threshold or d′.
    ylabel : str | None
        The label of the measure; by default, its column's name.
    log : bool
        Whether to use a log axis and geometric means, as suits thresholds.
    %(axes_per_group)s
    %(show_and_returns)s
    """
    table = require_columns(table, "subject", "session", "block", y)
    block_counts = table.groupby(order_levels(table["session"]))["block"].max()
    offsets = (block_counts.cumsum() - block_counts).reindex(table["session"])
    rows = table.assign(_block=table["block"].to_numpy() + offsets.to_numpy())
    figure, panels = _groups.get_group_panels(
        rows, axes, ylabel or format_heading(y), 8
    )
    _groups.draw_session_curves(panels, table["session"], "_block", y, log)
    for panel in panels:
        panel.set_xlabel("Block, counted across sessions")
        panel.locator_params("x", integer=True)
        if log:
            _groups.set_log_scale(panel, table[y].min() / 1.1, table[y].max() * 1.1)
    return finish_figure(figure, show)
