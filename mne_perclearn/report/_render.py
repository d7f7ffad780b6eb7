"""Render blocks as HTML through Jinja2, which escapes all text."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache, partial
from io import BytesIO
from typing import Any

import jinja2
import mne
import pandas as pd

from .._files import MISSING
from .._wording import format_number
from ..analyses._blocks import Block, FigureBlock

_MAX_ROWS = 300


def render_report(
    title: str, sections: Mapping[str, Sequence[Block]], has_many_subjects: bool
) -> tuple[mne.Report, dict[str, bytes]]:
    """Return the page, and each of its figures as SVG by name."""
    report, figures = mne.Report(title=title), dict[str, bytes]()
    report.add_custom_css(_get_environment().get_template("style.css").render())
    render = partial(render_section, has_many_subjects=has_many_subjects)
    for heading, blocks in sections.items():
        svgs = {b.name: render_figure(b) for b in blocks if isinstance(b, FigureBlock)}
        images = {name: base64.b64encode(svg).decode() for name, svg in svgs.items()}
        figures |= svgs
        if blocks:
            tag = "".join(filter(str.isalnum, heading.split()[0].lower()))
            report.add_html(render(blocks, images=images), heading, tags=(tag,))
    return report, figures


def render_section(blocks: Sequence[Block], **variables: Any) -> str:
    """Return the HTML of some blocks."""
    template = _get_environment().get_template("section.html")
    return template.render(blocks=blocks, **variables)


def render_figure(block: FigureBlock) -> bytes:
    """Draw a figure as SVG, with the same bytes for the same data."""
    import matplotlib.pyplot as plt

    with plt.ioff():
        figure = block.draw(show=False)
    # Saving would draw the whole figure once more, only to compute its layout.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    buffer = BytesIO()
    with plt.rc_context({"svg.hashsalt": block.name}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    plt.close(figure)
    return buffer.getvalue()


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_table"] = _format_table
    return environment


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the first rows to text, without the columns that are blank throughout."""
    is_blank = table.isna() | table.isin([MISSING])
    table = table.astype(object).mask(is_blank, "").loc[:, ~is_blank.all()]
    table = table.head(_MAX_ROWS).map(_format_cell)
    return table.rename(columns=lambda name: str(name).replace("_", " "))


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_number(value) if isinstance(value, float) else str(value)
