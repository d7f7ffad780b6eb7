"""Every key is documented and has an effect; a study file cannot run code."""

import math
import re
import tomllib
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from pydantic import BaseModel

from mne_perclearn import InputError, read_trials
from mne_perclearn.io import Study, evaluate, read_study, write_study
from mne_perclearn.study._schema import TRIAL_SCHEMA
from mne_perclearn.study._settings import Contrast

DOCS = Path(__file__).parents[2] / "docs"
TABLES = {
    name: list(field.annotation.model_fields)
    for name, field in Study.model_fields.items()
    if isinstance(field.default, BaseModel)
}


def test_every_key_is_documented_under_its_table_and_no_other():
    parts = re.split(
        r"^## `\[(\w+)\]`$", (DOCS / "study-file.md").read_text("utf-8"), flags=re.M
    )
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    assert {"task", *sections} == set(Study.model_fields) and "`task`" in parts[0]
    for table, keys in TABLES.items():
        rows = re.search(r"^\| Key \|.*?\n\n", sections[table], re.M | re.S)[0]
        cells = re.findall(r"^\| (`.*?) \|", rows, re.M)
        assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(keys)
    assert all(f"`{key}`" in sections["analysis"] for key in Contrast.model_fields)


def test_documented_columns_match_schema():
    text = (DOCS / "study-file.md").read_text("utf-8")
    table = re.search(r"^\| Column \| Type \|.*?\n\n", text, re.M | re.S)[0]
    actual = [line.strip("| ").split(" | ") for line in table.splitlines()[2:-1]]
    expected = []
    for name, column in TRIAL_SCHEMA.items():
        lower, upper = column.valid_range
        limits = f"{lower:g} to {upper:g}" if upper < math.inf else f"From {lower:g}"
        limits = "Any" if lower == -math.inf else limits
        unit = column.unit or "None"
        expected.append([f"`{name}`", column.type, unit, limits, column.description])
    assert actual == expected


@pytest.mark.parametrize("page", ["study-file", "converting", "other-bids"])
def test_documented_examples_round_trip(tmp_path, page):
    blocks = re.findall(
        r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.S
    )
    assert blocks
    for block in blocks:
        study = Study(**tomllib.loads(block))
        write_study(tmp_path / "study.toml", study)
        assert read_study(tmp_path / "study.toml") == study


LOG = 'convert.logs = "S{subject}.csv"\n'
EEG = 'convert.recordings = "S{subject}.vhdr"\nevents.stimulus = [11, 21]\n'
CALIBRATION = EEG + 'convert.calibration = "eyes.vhdr"\n'
RESPONSE = EEG + "events.response = [1]\n"
# For each key: a study file that lacks it, and a value that must change the outcome.
EFFECTS = {
    "task": (LOG, '"other"'),
    "convert.recordings": (LOG + "events.stimulus = [11, 21]\n", '"S{subject}.vhdr"'),
    "convert.calibration": (EEG, '"eyes.vhdr"'),
    "convert.logs": (EEG, '"S{subject}.csv"'),
    "convert.participants": (LOG, '"people.csv"'),
    "convert.line_freq": (EEG, "50"),
    "convert.tolerance": (EEG + LOG + 'columns.onset = "onset + x / 8"\n', "0.2"),
    "convert.anonymize": (LOG, "true"),
    "convert.keep": (LOG + "convert.anonymize = true\n", '["item"]'),
    "convert.name": (LOG, '"Faces"'),
    "convert.description": (LOG, '"Faces and cars"'),
    "channels": (EEG, '{ eog = ["Cz"] }'),
    "events.stimulus": (EEG.splitlines(True)[0] + LOG, "[11, 21]"),
    "events.response": (EEG + "events.ignore = [9]\n", "[1, 2]"),
    "events.feedback": (EEG, "{ correct = [9] }"),
    "events.calibration": (CALIBRATION, "{ up = [41] }"),
    "events.other": (RESPONSE, "[9]"),
    "events.ignore": (RESPONSE, "[9]"),
    **{f"columns.{name}": (LOG, '"x"') for name in ("session", "run", "onset")},
    **{
        f"columns.{name}": (LOG, '"x"') for name in ("strength", "feature", "condition")
    },
    **{f"columns.{name}": (LOG, '"x"') for name in ("correct", "reward", "evidence")},
    **{f"columns.{name}": (LOG, '"x"') for name in ("response_time", "feedback_onset")},
    "columns.subject": ('convert.logs = "S1.csv"\n', '"x"'),
    "columns.category": (LOG, '"choice"'),
    "columns.choice": (LOG, '"category"'),
    "values": (LOG, "{ x = { low = 0, high = 1 } }"),
    "trials.select": (LOG, '"x == 1"'),
    "trials.positive": (LOG + 'columns.evidence = "x - 0.5"\n', '"car"'),
    "trials.infer_choice": (LOG + 'columns = { choice = "", correct = "x" }\n', "true"),
    "trials.no_response": (LOG + 'columns.choice = ""\n', '"car"'),
    "trials.sessions": (LOG + 'columns.session = "x"\n', "[1, 0]"),
}
# The first is for external datasets, and `run` reads the rest.
TESTED_ELSEWHERE = {
    "events.column",
    "trials.exclude",
    "trials.boundary",
    "trials.test_sessions",
}


