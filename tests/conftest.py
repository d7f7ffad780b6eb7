import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import mne
import pytest
from hypothesis import settings

matplotlib.use("Agg")
mne.set_log_level("WARNING")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public recordings and logs."""
    if directory := os.environ.get("MNE_PERCLEARN_TEST_DATA"):
        return Path(directory)
    abort_test = (
        pytest.fail if os.environ.get("MNE_PERCLEARN_REQUIRE_DATA") else pytest.skip
    )
    abort_test("MNE_PERCLEARN_TEST_DATA is not set")


@pytest.fixture(scope="session")
def reference():
    """The directory of outputs of lme4, SPM, psignifit, Psychtoolbox and afex."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def bids_errors():
    """A function that returns the official validator's errors for a dataset."""
    search_path = os.pathsep.join(
        [str(Path(sys.executable).parent), *os.get_exec_path()]
    )
    program = shutil.which("bids-validator-deno", path=search_path)

    def list_errors(root):
        process = subprocess.run(
            [program, str(root), "--format", "json", "--max-rows", "-1"],
            capture_output=True,
            env={**os.environ, "DENO_NO_UPDATE_CHECK": "1"},
        )
        issues = json.loads(process.stdout)["issues"]["issues"]
        return [issue for issue in issues if issue["severity"] == "error"]

    return list_errors
