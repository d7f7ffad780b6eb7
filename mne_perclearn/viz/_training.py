"""Figures of per-subject measures, over sessions or other levels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import stdtrit

from ._docs import fill_doc
from ._groups import draw_subject_means
from ._style import COLORS, add_legend, escape_text, finish_figure, get_axes
from ._tables import format_heading, require_columns, sort_levels


@fill_doc
def plot_by_session(
    table: pd.DataFrame,
    y: str,
    *,
    hue: str | None = None,
    ylabel: str | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot a measure over sessions (Diaz et al., Figs 1b–c, 2c–d, 3b–c and 4d–e).

    Thin lines are subjects; the bold line is their mean, with its standard error.

    Parameters
    ----------
    table : pandas.DataFrame
        ``subject``, ``session`` and ``y``. Rows that share a cell are averaged.
    y : str
        The column to plot.
    hue : str | None
        A column with a line for each of its levels.
    ylabel : str | None
        The axis label; by default, derived from ``y``.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> from mne_perclearn.simulation import simulate_trials
    >>> figure = plot_by_session(simulate_trials(), "correct", hue="strength")
    """
    table = require_columns(table, "subject", "session", y, *filter(None, [hue]))
    table = table.astype({y: float})
    figure, (panel,) = get_axes(axes, size=(5.2 if hue else 4.6, 3.4))
    draw_subject_means(panel, table, y, hue)
    panel.set_ylabel(escape_text(ylabel or format_heading(y)))
    if hue:
        add_legend(panel, "right", title=escape_text(hue).capitalize())
    if table["session"].nunique() > 15:
        for line in panel.lines:
            line.set(ms=line.get_markersize() / 3, lw=line.get_linewidth() * 0.7)
        for bars in panel.collections:
            bars.set_linewidth(0.6)
    return finish_figure(figure, show)


@fill_doc
def plot_subject_points(
    table: pd.DataFrame,
    x: str,
    y: str,
    *,
    xlabel: str | None = None,
    ylabel: str | None = None,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot each subject, and the mean with its 95% interval (Figs 4f and 5b).

    Parameters
    ----------
    table : pandas.DataFrame
        ``subject``, ``x`` and ``y``. A subject's rows at one level are averaged.
    x, y : str
        The column of levels, and the column to plot.
    xlabel, ylabel : str | None
        The axis labels; by default, derived from ``x`` and ``y``.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> from mne_perclearn.simulation import simulate_trials
    >>> figure = plot_subject_points(simulate_trials(), "category", "true_late")
    """
    table = require_columns(table, "subject", x, y)
    x_levels = sort_levels(table[x])
    wide = table.pivot_table(y, index="subject", columns=x, observed=True)[x_levels]
    figure, (panel,) = get_axes(axes)
    ticks = np.arange(len(x_levels))
    panel.axhline(0, color="0.5", lw=0.8)
    # Each subject has the same x offset at every level, so that it can be identified.
    offsets = np.linspace(-0.25, -0.02, len(wide) + 2)[1:-1, None]
    points = panel.scatter(ticks + offsets, wide, s=14, color=COLORS[0], lw=0)
    points.set(alpha=0.5, label="Subject")
    if len(wide) > 1:
        margin = wide.sem() * stdtrit(wide.count().to_numpy() - 1, 0.975)
        panel.errorbar(
            ticks + 0.12, wide.mean(), margin, fmt="kD", capsize=4, label="Mean, 95% CI"
        )
    panel.set_xticks(ticks, [escape_text(level) for level in x_levels])
    panel.set(
        xlim=(-0.6, len(x_levels) - 0.4),
        xlabel=escape_text(xlabel or format_heading(x)),
        ylabel=escape_text(ylabel or format_heading(y)),
    )
    add_legend(panel, "above")
    return finish_figure(figure, show)
