"""The contents of a report's sections, before they are rendered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import viz
from .._frames import list_factors
from ._findings import Hypothesis

SUBJECT_LINES_NOTE = " Faint lines are subjects."
MEAN_LINES_NOTE = " Means with standard errors; faint lines are subjects."
GEOMETRIC_MEAN_LINES_NOTE = MEAN_LINES_NOTE.replace("Means", "Geometric means")
POINTS_NOTE = " Points are subjects; bars are the mean's 95% interval."
_MAX_SESSION_FIGURES = 4


@dataclass(frozen=True)
class FigureBlock:
    """A figure that is drawn on demand.

    Parameters
    ----------
    name : str
        Part of its file name.
    draw : callable
        Takes ``show``, and returns the figure.
    caption, group_note : str
        The caption, and its continuation for a figure of several subjects.
    hypotheses : list of Hypothesis
        Those for which `StudyResults.plot_finding` returns this figure.
    """

    name: str
    draw: Callable[..., Any]
    caption: str
    group_note: str = ""
    hypotheses: Sequence[Hypothesis] = ()


@dataclass(frozen=True, kw_only=True)
class TextBlock:
    """Any of a heading, a paragraph, a list, links by their text, and a table."""

    heading: str = ""
    text: str = ""
    bullets: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Caution:
    """A warning about the data, which is shown beside the findings."""

    text: str


type Block = FigureBlock | TextBlock | Caution
type Blocks = Iterator[Block]


class SessionPlot(NamedTuple):
    """A column that is plotted by session, optionally with a panel per group."""

    column: str
    ylabel: str
    hypotheses: Sequence[Hypothesis] = ()
    by_group: bool = False

    def make_block(
        self, name: str, table: pd.DataFrame, caption: str, hue: str | None = None
    ) -> FigureBlock:
        """Return the figure of ``table``, with a line for each level of ``hue``."""
        plot = viz.plot_by_group if self.by_group else viz.plot_by_session
        draw = partial(plot, table, self.column, hue=hue, ylabel=self.ylabel)
        return FigureBlock(name, draw, caption, MEAN_LINES_NOTE, self.hypotheses)


def select_hue(table: pd.DataFrame, *columns: str) -> str | None:
    """Return the first of ``columns`` that has two levels or more."""
    return next(iter(list_factors(table, *columns)), None)


def make_topography_block(
    name: str, evokeds: Sequence[Any], titles: Sequence[str], caption: str
) -> FigureBlock:
    """Return the figure with a map for each of ``evokeds``, which have one sample."""
    values = np.array([evoked.data[:, 0] for evoked in evokeds])
    draw = partial(viz.plot_topographies, values, evokeds[0].info, titles=titles)
    caption += " The scale is activity per SD of the amplitude."
    return FigureBlock(name, draw, caption)


def limit_sessions(items: Any) -> list[Any]:
    """Keep the items of up to four sessions, or else the first and the last."""
    items = list(items)
    return items if len(items) <= _MAX_SESSION_FIGURES else [items[0], items[-1]]
