import html
import re
import shutil

import pandas as pd
import pytest

from mne_perclearn import analyze_study, convert_to_bids, io, run_pipeline, simulation

QUICK_SETTINGS = "\n[analysis]\nn_permutations = 99\nstep = 0.05\n"


def strip_tags(source):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


class Dataset:
    """A BIDS dataset with its default derivative."""

    def __init__(self, bids):
        self.bids = bids
        self.root = bids / "derivatives" / "mne-perclearn"

    def make_config(self, **changes):
        """Return the stored study file, with each table updated from ``changes``."""
        study = io.find_study(self.bids).model_dump(exclude_defaults=True)
        return study | {
            name: study.get(name, {}) | keys for name, keys in changes.items()
        }

    def run_pipeline(self, *args, settings=None, **options):
        config = self.make_config(**settings) if settings else None
        return run_pipeline(self.bids, *args, config=config, **options)

    def read_table(self, pattern):
        (path,) = self.root.rglob(pattern)
        return io.read_table(path)

    def read_tests(self):
        table = self.read_table("*_desc-group_stats.tsv")
        return table.set_index(["analysis", "term"])

    def read_all_tables(self, root=None):
        """Return the text of every table of a derivative, by relative path."""
        root = root or self.root
        paths = sorted(root.rglob("*_desc-*.tsv"))
        assert paths
        return {path.relative_to(root): path.read_text("utf-8") for path in paths}

    def read_report_text(self, page="index"):
        """Return the visible text of a report."""
        source = (self.root / "docs" / f"{page}.html").read_text("utf-8")
        parts = re.findall(
            r"<div class='perclearn'>.*?(?=<div class=\"accordion-item|\Z)",
            source,
            re.S,
        )
        return strip_tags("".join(parts))

    def edit_table(self, pattern, transform):
        """Rewrite one table of the raw dataset."""
        (path,) = self.bids.glob(pattern)
        table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        transform(table).to_csv(path, sep="\t", index=False)


class IndexedResults:
    """A `StudyResults`, with indexed ``tests`` and the text that a notebook shows."""

    def __init__(self, results):
        self.tests = results.tests.set_index(["analysis", "term"])
        self.tables, self.not_run = results.tables, results.not_run
        self.text = strip_tags(results._repr_html_())


@pytest.fixture(scope="session")
def dataset_class():
    return Dataset


@pytest.fixture(scope="session")
def index_results():
    return IndexedResults


@pytest.fixture(scope="session")
def analyze_table():
    """A function that analyzes trials in memory; keywords are study-file tables."""
    return lambda table, **config: IndexedResults(analyze_study(table, config=config))


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """The BIDS root of three simulated subjects with two sessions, not yet analyzed."""
    directory = tmp_path_factory.mktemp("small")
    source = directory / "source"
    simulation.simulate_facecar_study(
        source, n_subjects=3, n_sessions=2, n_trials=80, n_channels=12, sfreq=100
    )
    with (source / "perclearn.toml").open("a") as file:
        file.write(QUICK_SETTINGS)
    convert_to_bids(source, directory / "bids")
    return directory / "bids"


@pytest.fixture(scope="session")
def reference_dataset(small_study, tmp_path_factory):
    """``small_study``, analyzed with all figures. It is shared, so it is read-only."""
    bids = tmp_path_factory.mktemp("reference") / "bids"
    dataset = Dataset(shutil.copytree(small_study, bids))
    dataset.run_pipeline()
    return dataset


@pytest.fixture
def no_figures(monkeypatch):
    """Skip the rendering of the reports' figures, which dominates the run time."""
    monkeypatch.setattr("mne_perclearn.report._render.render_figure", lambda _: b"")


@pytest.fixture
def raw_dataset(small_study, tmp_path, no_figures):
    """A writable copy of ``small_study``."""
    return Dataset(shutil.copytree(small_study, tmp_path / "bids"))


@pytest.fixture
def analyzed_dataset(reference_dataset, tmp_path, no_figures):
    """A writable copy of ``reference_dataset``."""
    return Dataset(shutil.copytree(reference_dataset.bids, tmp_path / "bids"))


@pytest.fixture
def convert_table(tmp_path, no_figures):
    """A function that converts one table of trials to a behaviour-only dataset."""

    def convert_trials(table, study=""):
        source = tmp_path / "source"
        source.mkdir()
        table.to_csv(source / "trials.csv", index=False)
        (source / "perclearn.toml").write_text(
            f'task = "test"\n[convert]\nlogs = "trials.csv"\n{study}'
        )
        convert_to_bids(source, tmp_path / "bids")
        return Dataset(tmp_path / "bids")

    return convert_trials
