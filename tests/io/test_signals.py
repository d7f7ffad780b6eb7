"""Every format keeps its samples, timing and channels, and is valid BIDS."""

import datetime
import json
import re
import struct

import mne
import numpy as np
import pandas as pd
import pytest

from mne_perclearn import InputError, read_trials
from mne_perclearn.io import find_study, list_recordings, read_recording

STUDY = "events.stimulus = { face = [11], car = [21] }"
NAMES = ["Fz", "Cz", "Pz", "Oz", "C3", "C4"]
SECRET = "Zebedee"


def make_raw(names=NAMES, types="eeg"):
    """Twelve seconds with an impulse at each marker, and the first two cropped."""
    raw = mne.io.RawArray(
        np.zeros((len(names), 2400)), mne.create_info(names, 200.0, types)
    )
    raw.set_meas_date(datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC))
    raw.info["subject_info"] = {"last_name": SECRET, "first_name": SECRET}
    raw.info["description"] = f"Recorded from {SECRET}"
    onsets = [3.0, 4.505, 7.25, 9.0]
    for onset in onsets:
        raw[:, round(200 * onset)] = 1e-4
    texts = ["11", "21", "21", "11", f"{SECRET} sneezed", f"BAD_{SECRET}"]
    raw.set_annotations(mne.Annotations([*onsets, 10, 11], 0, texts))
    return raw.crop(tmin=2)


def save_raw(raw, path):
    if path.suffix == ".fif":
        raw.save(path, verbose="error")
    else:
        # Exporters disagree on the start of a cropped recording, so reset first_samp.
        uncropped = mne.io.RawArray(raw.get_data(), raw.info)
        spans = raw.annotations
        onsets = spans.onset - raw.first_time
        uncropped.set_annotations(mne.Annotations(onsets, 0, spans.description))
        uncropped.export(path, verbose="error")


def load_recordings(root):
    study = find_study(root)
    return [read_recording(r, study) for r in list_recordings(root, study)]


def find_impulses(raw):
    return np.flatnonzero(raw.get_data([0])[0] > 5e-5).tolist()


@pytest.mark.parametrize("anonymize", [False, True])
def test_each_format_keeps_samples_and_onsets(lab, bids_errors, anonymize):
    formats = [".vhdr", ".edf", ".bdf", ".set", "_raw.fif"]
    for subject, suffix in enumerate(formats, 1):
        save_raw(make_raw(), lab.source / f"{subject}{suffix}")
    meg = make_raw(["MEG 0111", "MEG 0112", "Cz"], ["mag", "grad", "eeg"])
    save_raw(meg, lab.source / "6_raw.fif")
    patterns = json.dumps(["{subject}" + suffix for suffix in formats])
    text = f"convert = {{ recordings = {patterns}, anonymize = {int(anonymize)} }}"
    trials = lab.convert_and_read(text, STUDY)

    assert trials["category"].tolist() == ["face", "car", "car", "face"] * 6
    for raw, (_, subject_trials) in zip(
        load_recordings(lab.bids), trials.groupby("subject"), strict=True
    ):
        assert find_impulses(raw) == (200 * subject_trials["onset"]).round().tolist()
        assert find_impulses(raw) == [200, 501, 1050, 1400]
        assert raw.get_data().max() == pytest.approx(1e-4, rel=1e-3)
        assert (raw.info["meas_date"] is None) or not anonymize
    assert lab.find_file("*_meg.fif").parent.name == "meg"
    files = [path for path in lab.bids.rglob("*") if path.is_file()]
    assert any(SECRET.encode() in path.read_bytes() for path in files) != anonymize
    assert bids_errors(lab.bids) == []


def test_onsets_are_valid_after_resampling(lab):
    save_raw(make_raw(), lab.source / "a.vhdr")
    lab.convert_sources('convert.recordings = "a.vhdr"', STUDY)
    header = lab.find_file("*.vhdr")
    raw = mne.io.read_raw(header, preload=True).resample(400)
    raw.export(header, overwrite=True, verbose="error")
    (raw,) = load_recordings(lab.bids)
    for sample in (400 * read_trials(lab.bids)["onset"]).round().astype(int):
        assert raw.get_data([0], sample - 20, sample + 20).argmax() == 20


