"""The example sources convert to the example datasets, which are valid and run."""

import json
from pathlib import Path

import pytest

from mne_perclearn import convert_to_bids, io, run_pipeline

EXAMPLES = Path(__file__).parents[1] / "bids_examples"
REGENERATION_HINT = "If the change is intended, run python bids_examples/make.py."


def read_contents(root):
    files = {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file()
    }
    description = json.loads(files["dataset_description.json"])
    del description["GeneratedBy"][0]["Version"]
    return {
        name: description if name == "dataset_description.json" else content
        for name, content in files.items()
        if not name.startswith((".perclearn/", "derivatives/"))
    }


@pytest.mark.parametrize("name", ["facecar", "glass"])
def test_source_converts_to_the_stored_dataset(name, tmp_path, bids_errors):
    convert_to_bids(EXAMPLES / name / "source", tmp_path)
    actual, expected = read_contents(tmp_path), read_contents(EXAMPLES / name / "bids")
    assert sorted(actual) == sorted(expected), REGENERATION_HINT
    assert [file for file in actual if actual[file] != expected[file]] == [], (
        REGENERATION_HINT
    )
    assert bids_errors(EXAMPLES / name / "bids") == []


@pytest.mark.parametrize(
    ("name", "analysis"), [("facecar", "peak_az"), ("glass", "delta")]
)
def test_pipeline_runs_on_the_stored_dataset(
    name, analysis, tmp_path, bids_errors, monkeypatch
):
    # Figures dominate the run time, and tests/pipeline checks them.
    monkeypatch.setattr("mne_perclearn.report._render.render_figure", lambda _: b"")
    (report,) = run_pipeline(EXAMPLES / name / "bids", tmp_path).reports
    table = io.read_table(tmp_path / f"task-{name}_desc-group_stats.tsv")
    assert table.query("analysis == @analysis and term == 'session'")["p"].item() <= 1
    assert "Findings" in report.read_text("utf-8")
    assert bids_errors(tmp_path) == []


def test_examples_are_smaller_than_three_megabytes():
    files = [*EXAMPLES.glob("*/source/**/*.*"), *EXAMPLES.glob("*/bids/sub-*/**/*.*")]
    assert 1e6 < sum(path.stat().st_size for path in files) < 3e6
