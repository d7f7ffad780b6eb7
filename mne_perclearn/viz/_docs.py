"""The numpydoc entries that all plotting functions and methods share."""

import re
from collections.abc import Callable

_ENTRIES = {
    "axes": """\
axes : matplotlib.axes.Axes | None
    The axes to draw on.""",
    "axes_per_group": """\
axes : matplotlib.axes.Axes | sequence of matplotlib.axes.Axes | None
    The axes to draw on, one per group.""",
    "show_and_returns": """\
show : bool
    Whether to show the figure.

Returns
-------
matplotlib.figure.Figure
    The figure.""",
}


def fill_doc[F: Callable](function: F) -> F:
    """Replace each ``%(name)s`` in the docstring with its entry, as MNE does."""
    docstring = function.__doc__ or ""  # None under python -OO
    function.__doc__ = re.sub(r"%\((\w+)\)s", lambda key: _ENTRIES[key[1]], docstring)
    return function