def test_a_trigger_channel_typed_as_eeg_gives_markers(lab):
    raw = make_raw(["Fz", "Cz", "Trigger"]).set_annotations(None)
    raw[2, :] = 0
    raw[2, 200:204], raw[2, 500:504] = 11, 21
    raw[2, 199] = 1  # One line of the port rose a sample early.
    save_raw(raw, lab.source / "a_raw.fif")
    trials = lab.convert_and_read('convert.recordings = "a_raw.fif"', STUDY)
    assert trials[["onset", "category"]].values.tolist() == [[1, "face"], [2.5, "car"]]
    assert lab.read_table("*channels.tsv")["type"].tolist() == ["EEG", "EEG", "TRIG"]


def test_nonstandard_channel_names_get_types_and_positions(lab):
    names = ["Fc5.", "FP1", "EEG Fz", "VEOG", "Status", "LO1"]
    lab.write_session(names=names)
    lab.convert_sources('channels.eog = ["LO1"]')
    (raw,) = load_recordings(lab.bids)
    assert raw.get_channel_types() == ["eeg"] * 3 + ["eog", "stim", "eog"]
    fc5, fp1, fz = (channel["loc"][:3] for channel in raw.info["chs"][:3])
    assert fc5[0] < fp1[0] < -0.01 and abs(fz[0]) < 0.005 and fp1[1] > fz[1] > fc5[1]
    assert not list(lab.bids.rglob("*electrodes.tsv"))
    with pytest.raises(InputError, match=r"`eog` under \[channels\] lists 'IO9'"):
        lab.convert_sources('channels.eog = ["IO9"]')


def test_only_measured_positions_are_written(lab, bids_errors):
    montage = mne.channels.make_standard_montage("mgh60")
    template = make_raw(montage.ch_names[::5]).set_montage(montage)
    measured = template.copy()
    moved = template.get_montage().get_positions()
    rng = np.random.default_rng(0)
    moved["ch_pos"] = {
        n: p + rng.normal(0, 3e-3, 3) for n, p in moved["ch_pos"].items()
    }
    measured.set_montage(mne.channels.make_dig_montage(**moved))
    save_raw(template, lab.source / "1_raw.fif")
    save_raw(measured, lab.source / "2_raw.fif")
    lab.convert_sources('convert.recordings = "{subject}_raw.fif"', STUDY)
    assert lab.find_file("*electrodes.tsv").name.startswith("sub-2")
    actual = [
        channel["loc"][:3] for channel in load_recordings(lab.bids)[1].info["chs"]
    ]
    np.testing.assert_allclose(actual, list(moved["ch_pos"].values()), atol=1e-6)
    assert bids_errors(lab.bids) == []


def test_a_fif_file_in_several_parts_is_one_recording(lab):
    raw = make_raw([f"MEG {i:04}" for i in range(200)], "mag")
    raw.save(lab.source / "a_raw.fif", split_size="2MB", verbose="error")
    assert len(list(lab.source.iterdir())) > 1
    assert len(lab.convert_and_read('convert.recordings = "*.fif"', STUDY)) == 4
    assert load_recordings(lab.bids)[0].n_times == raw.n_times


def test_stale_header_links_raise(lab):
    lab.write_session()
    for path in lab.source.iterdir():
        path.rename(path.with_stem("S02_d1"))
    with pytest.raises(InputError, match=r"S02_d1\.vhdr.*S01_d1\.eeg.*renamed"):
        lab.convert_sources()
    assert not lab.bids.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stem: stem.with_suffix(".vmrk").unlink(), r"S02_d1\.vmrk, is missing"),
        (lambda stem: stem.with_suffix(".eeg").write_bytes(bytes(8000)), "truncated"),
        (lambda stem: stem.with_suffix(".vhdr").write_text("?"), "cannot read it"),
        (lambda stem: stem.with_suffix(".csv").unlink(), "it has no log"),
        (lambda stem: stem.with_suffix(".csv").write_text(""), "the file is empty"),
    ],
)
def test_corrupt_run_is_reported_and_others_convert(lab, damage, message):
    lab.write_session("S01_d1"), lab.write_session("S02_d1")
    damage(lab.source / "S02_d1")
    with pytest.raises(InputError, match=rf"Not converted:\n.*S02_d1.*{message}"):
        lab.convert_sources()
    assert set(read_trials(lab.bids)["subject"]) == {"01"}
    assert not (lab.bids / "sub-02").exists()


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a_raw.fif", "a.set"])
@pytest.mark.parametrize("byte_count", [100, 5000])
def test_truncated_file_is_rejected(lab, name, byte_count):
    save_raw(make_raw(), path := lab.source / name)
    path.write_bytes(path.read_bytes()[:-byte_count])
    with pytest.raises(InputError, match=rf"{name}.*truncated"):
        lab.convert_sources(f'convert.recordings = "{name}"', STUDY)


