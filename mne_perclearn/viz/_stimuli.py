"""Figures of the stimuli."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._errors import InputError
from ._docs import fill_doc
from ._style import escape_text, finish_figure, get_axes


@fill_doc
def plot_glass_patterns(
    patterns: Mapping[str, ArrayLike],
    *,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw Glass patterns in a row, white on black (Yang et al., Fig. 1).

    Parameters
    ----------
    patterns : dict
        Maps each title to its dots, shaped (n_dipoles, 2, 2).
    axes : Axes | list of Axes | None
        The axes to draw on, one per pattern.
    %(show_and_returns)s
    """
    figure, panels = _get_image_panels(list(patterns), axes)
    limit = 1.02 * max(np.abs(dots).max() for dots in patterns.values())
    for panel, dots in zip(panels, patterns.values(), strict=True):
        panel.plot(*np.reshape(dots, (-1, 2)).T, "wo", ms=1.2, mew=0)
        panel.set(facecolor="k", aspect=1, xlim=(-limit, limit), ylim=(-limit, limit))
    return finish_figure(figure, show)


@fill_doc
def plot_images(
    images: Mapping[str, ArrayLike],
    *,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Draw images in a row, on one grey scale.

    Parameters
    ----------
    images : dict
        Maps each title to its pixels, shaped (height, width).
    axes : Axes | list of Axes | None
        The axes to draw on, one per image.
    %(show_and_returns)s
    """
    figure, panels = _get_image_panels(list(images), axes)
    pixels = [np.asarray(image) for image in images.values()]
    vmin, vmax = min(map(np.min, pixels)), max(map(np.max, pixels))
    for panel, image in zip(panels, pixels, strict=True):
        panel.imshow(image, cmap="gray", vmin=vmin, vmax=vmax)
    return finish_figure(figure, show)


def _get_image_panels(
    titles: list[str], axes: Axes | Sequence[Axes] | None
) -> tuple[Figure, list[Axes]]:
    if not titles:
        raise InputError("patterns or images must have at least one item.")
    figure, panels = get_axes(axes, len(titles), size=(2.3, 2.7))
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(escape_text(title), size="medium")
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)
    return figure, panels
