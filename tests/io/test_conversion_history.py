"""After any sequence of edits to its sources, a dataset equals a fresh conversion."""

import fnmatch
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, product

import pandas as pd
import pytest
import tomli_w
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mne_perclearn import InputError

STEMS = [f"S0{s}_d{d}_r{r}" for s, d, r in product("12", repeat=3)]
"""The first always has sources, since each pattern must match a file."""
PATTERNS = [
    "S{subject}_d{session}_r1",
    "S{subject}_d{session}_r{run}",
    "S{subject}_d{run}_r{session}",
    "S{subject}_d1_r{run}",
    "S{subject}_d1_r1",
]
STIMULI = {"face": ["S 11"], "car": ["S 21"]}
RESPONSES = {"face": ["R  1"], "car": ["R  2"]}
SETTINGS = {
    "task": ["fc", "other"],
    "channels": [{}, {"eog": ["Cz"]}, {"misc": ["Cz"]}],
    "events": [{"stimulus": STIMULI, "response": RESPONSES}, {"stimulus": STIMULI}],
    "trials": [{}, {"positive": "car"}, {"select": "item > 101"}],
}
CONVERT_SETTINGS = {
    "line_freq": [None, 50, 60],
    "name": [None, "Faces"],
    "description": [None, "Faces and cars."],
    "keep": [[], ["item"], ["rating", "site"]],
    "participants": ["people.csv", None],
}
PARTICIPANT_TABLES = [
    {"id": [1, 2], "age": [20, 30], "site": ["a", "b"]},
    {"id": [2, 1], "site": ["c", "b"], "age": [21, None]},
    {"id": [1], "sex": ["f"]},
]


@dataclass(frozen=True)
class Run:
    seed: int
    has_recording: bool = True
    date: int = 20240301
    channels: tuple = ("Fz", "Cz")
    has_rating: bool = True
    row_count: int = 24


