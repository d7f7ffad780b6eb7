"""Figures of the EEG components: Az over time, and single-trial amplitudes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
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
from ._tables import format_heading, require_columns, sort_levels

_MAX_SUBJECT_LINES = 150


@fill_doc
def plot_amplitudes(
    table: pd.DataFrame,
    component: str,
    *,
    axes: Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Plot single-trial amplitudes and their histograms (Diaz et al., Fig. 2a).

    Parameters
    ----------
    table : pandas.DataFrame
        A row per trial, in order, with ``category`` and the component's column.
    component : str
        The name of the column of amplitudes.
    axes : sequence of matplotlib.axes.Axes | None
        Two axes: for the trials and for the histograms.
    %(show_and_returns)s

    Examples
    --------
    >>> from mne_perclearn.simulation import simulate_trials
    >>> figure = plot_amplitudes(simulate_trials(1, 1), "true_late")
    """
    table = require_columns(table.reset_index(drop=True), "category", component)
    figure, panels = get_axes(axes, 2, (3.7, 3.2), sharey=True, width_ratios=(3, 1))
    scatter, histogram = panels
    bins = np.histogram_bin_edges(table[component], min(30, 5 + len(table) // 15))
    categories = sort_levels(table["category"])
    for category, (_, color, marker, ls) in zip_styles(categories):
        values = table.loc[table["category"] == category, component]
        scatter.scatter(
            values.index + 1,
            values,
            s=np.clip(4000 / len(table), 2, 16),
            marker=marker,
            color=color,
            alpha=0.75,
            lw=0,
            label=escape_text(category),
            rasterized=len(table) > 2000,
        )
        counts = np.histogram(values, bins)[0]
        options = {"orientation": "horizontal", "color": color}
        histogram.stairs(counts, bins, fill=True, alpha=0.25, **options)
        histogram.stairs(counts, bins, ls=ls, lw=1.3, **options)
    for panel in panels:
        panel.axhline(0, color="black", lw=1)
    scatter.set(
        xlabel="Trial", ylabel=f"{escape_text(format_heading(component))} amplitude"
    )
    histogram.set(xlabel="Trials", ylim=scatter.get_ylim())
    handles = scatter.collections
    add_legend(scatter, "above left", handles=handles, ncols=4, fontsize=None)
    return finish_figure(figure, show)


@fill_doc
def plot_az_curves(
    table: pd.DataFrame,
    *,
    components: Mapping[str, Sequence[float]] | None = None,
    clusters: Sequence[Sequence[float]] = (),
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot Az over time for each session (Diaz et al., Figs 2b and 5a).

    Bold lines are means over subjects. Thin lines are single subjects: in each
    session or, if that would exceed 150 lines, averaged over sessions.

    Parameters
    ----------
    table : pandas.DataFrame
        ``subject``, ``session``, ``time`` and ``az``; and optionally ``threshold``
        and ``chance``, whose means are drawn.
    components : mapping | None
        Time ranges ``(start, end)`` to shade, by name.
    clusters : sequence of (float, float)
        Time ranges in which Az changes significantly with training.
    %(axes)s
    %(show_and_returns)s

    Examples
    --------
    >>> curve = {"time": [0.0, 0.2, 0.4], "az": [0.5, 0.7, 0.8]}
    >>> table = pd.DataFrame(curve).assign(subject="01", session="1")
    >>> figure = plot_az_curves(table, components={"late": (0.3, 0.6)})
    """
    table = require_columns(table, "subject", "session", "time", "az")
    figure, (panel,) = get_axes(axes, size=(7.4, 3.8))
    _draw_sessions(panel, table)
    references = table.reindex(columns=["time", "threshold", "chance"]).astype(float)
    means = references.groupby("time").mean()
    tmin, tmax = means.index[[0, -1]]
    if means["threshold"].notna().any():
        panel.plot(means["threshold"], ":", color="black", label="Threshold")
    panel.plot(means["chance"].fillna(0.5), color="0.4", lw=0.8, label="Chance")
    panel.axvline(0, color="0.4", lw=0.8)
    transform = panel.get_xaxis_transform()
    for name, time_range in (components or {}).items():
        start, end = np.clip(time_range, tmin, tmax)
        if start < end:
            panel.axvspan(start, end, color="0.93", zorder=0)
            x, text = (start + end) / 2, escape_text(format_heading(name))
            panel.text(x, 1.01, text, transform=transform, ha="center", va="bottom")
    for index, time_range in enumerate(clusters):
        (bar,) = panel.plot(time_range, [0.025, 0.025], "k|-", transform=transform)
        label = None if index else "Significant\nchange"
        bar.set(lw=4, ms=4, solid_capstyle="butt", label=label)
    if tmin < tmax:
        panel.set_xlim(tmin, tmax)
    panel.set(xlabel="Time (s)", ylabel="Az")
    add_legend(panel, "right")
    return finish_figure(figure, show)


def _draw_sessions(panel: Axes, table: pd.DataFrame) -> None:
    """Draw each session's Az, with a colorbar if there are more than ``COLORS``."""
    sessions = sort_levels(table["session"])
    in_legend = len(sessions) <= len(COLORS)
    wide = table.pivot_table("az", "time", ["session", "subject"], observed=True)
    show_subjects = table["subject"].nunique() > 1
    if show_subjects and wide.shape[1] > _MAX_SUBJECT_LINES:
        subject_means = table.pivot_table("az", "time", "subject", observed=True)
        panel.plot(subject_means, color="0.6", alpha=0.4, lw=0.5)
    for session, style in zip_styles(sessions):
        if show_subjects and wide.shape[1] <= _MAX_SUBJECT_LINES:
            panel.plot(wide[session], color=style.color, alpha=0.2, lw=0.5)
        mean, marker = wide[session].mean(axis=1), "o" if len(wide) == 1 else ""
        (line,) = panel.plot(mean, color=style.color, lw=0.9, marker=marker, zorder=3)
        if in_legend:
            label = f"Session {escape_text(session)}" if len(sessions) > 1 else "Az"
            line.set(ls=LINES[style.level_index % 3], lw=2, label=label)
    if not in_legend:
        colormap = ListedColormap([style.color for _, style in zip_styles(sessions)])
        mappable = ScalarMappable(Normalize(-0.5, len(sessions) - 0.5), colormap)
        inset = panel.inset_axes((1.04, 0, 0.025, 0.62))
        bar = panel.figure.colorbar(mappable, cax=inset, label="Session")
        ticks = np.linspace(0, len(sessions) - 1, 5).round().astype(int).tolist()
        bar.set_ticks(ticks, labels=[escape_text(sessions[tick]) for tick in ticks])


@fill_doc
def plot_gain_schematic(
    *, axes: Sequence[Axes] | None = None, show: bool = True
) -> Figure:
    """Plot how gain and noise each reduce class overlap (Diaz et al., Fig. 3a).

    Parameters
    ----------
    axes : sequence of matplotlib.axes.Axes | None
        Two axes: for the gain increase and for the noise reduction.
    %(show_and_returns)s

    Examples
    --------
    >>> figure = plot_gain_schematic()
    """
    figure, panels = get_axes(axes, 2, (3.6, 2.6), sharey=True)
    y = np.linspace(-5, 5, 301)
    # Each (mean, SD) doubles d′ from (0.9, 1), so Az alone cannot distinguish them.
    changes = {
        "More gain: means move apart": (1.8, 1),
        "Less noise: spread shrinks": (0.9, 0.5),
    }
    for panel, (title, after) in zip(panels, changes.items(), strict=True):
        curves = ("Before", (0.9, 1), "--", 1), ("After", after, "-", 2)
        for label, (mean, sd), ls, lw in curves:
            for sign, color in zip((-1, 1), COLORS, strict=False):
                density = np.exp(-0.5 * ((y - sign * mean) / sd) ** 2) / sd
                panel.plot(y, density, ls, color=color, lw=lw)
            panel.plot([], [], ls, color="black", label=label)
        panel.set(xlabel="Amplitude", xticks=[0], yticks=[], ylim=(0, 2.1))
        panel.set_title(title, fontsize="medium")
    panels[0].set_ylabel("Share of trials")
    add_legend(panels[0])
    return finish_figure(figure, show)
