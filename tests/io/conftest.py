"""A simulated source directory, written without the code under test."""

import hashlib
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mne_perclearn import convert_to_bids, read_trials

HEADER = """Brain Vision Data Exchange Header File Version 1.0
[Common Infos]
Codepage=UTF-8
DataFile={stem}.eeg
MarkerFile={stem}.vmrk
DataFormat=BINARY
DataOrientation=MULTIPLEXED
NumberOfChannels={n_channels}
SamplingInterval=10000
[Binary Infos]
BinaryFormat=IEEE_FLOAT_32
[Channel Infos]
{channels}
[Comment]
{comment}
"""
MARKERS = """Brain Vision Data Exchange Marker File, Version 1.0
[Common Infos]
Codepage=UTF-8
DataFile={stem}.eeg
[Marker Infos]
Mk1=New Segment,,1,1,0,{date}120000000000
"""
CODES = {"face": "S 11", "car": "S 21"}
KEYS = {"face": "R  1", "car": "R  2"}
STUDY = """
task = "fc"
convert.recordings = "S{subject}_d{session}.vhdr"
convert.logs = "S{subject}_d{session}.csv"
events.stimulus = { face = ["S 11"], car = ["S 21"] }
events.response = { face = ["R  1"], car = ["R  2"] }
"""


def hash_files(directory):
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    return {
        path.relative_to(directory).as_posix(): hashlib.sha256(
            path.read_bytes()
        ).digest()
        for path in files
    }


def read_visible_files(root):
    """Map each non-hidden path to its content; a directory's is empty."""
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*")}
    return {
        name: path.read_bytes() if path.is_file() else b""
        for name, path in paths.items()
        if "/." not in f"/{name}"
    }


def merge_configs(base, extra):
    for key, value in extra.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = merge_configs(base[key], value) if nested else value
    return base


class LabStudy:
    """Source files at 100 Hz. Each conversion asserts that they are unchanged."""

    hash_files = staticmethod(hash_files)
    read_visible_files = staticmethod(read_visible_files)

    def __init__(self, directory):
        self.source, self.bids = directory / "source", directory / "bids"
        self.source.mkdir(parents=True)

    def write_file(self, name, content, directory=None):
        path = (directory or self.source) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            is_tsv = path.suffix == ".tsv"
            content = content.to_csv(
                index=False, sep=",\t"[is_tsv], na_rep="n/a" * is_tsv
            )
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_recording(
        self, stem, markers, names=("Fz", "Cz"), date=20240301, comment=""
    ):
        """Write BrainVision files; each marker is (seconds, text), with an impulse."""
        samples = [round(100 * time) for time, _ in sorted(markers)]
        data = np.zeros((max(samples) + 200, len(names)), "<f4")
        data[samples, 0] = 100
        self.write_file(f"{stem}.eeg", data.tobytes())
        stem_only = stem.rpartition("/")[2]
        lines = []
        for i, (_, text) in enumerate(sorted(markers)):
            prefix = (
                "" if "," in text else "Response," if text[0] == "R" else "Stimulus,"
            )
            lines.append(f"Mk{i + 2}={prefix}{text},{samples[i] + 1},1,0\n")
        head = MARKERS.format(stem=stem_only, date=date)
        self.write_file(f"{stem}.vmrk", head + "".join(lines))
        channels = "\n".join(f"Ch{i}={x},,1,µV" for i, x in enumerate(names, 1))
        fields = dict(n_channels=len(names), channels=channels, comment=comment)
        self.write_file(f"{stem}.vhdr", HEADER.format(stem=stem_only, **fields))

    @staticmethod
    def make_trials(trial_count=40, seed=0):
        """Return trials on the recording's clock, each with a unique `item`."""
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {
                "onset": np.cumsum(rng.integers(150, 250, trial_count)) / 100,
                "category": rng.permutation(np.resize(["face", "car"], trial_count)),
                "choice": rng.choice(["face", "car"], trial_count),
                "response_time": rng.integers(30, 90, trial_count) / 100,
                "item": np.arange(100, 100 + trial_count),
            }
        )

    @staticmethod
    def make_markers(trials, lost=()):
        rows = list(trials.itertuples())
        stimuli = [(x.onset, CODES[x.category]) for x in rows if x.Index not in lost]
        responded = (x for x in rows if x.choice in KEYS)
        return stimuli + [
            (x.onset + x.response_time, KEYS[x.choice]) for x in responded
        ]

    def write_session(self, stem="S01_d1", trials=None, lost=(), extra=(), **options):
        """Write a recording and its log, whose clock has an offset and a drift."""
        trials = self.make_trials() if trials is None else trials
        self.write_recording(
            stem, [*self.make_markers(trials, lost), *extra], **options
        )
        self.write_file(
            f"{stem}.csv", trials.assign(onset=trials["onset"] * 1.001 + 77)
        )
        return trials

    def convert_sources(self, text="", base=STUDY, source=None, **options):
        source = source or self.source
        config = merge_configs(tomllib.loads(base), tomllib.loads(text))
        before = hash_files(source)
        try:
            return convert_to_bids(source, self.bids, config, **options)
        finally:
            assert hash_files(source) == before

    def convert_and_read(self, text="", base=STUDY, source=None):
        self.convert_sources(text, base, source)
        return read_trials(self.bids)

    def list_differences(self, text="", base=STUDY):
        """List the non-hidden paths that differ from a fresh conversion's."""
        with tempfile.TemporaryDirectory() as directory:
            config = merge_configs(tomllib.loads(base), tomllib.loads(text))
            convert_to_bids(self.source, directory, config)
            expected = read_visible_files(Path(directory))
        actual = read_visible_files(self.bids)
        names = sorted(expected | actual)
        return [name for name in names if expected.get(name) != actual.get(name)]

    def replace_text(self, pattern, old, new):
        """Edit the first occurrence of ``old`` in one file of the dataset."""
        path = self.find_file(pattern)
        text = path.read_text("utf-8")
        assert old in text
        path.write_text(text.replace(old, new, 1), "utf-8")

    def find_file(self, pattern):
        (path,) = self.bids.rglob(pattern)
        return path

    def read_table(self, pattern):
        return pd.read_csv(self.find_file(pattern), sep="\t")


@pytest.fixture
def lab(tmp_path):
    return LabStudy(tmp_path)


@pytest.fixture(scope="session")
def make_lab(tmp_path_factory):
    """Return a factory of studies, such as one for each example of a property."""
    return lambda: LabStudy(tmp_path_factory.mktemp("lab"))


@pytest.fixture
def read_external_trials(lab):
    """Return a function that writes a BIDS dataset and reads it without changes."""

    def read_dataset(files, text="", **options):
        if not isinstance(files, dict):
            files = {"sub-01/eeg/sub-01_task-fc_events.tsv": files}
        for name, content in files.items():
            lab.write_file(name, content, lab.bids)
        before = hash_files(lab.bids)
        trials = read_trials(lab.bids, tomllib.loads(text), **options)
        assert hash_files(lab.bids) == before
        return trials

    return read_dataset