class Sources:
    """A source directory and its settings. Each edit takes two arbitrary integers."""

    def __init__(self, lab, anonymize):
        self.lab, self.runs, self.seeds = lab, {}, count()
        self.study = {key: values[0] for key, values in SETTINGS.items()}
        self.convert = {key: values[0] for key, values in CONVERT_SETTINGS.items()}
        self.convert["anonymize"] = anonymize
        self.set_pattern(0, 0)
        self.write_participants(0, 0)
        for stem, has_recording in ((0, True), (2, True), (4, False)):
            self.write_run(STEMS[stem], Run(next(self.seeds), has_recording))

    def format_study(self):
        convert = {k: value for k, value in self.convert.items() if value is not None}
        return tomli_w.dumps(self.study | {"convert": convert})

    def select_stem(self, index, start=0):
        stems = sorted(self.runs)[start:]
        return stems[index % len(stems)] if stems else None

    def write_run(self, stem, run):
        self.runs[stem], trials = run, self.lab.make_trials(24, run.seed)
        if run.has_recording:
            self.lab.write_recording(
                stem, self.lab.make_markers(trials), run.channels, run.date
            )
        log = trials.assign(rating=3) if run.has_rating else trials
        self.lab.write_file(f"{stem}.csv", log[: run.row_count])

    def update_run(self, index, **changes):
        stem = self.select_stem(index)
        self.write_run(stem, replace(self.runs[stem], **changes))

    def delete_files(self, pattern):
        for path in self.lab.source.glob(pattern):
            path.unlink()

    def add_run(self, index, option):
        if (stem := STEMS[index]) not in self.runs:
            self.write_run(stem, Run(next(self.seeds), option > 1))

    def add_recording(self, index, option):
        self.update_run(index, has_recording=True)

    def replace_run(self, index, option):
        self.update_run(index, seed=next(self.seeds))

    def set_date(self, index, option):
        self.update_run(index, date=20240225 + option // 2)

    def set_channels(self, index, option):
        self.update_run(index, channels=("Fz", "Cz", "Pz", "VEOG")[: 2 + option % 3])

    def set_log_columns(self, index, option):
        self.update_run(index, has_rating=option > 4)

    def set_log_rows(self, index, option):
        self.update_run(index, row_count=22 + option % 3)

    def touch_files(self, index, option):
        for path in self.lab.source.glob(f"{self.select_stem(index)}.*"):
            os.utime(path, (option, option))

    def write_participants(self, index, option):
        self.lab.write_file(
            "people.csv",
            pd.DataFrame(PARTICIPANT_TABLES[option % len(PARTICIPANT_TABLES)]),
        )

    def set_pattern(self, index, option):
        stem = PATTERNS[option % len(PATTERNS)]
        self.convert |= {"recordings": f"{stem}.vhdr", "logs": f"{stem}.csv"}

    def set_convert_setting(self, index, option):
        key, values = list(CONVERT_SETTINGS.items())[index % len(CONVERT_SETTINGS)]
        self.convert[key] = values[option % len(values)]

    def set_setting(self, index, option):
        key, values = list(SETTINGS.items())[1 + index % (len(SETTINGS) - 1)]
        self.study[key] = values[option % len(values)]

    def rename_task(self, index, option):
        self.study["task"] = SETTINGS["task"][self.study["task"] == "fc"]

    def rename_run(self, index, option):
        """Rename a run's files, or swap them with another run's."""
        # A file that is renamed out of the pattern counts as missing, so its run stays.
        pattern = re.sub(r"\{\w+\}", "*", self.convert["logs"].removesuffix(".csv"))
        matching = fnmatch.filter(STEMS[1:], pattern)
        old, new = self.select_stem(index, start=1), matching[option % len(matching)]
        if old not in matching or old == new:
            return
        moved = {new: self.runs.pop(old), old: self.runs.pop(new, None)}
        for stem, run in moved.items():
            self.delete_files(f"{stem}.*")
            if run:
                self.write_run(stem, run)

    def delete_run(self, index, option):
        """Check that a run persists without its sources, and then restore them."""
        if (stem := self.select_stem(index, start=1)) is None:
            return
        expected = self.lab.read_visible_files(self.lab.bids)
        self.delete_files(stem + [".*", ".csv", ".[ve]*", ".vhdr"][option % 4])
        with suppress(InputError):  # A recording with no log fails.
            self.lab.convert_sources(base=self.format_study())
        assert self.lab.read_visible_files(self.lab.bids) == expected
        self.write_run(stem, self.runs[stem])

    def withdraw_subject(self, index, option):
        self.runs = {stem: run for stem, run in self.runs.items() if "S02" not in stem}
        self.delete_files("S02*")
        shutil.rmtree(self.lab.bids / "sub-02", ignore_errors=True)


def draw_edits(*names):
    integers = st.integers(0, 7)
    return st.tuples(st.sampled_from(names), integers, integers)


COMBINABLE_EDITS = draw_edits(
    *("set_pattern", "add_run", "add_recording", "replace_run", "set_date"),
    *("set_channels", "set_log_columns", "set_log_rows", "touch_files"),
    *("write_participants", "set_convert_setting", "set_setting", "withdraw_subject"),
)
# A source that is both renamed and changed is a new one, and its old run stays.
SINGLE_EDITS = draw_edits("rename_run", "rename_task", "delete_run", "set_pattern")
STEPS = st.lists(COMBINABLE_EDITS, min_size=1, max_size=4) | st.tuples(SINGLE_EDITS)


@pytest.mark.parametrize("anonymize", [False, True])
@settings(max_examples=6, phases=[Phase.generate])
@given(steps=st.lists(STEPS, min_size=3, max_size=5))
def test_converting_after_each_edit_equals_a_fresh_conversion(
    make_lab, anonymize, steps
):
    lab = make_lab()
    sources = Sources(lab, anonymize)
    lab.convert_sources(base=sources.format_study())
    for edits in steps:
        for name, index, option in edits:
            getattr(sources, name)(index, option)
        lab.convert_sources(base=sources.format_study())
    assert lab.list_differences(base=sources.format_study()) == []