def test_effects_cover_every_key():
    keys = {f"{table}.{key}" for table in TABLES for key in TABLES[table]}
    keys |= set(Study.model_fields) - set(TABLES)
    required = {
        key for key in keys if not key.startswith(("preprocessing", "analysis"))
    }
    assert required == set(EFFECTS) | TESTED_ELSEWHERE


@pytest.fixture(scope="module")
def get_outcome(make_lab):
    """Return a function from a study file to its files and trials, or None."""
    source = make_lab()
    trials = source.make_trials(12).assign(x=[0, 1] * 6)
    source.write_session(
        "S1", trials, extra=[(time + 0.1, "S  9") for time in trials["onset"][:4]]
    )
    source.write_recording("eyes", [(1, "S 41"), (2, "Comment,blink")])
    source.write_file("people.csv", "subject,age\n1,20\n")

    @cache
    def convert_cached(text):
        lab = make_lab()
        try:
            trials = lab.convert_and_read(base=text, source=source.source)
        except InputError:
            return None
        files = lab.hash_files(lab.bids)
        public = {n: x for n, x in files.items() if not n.startswith((".", "code"))}
        return public, trials.to_csv()

    return convert_cached


@pytest.mark.parametrize("key", EFFECTS)
def test_each_key_changes_the_dataset_or_its_trials(get_outcome, key):
    text, value = EFFECTS[key]
    assert get_outcome(f"{text}{key} = {value}") not in (None, get_outcome(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[trials]\npositve = 'a'", "`trials.positve`. Did you mean 'positive'"),
        ("[trails]\npositive = 'a'", "Did you mean 'trials'"),
        ("[events]\nlogs = 'a'", r"belongs under \[convert\]"),
        ("[events]\ntask = 'a'", "at the top of the file"),
        ("analysis.contrasts.a = { by = 'x', lok = 1 }", "Did you mean 'lock'"),
        ("task = “a”", "not valid TOML.*line 1"),
        ("task = '../a'", "letters and digits"),
        ("events.feedback = { good = 1 }", "`correct` and `incorrect`"),
        ("columns = { evidence = 'a', strength = 'b' }", "only one"),
        ("trials.sessions = [1, '01']", "a session twice"),
        ("format_version = 99", "version 99.*Upgrade"),
        ("analysis.n_permutations = 1_000_000_000", "100000"),
        ("analysis.step = 1e-9", r"0\.001"),
        ("#" * 1_000_001, "limit of 1 MB"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (f"events.other = {list(range(10_001))}", "at most 10000 items"),
        (f"trials.select = '{'x + ' * 3000}x'", "limit of 10000 characters"),
        (f"trials.select = '{'x + ' * 60}x'", "limit of 50"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_study_file_raises_with_cause(lab, text, message):
    with pytest.raises(InputError, match=rf"study\.toml: .*{message}"):
        read_study(lab.write_file("study.toml", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_are_read(lab, encoding):
    text = '[convert]\r\nname = "Études"\r\n'.encode(encoding)
    assert read_study(lab.write_file("study.toml", text)).convert.name == "Études"


@pytest.mark.parametrize("key", ["trials.select", "columns.strength"])
@pytest.mark.parametrize(
    "code",
    ["open('{}', 'w')", "x.to_csv('{}')", "abs(x)", "x.real", "x[0]", "[y for y in x]"],
)
def test_expressions_cannot_run_code(lab, key, code):
    lab.write_file("sub-1/beh/sub-1_task-a_beh.tsv", "category\tx\na\t1\n", lab.bids)
    created = lab.source / "made"
    lab.write_file(
        "code/perclearn.toml", f'{key} = "{code.format(created.as_posix())}"', lab.bids
    )
    with pytest.raises(InputError, match="is not allowed"):
        read_trials(lab.bids)
    assert not created.exists()


TABLE = pd.DataFrame(
    {
        "subject": ["07", "10", "x"],
        "RT (ms)": [100, 300, None],
        "hand": ["L", "r", None],
    }
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("RT (ms)", [100, 300, -1]),
        ("-`rt (ms)` / 100 + 2 ** 3", [7, 5, -1]),
        ("subject == 7", [1, 0, 0]),
        ("subject not in ['7', 10]", [0, 0, 1]),
        ("100 < `RT (ms)` <= 300", [0, 1, -1]),
        ("hand == 'l' or subject == 'x'", [1, 0, 1]),
        ("not hand == 'R' and true", [1, 0, -1]),
        ("hand == None", [0, 0, 1]),
        ("`RT (ms)` / 0", [-1, -1, -1]),
    ],
)
def test_expression_values(expression, expected):
    result = evaluate(expression, TABLE).astype("Float64")
    assert result.fillna(-1).tolist() == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("hand == left", "no column 'left'.*quotes"),
        ("hand = 'l'", "Compare with =="),
        ("hand * 10 ** 9", "must be numeric"),
        ("9 ** 9 ** 9 ** 9", "limit of 1e308"),
        ("hand in 'l'", "needs a list"),
        ("hand and subject", "not true or false"),
    ],
)
def test_invalid_expression_raises(expression, message):
    with pytest.raises(InputError, match=message):
        evaluate(expression, TABLE)