def test_fif_truncated_between_buffers_is_rejected(lab):
    save_raw(make_raw(), path := lab.source / "a_raw.fif")
    content = path.read_bytes()
    buffer_tag = struct.pack(">iii", 300, 4, 4 * 200 * len(NAMES))
    path.write_bytes(content[: content.rindex(buffer_tag)])
    with pytest.raises(InputError, match=r"end early, at 9\.0 s"):
        lab.convert_sources('convert.recordings = "a_raw.fif"', STUDY)


def test_missing_fif_split_is_rejected(lab):
    raw = make_raw([f"MEG {i:04}" for i in range(200)], "mag")
    *_, last = raw.save(lab.source / "a_raw.fif", split_size="2MB", verbose="error")
    last.unlink()
    with pytest.raises(InputError, match="truncated"):
        lab.convert_sources('convert.recordings = "a_raw.fif"', STUDY)


def test_edf_with_unknown_record_count_is_accepted(lab):
    save_raw(make_raw(), path := lab.source / "a.edf")
    content = path.read_bytes()
    path.write_bytes(content[:236] + b"-1      " + content[244:])
    assert len(lab.convert_and_read('convert.recordings = "a.edf"', STUDY)) == 4


def test_edf_annotation_text_is_not_parsed_as_onset(lab):
    raw = make_raw()
    raw.annotations.append(11.5, 0, "reward+500")
    save_raw(raw, lab.source / "a.edf")
    assert len(lab.convert_and_read('convert.recordings = "a.edf"', STUDY)) == 4


@pytest.mark.parametrize("subtype", [b"EDF+C", b"EDF+D"])
def test_edf_with_marker_beyond_end_is_rejected(lab, subtype):
    save_raw(make_raw(), path := lab.source / "a.edf")
    content = path.read_bytes().replace(b"+5.25\x15", b"+55.2\x15")
    assert content != path.read_bytes()
    path.write_bytes(content.replace(b"EDF+C", subtype))
    with pytest.raises(InputError, match="end early"):
        lab.convert_sources('convert.recordings = "a.edf"', STUDY)


def test_channels_tsv_may_rename_but_not_reorder_or_add(lab):
    lab.write_session()
    lab.convert_sources()
    lab.write_file(lab.find_file("*channels.tsv"), "name\ttype\nFz\tEEG\nLO1\tHEOG\n")
    (raw,) = load_recordings(lab.bids)
    assert (raw.ch_names, raw.get_channel_types()) == (["Fz", "LO1"], ["eeg", "eog"])
    for names in ("Cz\nLO1", "Fz\nCz\nLO1"):
        lab.write_file(lab.find_file("*channels.tsv"), f"name\n{names}\n")
        with pytest.raises(InputError, match="lacks the channels 'LO1'"):
            load_recordings(lab.bids)


def test_nan_is_rejected_unless_channel_is_bad(lab):
    lab.write_session()
    lab.convert_sources()
    data = np.fromfile(lab.find_file("*.eeg"), "<f4")
    data[101] = np.nan
    data.tofile(lab.find_file("*.eeg"))
    with pytest.raises(InputError, match=r"_eeg\.vhdr: the channels 'Cz' contain NaN"):
        load_recordings(lab.bids)
    channels = pd.DataFrame({"name": ["Fz", "Cz"], "status": ["good", "bad"]})
    lab.write_file(lab.find_file("*channels.tsv"), channels)
    (raw,) = load_recordings(lab.bids)
    assert raw.info["bads"] == ["Cz"] and np.isfinite(raw.get_data()).all()


def test_uncopyable_brainvision_files_are_rewritten(lab, bids_errors):
    stems = ["1/eeg", "2/run.a", "3/linked", "4/stale"]
    for stem in stems:
        lab.write_recording(stem, [(1, "S 11"), (2, "S 21")])
    (lab.source / "3/linked.eeg").rename(lab.source / "3/data.eeg")
    for name in ("3/linked.vhdr", "4/stale.vmrk"):
        text = (lab.source / name).read_bytes()
        lab.write_file(name, re.sub(rb"\w+\.eeg", b"data.eeg", text))
    lab.convert_sources('convert.recordings = "{subject}/*.vhdr"', STUDY)
    assert [find_impulses(raw) for raw in load_recordings(lab.bids)] == [[100, 200]] * 4
    assert bids_errors(lab.bids) == []
