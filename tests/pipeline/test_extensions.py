"""Another package's analysis, and the scope of a step's cache key."""

import os
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import mne_perclearn as pl
from mne_perclearn.analyses._registry import load_analyses
from mne_perclearn.pipeline._cache import list_modules
from mne_perclearn.pipeline._graph import list_steps
from mne_perclearn.steps import EPOCHS, Output, OutputSpec, define_step

EXAMPLE = Path(__file__).parents[2] / "examples" / "65_add_an_analysis.py"
PACKAGE = Path(pl.__file__).parent
COLUMNS = ["subject", "session", "category", "strength", "choice", "response_time"]
PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "variability"
version = "1"
entry-points."mne_perclearn.analyses".variability = "variability:VariabilityAnalysis"
"""


def test_an_installed_analysis_is_in_the_report(convert_table, tmp_path, monkeypatch):
    assert len(EXAMPLE.read_text("utf-8").splitlines()) < 100
    project, site = tmp_path / "project", tmp_path / "site"
    project.mkdir()
    shutil.copy(EXAMPLE, project / "variability.py")
    (project / "pyproject.toml").write_text(PYPROJECT)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"],
        cwd=project,
        check=True,
    )
    shutil.unpack_archive(next(project.glob("dist/*.whl")), site, "zip")
    trials = pl.simulation.simulate_trials(5, 2, 200)[COLUMNS]
    # The planted truth: the second session's times vary half as much.
    rng, scale = np.random.default_rng(0), np.where(trials["session"] == "1", 0.1, 0.05)
    trials["response_time"] = rng.normal(1, scale)
    dataset = convert_table(trials)
    dataset.run_pipeline()
    monkeypatch.syspath_prepend(site)
    assert {unit for _, unit, _ in dataset.run_pipeline(None, "group").done} == {
        "group"
    }
    text = dataset.read_report_text()
    assert "The variability of response times fell with training" in text
    assert "interquartile range of response times was tested" in text
    results = pl.read_study_results(dataset.root)
    finding = results.findings.set_index("hypothesis").loc["response_variability"]
    assert finding["lower"] < -50 < finding["upper"]
    assert (dataset.root / "docs/figures/group_response_variability.svg").exists()
    figure = results.plot_finding("response_variability", show=False)
    assert figure.axes[0].get_ylabel() == "Interquartile range (s)"


def test_an_analysis_with_its_own_step_runs_in_memory():
    power = OutputSpec("session", "power", "stats.tsv", "Mean power.")

    @define_step(
        "power", "Power", "session", inputs=[EPOCHS["stimulus"]], outputs=[power]
    )
    def compute_power(context):
        epochs = context.load_value(EPOCHS["stimulus"])
        yield Output(
            power, epochs.metadata.iloc[:1, :0].assign(power=epochs.get_data().var())
        )

    class PowerAnalysis(pl.Analysis):
        title, required_inputs = "Power", (power,)

        def test_hypotheses(self, summary, data):
            values = summary.set_index("subject")["power"]
            test = pl.stats.compute_t_test(values, "power", "mean")
            yield pl.analyses.Hypothesis("power", statement="there is power").bind_test(
                test
            )

    trials = pl.simulation.simulate_trials(3, 1, 40)
    epochs = [
        pl.simulation.simulate_epochs(rows, n_channels=8, sfreq=50)
        for _, rows in trials.groupby("subject")
    ]
    config = {"analysis": {"n_permutations": 0, "step": 0.1}}
    results = pl.analyze_study(
        trials, epochs[:2], config=config, analyses=[PowerAnalysis()]
    )
    finding = results.findings.set_index("hypothesis").loc["power"]
    assert finding["estimate"] == pytest.approx(
        np.mean([e.get_data().var() for e in epochs[:2]]), abs=0
    )
    assert "without sub-03: no recording" in finding["sentence"]
    assert results.plot_finding("power", show=False).axes[0].has_data()


def test_an_unsupported_analysis_is_listed_and_a_faulty_one_raises():
    analysis = runpy.run_path(str(EXAMPLE))["VariabilityAnalysis"]
    trials = pl.simulation.simulate_trials(2, 2, 40)[COLUMNS]
    results = pl.analyze_study(
        trials.drop(columns="response_time"), analyses=[analysis]
    )
    assert results.not_run[analysis.title] == "the trials have no response time"
    analysis.test_hypotheses = lambda self, summary, data: summary["absent"]
    with pytest.raises(KeyError, match="absent"):
        pl.analyze_study(trials, analyses=[analysis])


def test_an_edit_invalidates_only_the_steps_that_use_the_module(tmp_path):
    package = shutil.copytree(
        PACKAGE,
        tmp_path / "mne_perclearn",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    script = """
import sys
from pathlib import Path
from mne_perclearn import io
from mne_perclearn.analyses._registry import load_analyses
from mne_perclearn.pipeline._cache import hash_software
from mne_perclearn.pipeline._graph import list_steps
steps = list_steps(io.Study(), load_analyses())
for name in sys.argv[1:]:
    before = hash_software(steps)
    Path(name).write_bytes(Path(name).read_bytes() + b"# An edit.\\n")
    print(*(key for key, value in hash_software(steps).items() if value != before[key]))
"""
    reports = {"subjectreport", "groupreport"}
    expected = {
        "cli.py": set(),
        "io/convert/_convert.py": set(),
        "simulation/_eeg.py": set(),
        "viz/_style.py": reports,
        "analyses/_gain.py": reports | {"statistics"},
        "analyses/_staircase.py": reports | {"statistics", "staircase"},
        "steps/_learning.py": reports | {"statistics", "learning"},
    }
    command = [sys.executable, "-c", script, *(package / name for name in expected)]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert [set(line.split()) for line in output.splitlines()] == [*expected.values()]


def test_steps_declare_every_module_that_they_call(raw_dataset):
    config = {"analysis": {"contrasts": {"fast": {"by": "response_time < 0.65"}}}}
    study = pl.io.find_study(raw_dataset.bids, raw_dataset.make_config(**config))
    steps = {step.identifier: step for step in list_steps(study, load_analyses())}
    called = {identifier: set() for identifier in steps}
    stack = []  # Each frame that switches recording, with its step or else None.

    def record_call(frame, event, argument):
        path = frame.f_code.co_filename
        if event == "return" and stack and stack[-1][0] is frame:
            stack.pop()
        elif event == "call" and frame.f_code.co_qualname == "StepContext.run_step":
            stack.append((frame, frame.f_locals["self"].step.identifier))
        elif event == "call" and stack and stack[-1][1]:
            # Imports and the store's reading and writing are not the step's work.
            if path.startswith(("<frozen importlib", pipeline_directory)):
                stack.append((frame, None))
            else:
                called[stack[-1][1]].add(path)

    pipeline_directory = str(PACKAGE / "pipeline")
    sys.setprofile(record_call)
    try:
        raw_dataset.run_pipeline(participant_label="01", settings=config)
    finally:
        sys.setprofile(None)
    for identifier, files in called.items():
        origins = [
            Path(find_spec(m, "mne_perclearn").origin)
            for m in list_modules(steps[identifier])
        ]
        declared = [p.parent if p.name == "__init__.py" else p for p in origins]
        paths = {path for path in map(Path, files) if path.is_relative_to(PACKAGE)}
        undeclared = {p for p in paths if not any(map(p.is_relative_to, declared))}
        assert paths and not undeclared, (identifier, undeclared)
