"""The package works when neither its install nor the home directory is writable."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import mne
import pytest

import mne_perclearn

FIT_MODELS = """
import json
import numpy as np
import mne_perclearn as pl

rng = np.random.default_rng(0)
x = rng.normal(size=60)
y = 1 * (rng.normal(x) > 0)
epochs = pl.simulation.simulate_epochs(pl.simulation.simulate_trials(1, 1)[:60])
decoder = pl.SlidingLogisticDiscriminator(step=0.2)
data = dict(x=x, y=y, subject=np.arange(60) % 5)
estimates = [
    *pl.cross_val_discriminate(decoder, epochs, y, n_permutations=20).az,
    *pl.LearningModel().fit(x, y).predict_proba(x, y)[:, 1],
    *pl.PsychometricFunction().fit(x, y).predict_proba(x)[:, 1],
    *pl.stats.fit_mixed_model("y ~ x", data, groups="subject", re_formula="1").params,
]
"""


pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="HOME does not set numba's cache path on Windows"
)


@pytest.fixture
def run_read_only(tmp_path):
    """A function that runs Python on copies of the package and MNE; returns stdout."""
    for package in mne_perclearn, mne:
        source, copy = Path(package.__file__).parent, tmp_path / package.__name__
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
        # Root ignores permission bits, but cannot create a directory over a file.
        for module in list(copy.rglob("__init__.py")):
            (module.parent / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    prefixes = ("XDG_", "NUMBA_CACHE", "MPLCONFIGDIR", "MNE_")
    env = {k: v for k, v in os.environ.items() if not k.startswith(prefixes)}
    env |= dict(HOME=str(home), PYTHONPATH=str(tmp_path))

    def run_python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env)

    return run_python


def test_models_fit_without_a_cache_directory(run_read_only, tmp_path):
    script = FIT_MODELS + "print(json.dumps([pl.__file__, estimates]))"
    module_path, estimates = json.loads(run_read_only("-c", script).splitlines()[-1])
    assert Path(module_path).is_relative_to(tmp_path)
    assert not list(tmp_path.rglob("*.nbi"))
    exec(FIT_MODELS, expected := {})
    assert estimates == pytest.approx(expected["estimates"])


def test_convert_works_without_a_cache_directory(run_read_only, tmp_path):
    source = Path(__file__).parents[1] / "bids_examples" / "facecar" / "source"
    run_read_only("-m", "mne_perclearn.cli", "convert", source, "bids", "--n-jobs", "2")
    recordings = list((tmp_path / "bids").rglob("*_eeg.vhdr"))
    assert len(recordings) == len(list(source.rglob("*.vhdr"))) > 0
