"""Axes, line styles, labels and legends that all figures share."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette stays distinct with colour-blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
LINES = ("-", "--", "-.", ":")
_LEGEND_POSITIONS: dict[str, dict[str, Any]] = {
    "inside": {},
    "right": dict(loc="upper left", bbox_to_anchor=(1, 1)),
    "above": dict(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2),
    "above left": dict(loc="lower left", bbox_to_anchor=(0, 1), ncols=2),
    "below": dict(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2),
}


class Style(NamedTuple):
    """The appearance of one level of a factor, and the level's index."""

    level_index: int
    color: Any
    marker: str
    ls: str


def zip_styles(items: Sequence[Any]) -> Iterator[tuple[Any, Style]]:
    """Pair each item with a style; use viridis if there are more than ``COLORS``."""
    scale = plt.get_cmap("viridis")(np.linspace(0, 0.9, len(items)))
    for index, item in enumerate(items):
        color = COLORS[index] if len(items) <= len(COLORS) else scale[index]
        marker, ls = MARKERS[index % len(MARKERS)], LINES[index % len(LINES)]
        yield item, Style(index, color, marker, ls)


def escape_text(text: object) -> str:
    """Escape ``$``, so that matplotlib does not parse ``text`` as mathtext."""
    return str(text).replace("$", r"\$")


def get_axes(
    axes: Axes | Sequence[Axes] | None,
    n_panels: int = 1,
    size: tuple[float, float] = (4.6, 3.4),
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """Return ``axes``, or a row of ``n_panels`` new ones of ``size`` inches each."""
    if axes is None:
        figure = plt.figure(figsize=(size[0] * n_panels, size[1]), layout="constrained")
        axes = figure.subplots(1, n_panels, **options)
    panels = list(np.ravel(np.array(axes, dtype=object)))
    if len(panels) != n_panels:
        raise ValueError(f"axes must have length {n_panels}, got {len(panels)}.")
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return panels[0].figure, panels


def add_legend(panel: Axes, position: str = "inside", **options: Any) -> None:
    """Add a frameless legend at ``position``; ``options`` go to ``Axes.legend``."""
    defaults = dict(frameon=False, fontsize="small") | _LEGEND_POSITIONS[position]
    panel.legend(**defaults | options)


def finish_figure(figure: Figure, show: bool) -> Figure:
    """Show the figure if ``show`` and the backend is interactive, and return it."""
    if show and figure.canvas.required_interactive_framework is not None:
        plt.show()
    return figure
