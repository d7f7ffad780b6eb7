"""The figures of Diaz et al. plot their input data on the given axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from mne_perclearn import InputError, viz


@pytest.fixture
def az_table():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [list("abcd"), ["2", "10"], [0.0, 0.1, 0.2]],
        names=["subject", "session", "time"],
    )
    return pd.DataFrame({"az": rng.uniform(0.4, 0.9, len(index))}, index).reset_index()


def get_ydata(axes):
    return [np.asarray(line.get_ydata(), float) for line in axes.lines]


def has_line(axes, values):
    lines = get_ydata(axes)
    return any(len(y) == len(values) and np.allclose(y, values) for y in lines)


def test_curves_show_each_subject_and_the_mean(az_table):
    _, axes = plt.subplots()
    assert viz.plot_az_curves(az_table, axes=axes, show=False) is axes.figure
    last_session = az_table[az_table["session"] == "10"]
    assert has_line(axes, last_session.groupby("time")["az"].mean())
    assert has_line(axes, last_session.loc[last_session["subject"] == "c", "az"])


def test_sessions_are_in_numeric_order(az_table):
    peaks = az_table[az_table["time"] == 0.1]
    axes = viz.plot_by_session(peaks, "az", show=False).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "10"]
    assert has_line(axes, peaks.groupby("session")["az"].mean()[["2", "10"]])


def test_labels_are_not_parsed_as_mathtext(az_table):
    az_table["session"] = az_table["session"].replace({"2": r"$\frac$"})
    figure = viz.plot_by_session(az_table, "az", show=False)
    figure.canvas.draw()
    assert any("frac" in label.get_text() for label in figure.axes[0].get_xticklabels())


def test_missing_column_or_wrong_axes_count_raises(az_table):
    with pytest.raises(InputError, match="missing the required columns az"):
        viz.plot_discrimination(az_table.drop(columns="az"), show=False)
    with pytest.raises(ValueError, match="axes must have length 2"):
        viz.plot_gain_schematic(axes=plt.subplots()[1], show=False)
