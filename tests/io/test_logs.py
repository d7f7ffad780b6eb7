"""Parsing of logs in the formats of programs and spreadsheets."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mne_perclearn import InputError, convert_to_bids, read_trials

STUDY = """
convert.logs = "log.*"
columns = { category = "stim", strength = "level", choice = "key", onset = "clock" }
values.choice = { face = ["j"], car = ["f"] }
"""
CLEAN = """stim,level,key,response_time,clock,note
face,32.5,j,0.512,998.25,Müller
car,37.5,f,0.634,1003.5,ok
face,32.5,f,1.204,1006.125,ok
car,32.5,,,1009.75,ok
"""
EXPECTED = {
    "onset": [998.25, 1003.5, 1006.125, 1009.75],
    "category": ["face", "car", "face", "car"],
    "strength": [32.5, 37.5, 32.5, 32.5],
    "choice": ["face", "car", "car", -1],
    "correct": [1, 1, 0, -1],
    "response_time": [0.512, 0.634, 1.204, -1],
    "note": ["Müller", "ok", "ok", "ok"],
}
HEAD, *ROWS = CLEAN.splitlines(keepends=True)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LOG_VARIANTS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "decimal commas": GERMAN,
    "grouped thousands": "sep=;\n" + GERMAN.replace(";100", ";1.00"),
    "quoted thousands": CLEAN.replace("1003.5", '"1,003.5"'),
    "titles": "Face/car study, day 1\nOperator:,AB\n\n" + CLEAN,
    "blank rows": CLEAN.replace("ok\n", "ok\n\n,,,,,\n  \n"),
    "none": CLEAN.replace(",,,", ",None,None,"),
    "miss as zero": CLEAN.replace(",,,", ",,0,"),
    "letter case": HEAD.upper().replace("NOTE", "note")
    + "".join(ROWS).replace("car,37.5,f", "car,37.5,F"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",,,", ",NA,NA,").replace(",", "   "),
    "spaces": CLEAN.replace(",", " , "),
    "lists of keys": CLEAN.replace("j,0.512", "\"['j', 'f']\",\"[0.512, 0.9]\""),
    "repeated header": HEAD + "".join(ROWS[:2]) + HEAD + "".join(ROWS[2:]),
    "total": CLEAN + "Mean,33.75,,0.78,,\n",
    "instructions": HEAD + ",,,,3.5,welcome\n" + "".join(ROWS),
}


def get_column_values(trials, names):
    return {name: [-1 if pd.isna(x) else x for x in trials[name]] for name in names}


@pytest.mark.parametrize("variant", LOG_VARIANTS)
def test_log_format_does_not_change_trials(lab, variant):
    lab.write_file("log.csv", LOG_VARIANTS[variant])
    assert get_column_values(lab.convert_and_read(base=STUDY), EXPECTED) == EXPECTED


@pytest.mark.parametrize("word", ["烦凤敌看烦凤敌看", "Пипи", "é", "✅"])
def test_valid_utf8_is_decoded_as_utf8(lab, word):
    lab.write_file("log.csv", CLEAN.replace("Müller", word))
    assert lab.convert_and_read(base=STUDY)["note"][0] == word


def test_workbook_with_cover_sheet_title_and_merged_cells_is_read(lab):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the study"])
    sheet = workbook.create_sheet()
    sheet.append(["Day 1"])
    sheet.merge_cells("A1:F1")
    table = pd.read_csv(io.StringIO(CLEAN))
    for row in [list(table), *table.replace(np.nan, None).values.tolist()]:
        sheet.append(row)
    sheet.merge_cells("B5:B6")
    workbook.save(lab.source / "log.xlsx")
    assert get_column_values(lab.convert_and_read(base=STUDY), EXPECTED) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("37.5", "#DIV/0!"), "'level' must be numeric, but row 3"),
        (CLEAN.replace("37.5", "37,5"), "row 3 has 7 cells"),
        (CLEAN.replace("Müller", '"Müller'), "row 2 has an unclosed quote"),
        (CLEAN.replace(",j,", ",space,"), r"'space', first in row 2.*\[values\]"),
        (CLEAN.replace("level", "levl"), "no column 'level'. Did you mean 'levl'"),
        (CLEAN.replace("note", "level"), "two different columns are named 'level'"),
        (
            CLEAN.replace("37.5", "-37.5"),
            r"`strength` must be in \[0, inf\], but row 3",
        ),
        (CLEAN.replace(",0.", ",").replace("1.204", "1204"), "milliseconds"),
        ('stim,level,key,clock\nface,"1,250",j,1\n', "'1,250'"),
        (HEAD, "no trials"),
        (CLEAN[:-15], "row 5 is truncated"),
        (bytes(range(256)), "not a text file"),
        ("," * 5001 + "\n" + "1," * 5001, "limit of 5000 columns"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_invalid_log_raises_with_cause(lab, content, message):
    lab.write_file("log.csv", content)
    with pytest.raises(InputError, match=rf"log\.csv: .*{message}"):
        lab.convert_sources(base=STUDY)
    assert not lab.bids.exists()


def test_a_log_over_the_size_limit_is_not_read(lab):
    with (lab.source / "log.csv").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(InputError, match="limit of 200 MB"):
        convert_to_bids(lab.source, lab.bids, {"convert": {"logs": "log.csv"}})


def test_cells_are_escaped_and_writes_stay_inside_root(lab, bids_errors):
    notes = ["<script>alert(1)</script>", "a\tb", "=1+1", "../../x", 'say "hi"', "'=2"]
    log = pd.DataFrame({"subject": "../7", "category": notes, "note": notes})
    lab.write_file("log.csv", log)
    trials = lab.convert_and_read(base='convert.logs = "log.csv"')
    notes[1] = "a b"
    assert trials["note"].tolist() == trials["category"].tolist() == notes
    assert "\t=" not in lab.find_file("sub-7_*beh.tsv").read_text()
    assert sorted(lab.bids.parent.iterdir()) == [lab.bids, lab.source]
    assert bids_errors(lab.bids) == []
    with pytest.raises(InputError, match="must be inside the source directory"):
        lab.convert_sources(base='convert.logs = "../source/log.csv"')


def test_single_log_is_split_by_subject_session_and_run(lab, bids_errors):
    index = pd.MultiIndex.from_product(
        [["07", "P-8"], [10, 2], [1, 2], [-2, 3]], names=["who", "day", "block", "x"]
    )
    lab.write_file("all.csv", index.to_frame().assign(answer="up", duration="long"))
    lab.write_file(
        "people.csv", "ID;Age;Sex;Group\n7;24,5;female;A\nP-8;31;m;a\n9;20;f;B\n"
    )
    trials = lab.convert_and_read(
        base="""
        convert = { logs = "all.csv", participants = "people.csv" }
        trials.positive = "up"
        values.choice = { up = "up", down = "down" }
        [columns]
        subject = "who"
        session = "day"
        run = "block"
        evidence = "x / 2"
        choice = "answer"
        """
    )
    assert trials["subject"].tolist() == ["07"] * 8 + ["P8"] * 8
    assert trials["session"].tolist() == (["2"] * 4 + ["10"] * 4) * 2
    assert trials["run"].tolist() == ["1", "1", "2", "2"] * 4
    assert trials["category"].tolist() == ["down", "up"] * 8
    assert trials["strength"].tolist() == [1, 1.5] * 8
    assert set(trials["duration"]) == {"long"}
    participants = lab.read_table("participants.tsv")
    assert participants.values[:, :3].tolist() == [
        ["sub-07", 24.5, "F"],
        ["sub-P8", 31, "M"],
    ]
    assert participants["group"].nunique() == 1
    assert bids_errors(lab.bids) == []


@pytest.mark.parametrize(
    ("subjects", "pattern", "message"),
    [
        (["a-1", "a1"], "*.csv", "would both become a1"),
        (["1", None], "*.csv", "row 3 has no subject"),
        (["2", "2"], "S{subject}.csv", "path has subject 01, but its rows have '2'"),
    ],
)
def test_ambiguous_subject_labels_raise(lab, subjects, pattern, message):
    lab.write_file("S01.csv", pd.DataFrame({"who": subjects, "category": ["a", "b"]}))
    with pytest.raises(InputError, match=message):
        lab.convert_sources(base=f'convert.logs = "{pattern}"\ncolumns.subject = "who"')


def test_select_can_reference_computed_columns(lab):
    lab.write_file("log.csv", CLEAN)
    trials = lab.convert_and_read(
        "trials.select = \"choice == 'car' and strength < 35\"", STUDY
    )
    assert trials["onset"].tolist() == [1006.125]


def test_the_report_shows_a_mistyped_category(lab):
    lab.write_file("log.csv", CLEAN.replace("face", "face.", 1))
    assert "'car (2)', 'face. (1)', 'face (1)'" in str(lab.convert_sources(base=STUDY))


def test_none_can_name_a_category(lab):
    lab.write_file("log.csv", "stim,key\n,\nNone,None\nGabor,j\nNone,j\n")
    trials = lab.convert_and_read(
        base="""
        convert.logs = "log.csv"
        columns = { category = "stim", choice = "key" }
        values.choice = { Gabor = "j" }
        trials.no_response = "None"
        """
    )
    assert trials["category"].tolist() == ["None", "Gabor", "None"]
    assert trials["correct"].tolist() == [1, 1, 0]


def test_counterbalanced_keys_need_computed_choice(lab):
    expected = lab.make_trials()
    log = expected[["category"]].assign(
        correct=expected["category"] == expected["choice"]
    )
    for subject, keys in (("1", "jf"), ("2", "fj")):
        key = expected["choice"].map({"face": keys[0], "car": keys[1]})
        lab.write_file(f"S{subject}.csv", log.assign(key=key))
    study = 'convert.logs = "S{subject}.csv"\n'
    with pytest.raises(InputError, match=r"S2\.csv: .*keys may be swapped"):
        lab.convert_sources(
            'columns.choice = "key"\nvalues.choice = { face = "j", car = "f" }', study
        )
    trials = lab.convert_and_read(
        """
        columns.choice = "(key == 'j') == (subject % 2 == 1)"
        values.choice = { face = true, car = false }
        """,
        study,
    )
    assert trials["choice"].tolist() == expected["choice"].tolist() * 2


def test_logged_trial_numbers_are_renamed(lab):
    lab.write_file("log.csv", "category,trial,log_trial\na,5,8\nb,6,9\n")
    trials = lab.convert_and_read(base='convert.logs = "log.csv"')
    assert trials.filter(like="trial").values.tolist() == [[1, 5, 8], [2, 6, 9]]


def test_duplicate_log_is_rejected(lab):
    lab.write_file("log.csv", CLEAN), lab.write_file("log.copy.csv", CLEAN)
    with pytest.raises(InputError, match="is a copy of"):
        lab.convert_sources(base=STUDY)


def test_log_matching_two_recordings_raises(lab):
    lab.write_session("S01_d1"), lab.write_session("S01_d2")
    with pytest.raises(InputError, match=r"could belong to .*\{session\}"):
        lab.convert_sources('convert.logs = "S{subject}_d1.csv"')


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,age\n1,about 20\n", "'age' must be numeric, but row 2"),
        ("id,group\n1,a\nS01,b\n", "subject '01' has rows that differ"),
        ("name,group\nAnn,a\n", "matches none of the subjects '01'"),
    ],
)
def test_invalid_participants_table_raises(lab, table, message):
    lab.write_file("log.csv", CLEAN), lab.write_file("people.csv", table)
    with pytest.raises(InputError, match=rf"people\.csv: .*{message}"):
        lab.convert_sources('convert.participants = "people.csv"', STUDY)


WORDS = st.text("abcé<>/.,;=+\"' ", max_size=6).map(lambda text: f"x{text}x")
TRIAL = st.fixed_dictionaries(
    {
        "category": st.sampled_from(["face", "car"]),
        "strength": st.floats(0, 1e6),
        "feature": st.none() | st.floats(-1e12, 1e12),
        "condition": WORDS,
        "choice": st.sampled_from(["face", "car", None]),
        "response_time": st.integers(20, 120).map(lambda n: n / 100),
        "reward": st.sampled_from([0.0, 1.0, None]),
        "value": st.integers(-5, 5),
        "note": st.none() | WORDS,
    }
)


@given(st.lists(TRIAL, min_size=2, max_size=12), st.sampled_from(",;\t"), st.booleans())
def test_trials_round_trip_through_conversion(make_lab, rows, sep, recorded):
    lab = make_lab()
    expected = pd.DataFrame(rows).astype({"feature": float, "reward": float})
    expected["onset"] = 1 + 1.75 * expected.index
    expected["response_time"] = expected["response_time"].where(
        expected["choice"].notna()
    )
    decimal = "," if sep == ";" else "."
    lab.write_file("S3.csv", expected.to_csv(index=False, sep=sep, decimal=decimal))
    study = 'convert.logs = "S{subject}.csv"\n'
    if recorded:
        lab.write_recording("S3", lab.make_markers(expected))
        study += 'convert.recordings = "S{subject}.vhdr"\n'
        study += "events = { stimulus = [11, 21], response = [1, 2] }"
    lab.convert_sources(base=study)
    trials = read_trials(lab.bids)
    assert get_column_values(trials, expected) == get_column_values(expected, expected)
    assert trials["trial"].tolist() == list(range(1, len(rows) + 1))
