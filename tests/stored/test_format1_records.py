"""Convert again into a dataset whose records have version 1. Never rewrite it."""

import shutil
from pathlib import Path

import pytest

from mne_perclearn import convert_to_bids, read_trials

ROOT = Path(__file__).parent / "format1_records"
MANUAL_EDITS = {
    "*channels.tsv": (b"good", b"bad"),
    "*events.tsv": (b"\t100\n", b"\t999\n"),
    "participants.tsv": (b"\t20\n", b"\t21\n"),
    "*_eeg.json": (b'"EEGReference": "n/a"', b'"EEGReference": "FCz"'),
}


def read_visible_files(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and ".perclearn" not in path.parts
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("\n", "\nconvert.line_freq = 50\n"), ("{session}", "{run}")],
    ids=["unchanged", "line_freq", "pattern"],
)
def test_the_result_is_a_fresh_conversion_with_the_manual_edits(tmp_path, old, new):
    shutil.copytree(ROOT, tmp_path, dirs_exist_ok=True)
    source, root, expected = (tmp_path / name for name in ("source", "bids", "fresh"))
    config = source / "perclearn.toml"
    config.write_text(config.read_text().replace(old, new, 1 if old == "\n" else -1))
    convert_to_bids(source, expected)
    for pattern, edit in MANUAL_EDITS.items():
        (path,) = expected.rglob(pattern)
        assert edit[0] in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(*edit, 1))
    convert_to_bids(source, root)
    assert read_visible_files(root) == read_visible_files(expected)
    # Version 1 has no hash that would show a header to be unedited.
    backups = (root / ".perclearn/replaced").rglob("*.*")
    assert {path.suffix for path in backups} <= {".vhdr", ".vmrk"}
    assert set(convert_to_bids(source, root).table["status"]) == {"unchanged"}
    assert read_visible_files(root) == read_visible_files(expected)


def test_run_with_missing_source_is_kept(tmp_path):
    shutil.copytree(ROOT, tmp_path, dirs_exist_ok=True)
    source, root = tmp_path / "source", tmp_path / "bids"
    (source / "S02_d1.csv").unlink()
    convert_to_bids(source, root)
    assert read_trials(root).equals(read_trials(ROOT / "bids"))
    assert "sub-02\t30" in (root / "participants.tsv").read_text()
