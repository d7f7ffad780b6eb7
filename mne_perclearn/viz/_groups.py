"""Draw subjects behind their mean, with a panel per group and a style per level."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .._frames import has_values
from ._style import add_legend, escape_text, get_axes, zip_styles
from ._tables import order_levels, sort_levels

_MAX_LEGEND_ENTRIES = 7


def get_group_panels(
    table: pd.DataFrame,
    axes: Axes | Sequence[Axes] | None,
    ylabel: str,
    width: float = 4.6,
) -> tuple[Figure, dict[Axes, pd.DataFrame]]:
    """Return the figure, and each panel's rows: one panel per ``group``, if any."""
    grouped = has_values(table, "group")
    groups = (
        dict(list(table.groupby("group", observed=True))) if grouped else {0: table}
    )
    figure, panels = get_axes(axes, len(groups), (width, 3.4), sharey=True)
    for panel, name in zip(panels, groups, strict=True):
        panel.set_title(f"Group: {escape_text(name)}" if grouped else "")
    panels[0].set_ylabel(escape_text(ylabel))
    return figure, dict(zip(panels, groups.values(), strict=True))


def merge_legends(panels: Sequence[Axes], title: str) -> None:
    """Replace the legends of ``panels`` with one to the right of the last panel."""
    entries: dict[str, Any] = {}
    for panel in panels:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := panel.get_legend():
            legend.remove()
    handles, labels, title = list(entries.values()), list(entries), escape_text(title)
    add_legend(panels[-1], "right", handles=handles, labels=labels, title=title)


def get_level_styles(column: pd.Series) -> dict[Any, dict[str, Any]]:
    """Return each level's plot options, labelling at most ``_MAX_LEGEND_ENTRIES``."""
    levels = sort_levels(column)
    label_step = ceil(len(levels) / _MAX_LEGEND_ENTRIES)
    styles = {}
    for level, (index, color, marker, ls) in zip_styles(levels):
        label = escape_text(f"{level:.3g}" if isinstance(level, float) else level)
        styles[level] = dict(
            color=color,
            marker=marker,
            ls=ls if label_step == 1 else "-",
            label=label if (len(levels) - 1 - index) % label_step == 0 else None,
        )
    return styles


def draw_subject_means(
    axes: Axes, table: pd.DataFrame, y: str, hue: str | None
) -> None:
    """Draw ``y`` by session: each subject, and the mean with its standard error."""
    sessions = sort_levels(table["session"])
    parts = list(table.groupby(hue, observed=True)) if hue else [(None, table)]
    for (name, rows), (index, color, marker, _) in zip_styles(parts):
        wide = rows.pivot_table(y, index="session", columns="subject", observed=True)
        wide = wide.reindex(sessions)
        x = np.arange(len(sessions)) + 0.2 * ((index + 0.5) / len(parts) - 0.5)
        if wide.shape[1] > 1:
            axes.plot(x, wide, ".-", color=color, alpha=0.25, lw=0.7, ms=3)
        mean, se = wide.mean(axis=1), wide.sem(axis=1).fillna(0)
        label = escape_text(f"{name:g}" if isinstance(name, float) else name)
        axes.errorbar(x, mean, se, c=color, marker=marker, lw=2, capsize=3, label=label)
    ticks = np.arange(0, len(sessions), ceil(len(sessions) / 10))
    axes.set_xticks(ticks, [escape_text(sessions[tick]) for tick in ticks])
    axes.set(xlim=(-0.5, len(sessions) - 0.5), xlabel="Session")
    if sessions == ["n/a"]:  # a study without sessions
        axes.set(xticks=[], xlabel="")


def draw_session_curves(
    panels: dict[Axes, pd.DataFrame], sessions: pd.Series, x: str, y: str, log: bool
) -> None:
    """Draw ``y`` against ``x`` per session: each subject, the mean and its SE.

    If ``log``, the mean and its standard error are geometric.
    """
    styles = get_level_styles(sessions)
    for panel, group_rows in panels.items():
        for session, rows in group_rows.groupby(order_levels(group_rows["session"])):
            wide, style = rows.pivot_table(y, x, "subject"), styles[session]
            if wide.shape[1] > 1:
                panel.plot(wide, color=style["color"], alpha=0.25, lw=0.6, zorder=1)
            values = np.log(wide) if log else wide
            mean, se = values.mean(axis=1), values.sem(axis=1).fillna(0)
            band = mean - se, mean, mean + se
            lower, mean, upper = map(np.exp, band) if log else band
            errors = [mean - lower, upper - mean]
            panel.errorbar(wide.index, mean, errors, ms=4, lw=1.6, **style)
    if len(styles) > 1:
        merge_legends(list(panels), "Session")


def set_log_scale(axes: Axes, bottom: float, top: float) -> None:
    """Make the y axis logarithmic from ``bottom`` to ``top``, with decimal labels."""
    axes.set(yscale="log", ylim=(bottom, top))
    subs = (1, 2, 5) if top < 300 * bottom else (1,)
    axes.yaxis.set_major_locator(
        MaxNLocator(5) if top < 10 * bottom else LogLocator(subs=subs, numticks=12)
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
