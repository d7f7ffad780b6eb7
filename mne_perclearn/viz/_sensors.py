"""Figures of sensor data: evoked responses and topographies."""

from collections.abc import Mapping, Sequence
from statistics import mode

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._errors import InputError
from ._docs import fill_doc
from ._style import COLORS, add_legend, escape_text, finish_figure, get_axes, zip_styles
from ._tables import format_heading

_UNITS = {"eeg": (1e6, "µV"), "mag": (1e15, "fT"), "grad": (1e13, "fT/cm")}


@fill_doc
def plot_erps(
    evokeds_data: Mapping[str, ArrayLike],
    times: ArrayLike,
    info: mne.Info,
    *,
    axes: Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Plot each category's evoked response, and its global field power.

    The channel shown is the one where the categories differ most. It is selected
    on the plotted data, so that difference is biased. Of mixed channel types, the
    first of EEG, magnetometers and gradiometers is shown.

    Parameters
    ----------
    evokeds_data : mapping of array-like, shape (n_channels, n_times)
        Each category's average, in MNE's units.
    times : array-like, shape (n_times,)
        The sample times in seconds.
    info : mne.Info
        The channels.
    axes : sequence of matplotlib.axes.Axes | None
        Two axes: for the channel and for the global field power.
    %(show_and_returns)s

    Examples
    --------
    >>> from mne_perclearn.simulation import simulate_epochs, simulate_trials
    >>> epochs = simulate_epochs(simulate_trials(1, 1, 40))
    >>> data = {c: epochs[f"category == '{c}'"].average().data for c in ("car", "face")}
    >>> figure = plot_erps(data, epochs.times, epochs.info)
    """
    times, data = np.asarray(times), np.array(list(evokeds_data.values()))
    if data.shape[1:] != (info["nchan"], len(times)):
        raise InputError(
            f"Each array in evokeds_data must have shape ({info['nchan']}, "
            f"{len(times)}), to match info and times; got {data.shape[1:]}."
        )
    types = np.where(np.isin(info.ch_names, info["bads"]), "", info.get_channel_types())
    ch_type = next((name for name in _UNITS if name in types), None)
    if ch_type is None:
        raise InputError("info has no EEG or MEG channel that is not marked bad.")
    scale, unit = _UNITS[ch_type]
    data = scale * data[:, types == ch_type]
    # Remove each curve's mean: without a baseline, drift would select the channel.
    centered = data - data.mean(axis=2, keepdims=True)
    contrast = centered.var(axis=0) if len(data) > 1 else centered[0] ** 2
    pick = contrast.mean(axis=1).argmax()
    # The SD over channels is independent of the EEG reference; MEG uses the RMS.
    power = data.std(axis=1) if ch_type == "eeg" else np.sqrt((data**2).mean(axis=1))
    channel = escape_text(np.array(info.ch_names)[types == ch_type][pick])
    reason = "largest difference" if len(data) > 1 else "largest response"
    figure, panels = get_axes(axes, 2, (4.2, 3.2))
    contents = {f"{channel} ({reason})": data[:, pick], "Global field power": power}
    for panel, (title, curves) in zip(panels, contents.items(), strict=True):
        for name, (index, color, _, ls) in zip_styles(list(evokeds_data)):
            panel.plot(times, curves[index], ls, color=color, label=escape_text(name))
        panel.axhline(0, color="0.4", lw=0.8)
        panel.axvline(0, color="0.4", lw=0.8)
        panel.set(xlabel="Time (s)", ylabel=unit, xlim=(times[0], times[-1]))
        panel.set_title(title, fontsize="medium")
    add_legend(panels[1], "right", handles=panels[1].lines[: len(data)], fontsize=None)
    return finish_figure(figure, show)


@fill_doc
def plot_topographies(
    values: ArrayLike,
    info: mne.Info,
    *,
    titles: Sequence[str] | None = None,
    ch_type: str | None = None,
    units: bool = True,
    axes: Axes | Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Plot scalp maps on one scale, or bars if too few channels have positions.

    Parameters
    ----------
    values : array-like, shape (n_maps, n_channels)
        In volts or teslas.
    info : mne.Info
        The channels.
    titles : sequence of str | None
        One title per map.
    ch_type : str | None
        The type of channel to draw. By default EEG, else magnetometers, else the
        most frequent type.
    units : bool
        If False, the values have no unit, and each map is scaled to a peak of 1.
    axes : sequence of matplotlib.axes.Axes | None
        The axes to draw on, one per map.
    %(show_and_returns)s
    """
    types = info.get_channel_types()
    ch_type = ch_type or next((t for t in ("eeg", "mag") if t in types), mode(types))
    picks = np.flatnonzero(np.equal(types, ch_type))
    if not len(picks):
        raise InputError(f"ch_type {ch_type!r} is not in info: {sorted(set(types))}.")
    maps, info = np.atleast_2d(np.asarray(values))[:, picks], mne.pick_info(info, picks)
    factor, unit = _UNITS.get(ch_type, (1.0, "Units of the data"))
    if units:
        maps = maps * factor
    else:
        maps, unit = maps / np.abs(maps).max(axis=1, keepdims=True), "Relative to peak"
    vmax = float(np.abs(maps).max()) or 1.0
    positions = np.array([channel["loc"][:3] for channel in info["chs"]])
    has_position = np.isfinite(positions).all(axis=1) & positions.any(axis=1)
    if has_position.sum() < max(8, len(picks) / 2):
        size = (max(2.6, 0.14 * len(picks)), 2.8)
        figure, panels = get_axes(axes, len(maps), size=size, sharey=True)
        for panel, row in zip(panels, maps, strict=True):
            panel.bar(list(map(escape_text, info.ch_names)), row, color=COLORS[0])
            panel.axhline(0, c="0.3", lw=0.8)
            panel.tick_params("x", rotation=90, labelsize="small")
        panels[0].set_ylabel(unit)
    else:
        figure, panels = get_axes(axes, len(maps), size=(2.1 + 1 / len(maps), 2.4))
        for panel, row in zip(panels, maps, strict=True):
            image, _ = mne.viz.plot_topomap(
                row[has_position],
                mne.pick_info(info, np.flatnonzero(has_position)),
                axes=panel,
                cmap="RdBu_r",
                vlim=(-vmax, vmax),
                contours=0,
                show=False,
            )
        figure.colorbar(image, ax=panels, label=unit, shrink=0.7)
    for panel, title in zip(panels, titles or (), strict=False):
        panel.set_title(escape_text(title), fontsize="medium")
    return finish_figure(figure, show)


@fill_doc
def plot_eye_patterns(
    patterns: Mapping[str, ArrayLike],
    info: mne.Info,
    *,
    axes: Sequence[Axes] | None = None,
    show: bool = True,
) -> Figure:
    """Plot the patterns that are projected out of the data.

    Parameters
    ----------
    patterns : mapping of array-like, shape (n_channels,)
        The pattern of each artefact type. Its scale is arbitrary.
    info : mne.Info
        The channels.
    axes : sequence of matplotlib.axes.Axes | None
        The axes to draw on, one per pattern.
    %(show_and_returns)s
    """
    values = np.array(list(patterns.values()))
    titles = [format_heading(name) for name in patterns]
    return plot_topographies(
        values, info, titles=titles, units=False, axes=axes, show=show
    )
