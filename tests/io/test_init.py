"""A drafted study file is valid, and needs few edits to convert correctly."""

import re
import tomllib

import pytest

from mne_perclearn import InputError, read_trials
from mne_perclearn.io import Study, draft_study
from mne_perclearn.io.draft._paths import guess_patterns

CALIBRATION = "calibration = { blink = [41] } #"


def edit_draft(draft, *lines):
    """Replace the first line that sets, possibly in a comment, each line's key."""
    for line in lines:
        key = line.split(" = ")[0]
        draft, n = re.subn(rf"^(# )?{key} = .*", line, draft, count=1, flags=re.M)
        assert n == 1
    return draft


@pytest.mark.parametrize(
    ("files", "pattern"),
    [
        (
            ["eeg/S01_day1.vhdr", "eeg/S02_day2.vhdr"],
            "eeg/S{subject}_day{session}.vhdr",
        ),
        (["S001R03.edf", "S001R04.edf"], "S{subject}R{run}.edf"),
        (["ab/pre.set", "cd/pre.set", "cd/post.set"], "{subject}/{session}.set"),
        (["p1/p1_b1.bdf", "p2/p2_b2.bdf"], "p{subject}/p{subject}_b{run}.bdf"),
        (
            [
                "7_dots_2024-03-08_13h20.46.758.csv",
                "8_dots_2024-04-01_09h01.02.003.csv",
            ],
            "{subject}_dots_*.csv",
        ),
    ],
)
def test_guess_patterns_infers_entities(files, pattern):
    assert guess_patterns(files) == [pattern]


def test_draft_converts_complete_source_directory(lab):
    for seed, stem in enumerate(["S01_day1", "S01_day2", "S02_day1"]):
        log = lab.make_trials(seed=seed)
        lab.write_recording(f"eeg/{stem}", lab.make_markers(log))
        lab.write_recording(f"eeg/{stem}_eyes", [(1, "S 41")])
        milliseconds = (1000 * log.pop("response_time")).round()
        lab.write_file(f"logs/{stem}.csv", log.assign(RT=milliseconds, coherence=0.3))
    lab.write_file("participants.csv", "subject,age\n1,20\n2,30\n")
    lab.write_file("notes.txt", "Day 2 was noisy")
    draft = draft_study(lab.source)
    assert "'Stimulus/S 11': 60" in draft and "'face' (60)" in draft
    draft = edit_draft(draft, 'stimulus = { face = ["S 11"], car = ["S 21"] }')
    trials = lab.convert_and_read(
        base=draft.replace("# calibration = { blink = []", CALIBRATION)
    )
    expected = lab.make_trials(seed=2)["response_time"]
    assert trials["response_time"][80:].tolist() == expected.tolist()
    assert set(trials["strength"]) == {0.3}
    assert lab.read_table("participants.tsv")["age"].tolist() == [20, 30]
    assert len(list(lab.bids.rglob("*eyecal_eeg.vhdr"))) == 3
    draft = draft_study(lab.bids)
    assert "canonical" in draft
    assert read_trials(lab.bids, tomllib.loads(draft)).equals(trials)


def test_draft_escapes_special_characters(lab):
    lab.write_recording("S1", [(1, 'Stimulus,a"\\'), (2, "Stimulus,]#\x7f")])
    lab.write_file("S1.csv", 'subject,"x\n[trials]",RT\n1,"\ny = 1",500\n')
    study = Study(**tomllib.loads(draft_study(lab.source)))
    assert sorted(study.events.stimulus.values()) == [["]#\x7f"], ['a"\\']]


def test_empty_directory_raises(lab):
    with pytest.raises(InputError, match="no recording and no log"):
        draft_study(lab.source)


@pytest.mark.parametrize(
    ("directory", "lines", "counts"),
    [
        (
            "facehouse",
            [
                'stimulus = { house = ["S  1"], face = ["S  2"] }',
                'reference = "recorded"',
            ],
            {"house": 1296, "face": 1260},
        ),
        (
            "motor64",
            ['stimulus = { left = "T1", right = "T2" }'],
            {"left": 46, "right": 44},
        ),
        ("attention", ['category = "position"'], {"1": 40, "2": 40}),
        (
            "logs/psychopy-rdk",
            ['category = "direction"', 'choice = "respDots.keys"'],
            {"left": 50, "right": 50},
        ),
    ],
)
def test_drafts_convert_public_sources(lab, real_data, directory, lines, counts):
    source = real_data / directory
    trials = lab.convert_and_read(
        base=edit_draft(draft_study(source), *lines), source=source
    )
    assert trials["category"].value_counts().to_dict() == counts


def test_drafts_of_public_datasets_are_valid(real_data):
    roots = [path for path in (real_data / "events").iterdir() if path.is_dir()]
    drafts = {root.name: draft_study(root) for root in roots}
    assert len([Study(**tomllib.loads(draft)) for draft in drafts.values()]) == 6
    assert 'column = "value"' in drafts["erpcore-n170"]
    assert "'animal_target'" in drafts["ds002680"]
