"""The figures of Yang et al. plot their input data."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mne_perclearn import InputError, viz


def make_table(**factors):
    """Return six subjects in two groups, with a random ``y`` in every cell."""
    factors = dict(subject=list("abcdef"), session=["pre", "post"], **factors)
    table = pd.DataFrame(product(*factors.values()), columns=list(factors))
    return table.assign(
        session=pd.Categorical(table["session"], ["pre", "post"]),
        group=np.where(table["subject"] < "d", "one", "$two^$"),
        y=np.random.default_rng(0).lognormal(size=len(table)),
    )


def get_mean_lines(axes):
    """Return the error bars' mean lines by label."""
    return {bars.get_label(): bars.lines[0] for bars in axes.containers}


def get_subject_lines(axes):
    return [line for line in axes.lines if (line.get_alpha() or 1) < 0.5]


def test_schematic_plots_normal_densities():
    (axes,) = viz.plot_uncertainty_model(45, 7, [(30, 15)]).axes
    for line, (mean, sd) in zip(axes.lines, [(45, 7), (30, 15)], strict=True):
        np.testing.assert_allclose(
            line.get_ydata(), stats.norm.pdf(line.get_xdata(), mean, sd)
        )
    fixed = viz.plot_uncertainty_model(45, 0).axes[0].lines[0]
    assert list(fixed.get_xdata()) == [45, 45]


def test_group_panel_plots_means_and_subjects():
    table = make_table(condition=["x", "z"])
    figure = viz.plot_by_group(table, "y", hue="condition")
    figure.canvas.draw()
    axes = figure.axes[1]
    rows = table.query("group == 'one' and condition == 'z'")
    assert axes.get_title() == "Group: one"
    assert [label.get_text() for label in axes.get_xticklabels()] == ["pre", "post"]
    np.testing.assert_allclose(
        get_mean_lines(axes)["z"].get_ydata().astype(float),
        rows.groupby("session", observed=True)["y"].mean(),
    )
    assert len(get_subject_lines(axes)) == 3 * 2


def test_level_colors_match_across_groups_with_missing_levels():
    table = make_table(condition=["x", "z"]).query("group != 'one' or condition == 'z'")
    left, right = viz.plot_by_group(table, "y", hue="condition").axes
    assert (
        get_mean_lines(left)["z"].get_color() == get_mean_lines(right)["z"].get_color()
    )
    assert (
        get_mean_lines(left)["x"].get_color() != get_mean_lines(right)["z"].get_color()
    )


def test_psychometric_curves_average_the_subjects():
    table = make_table(feature=[1.0, 2.0, 3.0]).query("group == 'one'")
    table = table.assign(fitted=table["y"] / 10, observed=table["y"] / 20)
    (axes,) = viz.plot_psychometric_curves(table, table).axes
    expected = table.query("session == 'post'").groupby("feature")
    plotted = [line.get_ydata() for line in axes.lines if len(line.get_ydata())]
    for name in "fitted", "observed":
        assert any(np.allclose(y, expected[name].mean()) for y in plotted)
    assert len(get_subject_lines(axes)) == 3 * 2


def test_signal_uncertainty_plots_geometric_means_within_ylim():
    table = make_table(signal=[0.1, 0.5, 1.0])
    table["sigma"] = table["y"] * 250 * np.exp(-6 * table["signal"])
    axes = viz.plot_signal_uncertainty(table).axes[1]
    rows = table.query("group == 'one' and session == 'post'")
    plotted = get_mean_lines(axes)["post"].get_ydata().astype(float)
    np.testing.assert_allclose(
        plotted, rows.groupby("signal")["sigma"].agg(stats.gmean)
    )
    bottom, top = axes.get_ylim()
    assert bottom < plotted.min() and plotted.max() < top


def test_single_subject_criterion_has_intervals():
    table = make_table().query("subject == 'a'").assign(mu=[47, 45], delta=[11, 7])
    table = table.drop(columns="group").assign(delta_lower=[9, 6], delta_upper=[14, 8])
    left, right = viz.plot_criterion_uncertainty(table, boundary=45).axes
    np.testing.assert_allclose(
        right.collections[-1].get_segments(), [[[0, 9], [0, 14]], [[1, 6], [1, 8]]]
    )
    assert list(left.lines[-1].get_ydata()) == [45, 45]


def test_blocks_are_numbered_across_sessions_and_log_axis_has_ticks():
    table = make_table(block=[1, 2, 3]).drop(columns="group")
    table["y"] = 0.21 + table["y"] / 100
    _, axes = plt.subplots()
    viz.plot_block_curve(table, "y", log=True, axes=axes)
    assert list(get_mean_lines(axes)["post"].get_xdata()) == [4, 5, 6]
    bottom, top = axes.get_ylim()
    assert sum(bottom <= tick <= top for tick in axes.get_yticks()) >= 3


@pytest.mark.parametrize(
    "plot", [viz.plot_signal_uncertainty, viz.plot_criterion_uncertainty]
)
def test_missing_column_raises(plot):
    with pytest.raises(InputError, match="missing the required columns"):
        plot(make_table())


@pytest.mark.parametrize(
    "plot",
    [
        lambda table: viz.plot_by_session(table, "y"),
        lambda table: viz.plot_by_group(table, "y"),
        lambda table: viz.plot_block_curve(table, "y"),
        lambda table: viz.plot_psychometric_curves(table, table),
        viz.plot_signal_uncertainty,
        viz.plot_criterion_uncertainty,
    ],
    ids=["session", "group", "block", "psychometric", "signal", "criterion"],
)
def test_string_sessions_are_in_numeric_order(plot):
    y = np.array([0.9, 0.3, 0.5])
    table = pd.DataFrame(
        dict.fromkeys(["y", "observed", "fitted", "sigma", "mu", "delta"], y)
    ).assign(subject="a", session=["10", "1", "2"], block=1, feature=1.0, signal=0.5)
    table = table.assign(mu_lower=y - 0.1, mu_upper=y + 0.1)

    def render_pixels(sessions):
        figure = plot(table.assign(session=sessions))
        figure.canvas.draw()
        return np.array(figure.canvas.buffer_rgba())

    numeric = pd.Categorical(table["session"], ["1", "2", "10"])
    lexical = pd.Categorical(table["session"], ["1", "10", "2"])
    pixels = render_pixels(table["session"])
    assert np.array_equal(pixels, render_pixels(numeric))
    assert not np.array_equal(pixels, render_pixels(lexical))
