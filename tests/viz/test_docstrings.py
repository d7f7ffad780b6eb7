"""The shared numpydoc entries are filled in."""

import inspect
import re

import pytest

from mne_perclearn import behavior, decoding, preprocessing, viz

PLOTS = [
    *(getattr(viz, name) for name in viz.__all__),
    behavior.PsychometricFunction.plot,
    behavior.UncertaintyModel.plot,
    decoding.Discrimination.plot,
    decoding.ForwardModel.plot_topomap,
    decoding.Generalization.plot,
    decoding.Transfer.plot,
    preprocessing.EOGCalibrationRegressor.plot,
]


@pytest.mark.parametrize("plot", PLOTS, ids=lambda plot: plot.__qualname__)
def test_plot_documents_every_parameter(plot):
    entries = re.findall(r"^(\w[\w, ]*) : ", plot.__doc__, re.MULTILINE)
    expected = [name for name in inspect.signature(plot).parameters if name != "self"]
    assert ", ".join(entries).split(", ") == expected
    assert "\nReturns\n-------\n" in plot.__doc__
