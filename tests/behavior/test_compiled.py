"""A new process loads compiled code from disk, also from a read-only install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mne_perclearn

FIT_ALL_MODELS = """
import numpy as np
from mne_perclearn import behavior, stats

rng = np.random.default_rng(0)
x = rng.normal(size=200)
y = 1 * (rng.normal(x) > 0)
for kind in behavior.LEARNING_KINDS:
    behavior.LearningModel(kind).fit(x, y).simulate(x)
behavior.PsychometricFunction().fit(x, y)
behavior.UncertaintyModel().fit(np.column_stack([x, np.resize([0.2, 0.5, 1], 200)]), y)
data = dict(x=x, y=y, id=np.arange(200) % 5)
for family in "gaussian", "binomial":
    stats.fit_mixed_model("y ~ x", data, groups="id", re_formula="x", family=family)
"""
FIT_PSYCHOMETRIC = """
from mne_perclearn import PsychometricFunction
PsychometricFunction().fit([1, 2, 3, 4], [0, 1, 0, 1])
"""
COUNT_COMPILATIONS = """
import sys
from numba.core.event import install_recorder
with install_recorder("numba:compile") as recorder:
    exec(sys.argv[1])
print(len(recorder.buffer))
"""


def count_compilations(code, **options):
    return int(
        subprocess.check_output(
            [sys.executable, "-c", COUNT_COMPILATIONS, code], **options
        )
    )


def test_second_process_loads_from_cache():
    exec(FIT_ALL_MODELS, {})
    assert count_compilations(FIT_ALL_MODELS) == 0


@pytest.mark.skipif(
    sys.platform == "win32", reason="HOME does not move numba's cache on Windows"
)
def test_read_only_install_uses_user_cache_directory(tmp_path):
    copy, home = tmp_path / "mne_perclearn", tmp_path / "home"
    source = Path(mne_perclearn.__file__).parent
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # A regular file at the directory's path makes it unwritable, even for root.
    (copy / "behavior" / "__pycache__").touch()
    env = os.environ | dict(
        HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR=""
    )
    assert count_compilations(FIT_PSYCHOMETRIC, cwd=tmp_path, env=env) > 0
    assert count_compilations(FIT_PSYCHOMETRIC, cwd=tmp_path, env=env) == 0
