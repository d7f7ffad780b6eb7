"""Figures of the uncertainty models: schematic, fit and change with training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from . import _groups
from ._docs import fill_doc
from ._psychometric import draw_fit
from ._style import COLORS, LINES, add_legend, finish_figure, get_axes
from ._tables import order_levels, require_columns

# The largest ratio of the y limits: an unidentified SD would compress all the others.
_MAX_RANGE = 1e6


@fill_doc
def plot_uncertainty_model(
    mu: float = 45.0,
    delta: float = 7.0,
    percepts: Sequence[tuple[float, float]] = ((30.0, 15.0), (70.0, 5.0)),
    *,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Draw the distributions that a choice compares (Yang et al., Fig. 2).

    Parameters
    ----------
    mu, delta : float
        The criterion's mean and SD; an SD of 0 draws a fixed criterion.
    percepts : list of (float, float)
        Each stimulus's feature, and the SD of its percept.
    %(axes)s
    %(show_and_returns)s
    """
    figure, (panel,) = get_axes(axes, size=(6.4, 3.2))
    for index, (mean, sd) in enumerate([(mu, delta), *percepts]):
        name = f"Percept of {mean:.3g}, σ" if index else f"Criterion at {mean:.3g}, δ"
        color, ls = COLORS[index == 0], LINES[index % len(LINES)]
        if sd > 0:
            z = np.linspace(-3.5, 3.5, 201)
            x, density = mean + sd * z, np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi))
            panel.plot(x, density, color=color, ls=ls, label=f"{name} = {sd:.3g}")
            panel.fill_between(x, density, color=color, alpha=0.1, lw=0)
        else:
            panel.axvline(mean, color=color, ls=ls, label=f"{name} = 0")
    panel.set(xlabel="Feature", ylabel="Probability density", ylim=0)
    add_legend(panel)
    return finish_figure(figure, show)


@fill_doc
def plot_uncertainty_fit(
    points: pd.DataFrame,
    curves: pd.DataFrame,
    *,
    levels: ArrayLike,
    sigma: ArrayLike,
    delta: float | None = None,
    axes: Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw one fit at each signal level, and the fitted SDs.

    Parameters
    ----------
    points : DataFrame
        The ``observed`` proportion of positive choices by ``signal`` and ``feature``.
    curves : DataFrame
        Likewise, with ``fitted`` instead of ``observed``.
    levels, sigma : array-like, shape (n_levels,)
        The signal levels, and the percept's SD at each.
    delta : float | None
        The criterion's SD, where the model separates it.
    axes : list of Axes | None
        The two axes to draw on.
    %(show_and_returns)s
    """
    figure, (left, right) = get_axes(axes, 2)
    styles = _groups.get_level_styles(points["signal"])
    by_level = zip(points.groupby("signal"), curves.groupby("signal"), strict=True)
    for (signal, observed), (_, fitted) in by_level:
        draw_fit(left, observed, fitted, styles[signal])
    left.set(xlabel="Feature", ylabel="Share of positive choices")
    _groups.merge_legends([left], "Signal level")
    x, total_sd = np.asarray(levels), np.hypot(sigma, delta or 0.0)
    marker = "o" if len(x) <= 30 else None
    right.plot(x, total_sd, "k-", marker=marker, ms=4, label="Total")
    if delta is not None:
        right.plot(x, np.asarray(sigma), "--", color=COLORS[0], label="Percept, σ")
        line = np.full(len(x), delta or np.nan)
        right.plot(x, line, ":", color=COLORS[1], label=f"Criterion, δ = {delta:.3g}")
        add_legend(right)
    top = min(total_sd.max(), _MAX_RANGE * total_sd.min()) * 1.5
    _groups.set_log_scale(right, total_sd.min() / 3, top)
    right.set(xlabel="Signal level", ylabel="SD, in units of the feature")
    return finish_figure(figure, show)


@fill_doc
def plot_signal_uncertainty(
    table: pd.DataFrame,
    *,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw the percept's SD by signal level and session (Yang et al., Fig. 5).

    Geometric means with their standard errors are drawn over the single subjects.

    Parameters
    ----------
    table : DataFrame
        ``subject``, ``session``, ``signal`` and ``sigma``; optionally ``group``.
    %(axes_per_group)s
    %(show_and_returns)s
    """
    table = require_columns(table, "subject", "session", "signal", "sigma")
    figure, panels = _groups.get_group_panels(table, axes, "Signal uncertainty, σ")
    cells = [table[name] for name in ("group", "session", "signal") if name in table]
    means = np.exp(np.log(table["sigma"]).groupby(cells, observed=True).mean())
    top = min(table["sigma"].max() * 1.3, means.max() * 10)
    bottom = max(table["sigma"].min() / 1.3, means.min() / 3, top / _MAX_RANGE)
    _groups.draw_session_curves(panels, table["session"], "signal", "sigma", log=True)
    for panel in panels:
        _groups.set_log_scale(panel, bottom, top)
        panel.set_xlabel("Signal level")
    return finish_figure(figure, show)


@fill_doc
def plot_criterion_uncertainty(
    table: pd.DataFrame,
    *,
    boundary: float | None = None,
    axes: Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw the criterion's mean and SD by session (Yang et al., Fig. 6).

    Parameters
    ----------
    table : DataFrame
        ``subject``, ``session``, ``mu`` and ``delta``; optionally ``group``. For one
        subject, ``mu_lower``, ``mu_upper`` and the same for ``delta`` are drawn as
        intervals.
    boundary : float | None
        The true boundary between the categories.
    axes : list of Axes | None
        The two axes to draw on.
    %(show_and_returns)s
    """
    require_columns(table, "subject", "session", "mu", "delta")
    figure, (left, right) = get_axes(axes, 2)
    hue = "group" if "group" in table else None
    for panel, y, label in (
        (left, "mu", "Criterion's mean, μ"),
        (right, "delta", "Criterion uncertainty, δ"),
    ):
        _groups.draw_subject_means(panel, table, y, hue)
        panel.set_ylabel(label)
        if f"{y}_lower" in table and table["subject"].nunique() == 1:
            rows = table.sort_values("session", key=order_levels)
            limits = rows[[f"{y}_lower", f"{y}_upper"]].where(rows[y].notna(), axis=0)
            panel.vlines(range(len(rows)), *limits.to_numpy().T, color=COLORS[0])
    if hue:
        _groups.merge_legends([left, right], "Group")
    if boundary is not None:
        left.axhline(boundary, color="0.4", ls=":", lw=1)
        text = left.text(0.01, boundary, "Boundary", va="bottom", size="small")
        text.set_transform(left.get_yaxis_transform())
    return finish_figure(figure, show)
