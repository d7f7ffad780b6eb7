"""Insert identifiers into every field of the sources, and search every output byte."""

import base64
import gzip
import re
import struct
import zipfile
from datetime import UTC, date, datetime
from io import BytesIO

import mne
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tomli_w

from mne_perclearn import InputError, convert_to_bids, run_pipeline

NAME = "Zebedee"
BIRTHDAY = date(1987, 6, 5)
RECORDED = datetime(2013, 11, 23, 14, 37, 52, tzinfo=UTC)
UNIX_TIME = int(RECORDED.timestamp())
TEXT = f"{NAME} {BIRTHDAY} {RECORDED:%H:%M:%S} /home/quuxlab/eeg"
CHANNELS = ["Fz", "Cz", "Pz", "Oz", "C3", "C4", "P7", "P8"]
DATE_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%d.%m.%y", "%B %d, %Y"]


def encode_texts(texts):
    encodings = ("utf-8", "utf-16-le", "utf-16-be")
    return {
        (text, spelling.encode(encoding))
        for text in texts
        for spelling in (text, text.lower(), text.upper())
        for encoding in encodings
    }


def encode_integer(label, value):
    """Encode a 32-bit integer as the size and data of a FIF tag."""
    return {(label, struct.pack(">iii", size, 0, value)) for size in (4, 8)}


PERSON_PATTERNS = encode_texts([NAME, *map(BIRTHDAY.strftime, DATE_FORMATS)])
PERSON_PATTERNS |= encode_integer("Julian birthday", BIRTHDAY.toordinal() + 1_721_425)
ALL_PATTERNS = PERSON_PATTERNS | encode_texts(
    [
        *map(RECORDED.strftime, [*DATE_FORMATS, "%H:%M:%S", "%H.%M.%S"]),
        *("quuxlab", "Xanthe"),
    ]
)
ALL_PATTERNS |= encode_integer("FIF date", UNIX_TIME)
ALL_PATTERNS |= {("FIF identifier", struct.pack(">ii", UNIX_TIME, 0))}
UNIX_TIME_TEXT = re.compile(rb"(?<![\w.])%d\d{3}" % (UNIX_TIME // 1000))


def iterate_contents(content):
    """Yield a file's bytes, and those of everything that is embedded in it."""
    yield content
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from iterate_contents(archive.read(name))
    elif content.startswith(b"\x1f\x8b\x08"):
        yield from iterate_contents(gzip.decompress(content))
    for encoded in re.findall(rb"base64,\s*([A-Za-z0-9+/\n]+=*)", content):
        yield from iterate_contents(base64.b64decode(encoded + b"=="))


def find_leaks(root, patterns):
    """List each file with the identifiers in its name or content."""
    leaks = set()
    for path in root.rglob("*"):
        name = path.relative_to(root).as_posix()
        data = path.read_bytes() if path.is_file() else b""
        for content in (name.encode(), *iterate_contents(data)):
            leaks |= {
                (name, label) for label, encoded in patterns if encoded in content
            }
            if patterns is ALL_PATTERNS and UNIX_TIME_TEXT.search(content):
                leaks.add((name, "Unix time"))
    return sorted(leaks)


def simulate_run(seed):
    rng = np.random.default_rng(seed)
    onsets = 2 + np.cumsum(rng.integers(150, 200, 40)) / 100
    categories = rng.permutation(np.resize(["face", "car"], 40))
    data = 5e-6 * rng.standard_normal((len(CHANNELS), 8000))
    raw = mne.io.RawArray(data, mne.create_info(CHANNELS, 100.0, "eeg"))
    raw.set_meas_date(RECORDED)
    texts = [*(f"{category} {NAME}" for category in categories), TEXT, f"BAD_{TEXT}"]
    raw.set_annotations(mne.Annotations([*onsets, 0.5, 1], 0, texts))
    log = {
        "onset": UNIX_TIME + onsets,
        "category": categories,
        "choice": rng.choice(["face", "car"], 40),
        "response_time": rng.integers(40, 90, 40) / 100,
        "feedback_onset": UNIX_TIME + onsets + 1,
        "comment": TEXT,
        "date": RECORDED.isoformat(),
        f"rated_by_{NAME}": 1,
    }
    return raw, pd.DataFrame(log)


def write_edf(raw, path):
    raw.export(path, verbose="error")
    content = bytearray(path.read_bytes())
    signal_count = int(content[252:256])
    fields = {
        8: f"{NAME} F {BIRTHDAY:%d-%b-%Y} {NAME}_{NAME} quuxlab",
        88: f"Startdate {RECORDED:%d-%b-%Y} {NAME} {NAME} /home/quuxlab",
        256 + 16 * signal_count: TEXT,  # The first signal's transducer.
        256 + 136 * signal_count: TEXT,  # Its prefiltering.
    }
    for offset, text in fields.items():
        content[offset : offset + 80] = text.ljust(80).encode()
    path.write_bytes(content)


def write_brainvision(raw, path):
    raw.export(path, verbose="error")
    path.write_bytes(path.read_bytes() + f"\n{TEXT}\n".encode())
    assert b"20131123143752" in path.with_suffix(".vmrk").read_bytes()


def write_eeglab(raw, path):
    raw.export(path, verbose="error")
    fields = {k: x for k, x in scipy.io.loadmat(path).items() if k[0] != "_"}
    names = ("setname", "filename", "filepath", "subject", "comments", "history")
    scipy.io.savemat(path, fields | dict.fromkeys(names, TEXT), appendmat=False)


def write_fif(raw, path):
    identifier = dict(version=1, machid=np.ones(2, int), secs=UNIX_TIME, usecs=0)
    max_info = dict(sss_info={}, max_st={}, sss_ctc={}, sss_cal={})
    names = ("description", "experimenter", "proj_name", "acq_pars", "acq_stim")
    fields = dict.fromkeys(names, TEXT) | {
        "meas_id": identifier,
        "subject_info": dict(his_id=TEXT, last_name=NAME, birthday=BIRTHDAY),
        "device_info": dict.fromkeys(("type", "model", "serial", "site"), TEXT),
        "helium_info": dict(orig_file_guid=TEXT, meas_date=RECORDED),
        "proc_history": [
            dict(block_id=identifier, date=(UNIX_TIME, 0), max_info=max_info)
            | dict(experimenter=TEXT, creator=TEXT)
        ],
    }
    raw.info = mne.Info(dict(raw.info) | fields)
    (projector,) = mne.compute_proj_raw(raw, n_mag=1, n_eeg=1, verbose="error")
    projector["desc"] = TEXT
    raw.add_proj(projector).save(path, verbose="error")


def write_meg(raw, path):
    types = dict.fromkeys(CHANNELS, "mag")
    raw.set_channel_types(types, on_unit_change="ignore")
    write_fif(raw.rescale(1e-8), path)


WRITERS = [
    (".edf", write_edf),
    (".bdf", write_edf),
    (".vhdr", write_brainvision),
    (".set", write_eeglab),
    ("_raw.fif", write_fif),
    ("_raw.fif", write_meg),
]


def convert_study(directory, writers, *, anonymize):
    """Write a subject with each writer, and one with only a log, and convert them."""
    source, root = directory / f"{NAME} {BIRTHDAY}", directory / "Xanthe" / "bids"
    source.mkdir()
    for subject, (suffix, write_recording) in enumerate([*writers, ("", None)], 1):
        raw, log = simulate_run(subject)
        stem = f"S{subject}_{NAME}_{RECORDED:%Y%m%d}"
        if write_recording:
            write_recording(raw, source / f"{stem}{suffix}")
        if not anonymize:
            log = log.iloc[:, :4]
        (source / f"{stem}.csv").write_text(f"{TEXT}\n\n{log.to_csv(index=False)}")
    participants = pd.DataFrame({"id": range(1, len(writers) + 2), "age": 26})
    if anonymize:
        participants = participants.assign(name=NAME, born=BIRTHDAY, notes=TEXT)
    participants.to_csv(source / f"{NAME}.csv", index=False)
    study = {
        "convert": {
            "recordings": [
                f"S{{subject}}_{NAME}_*{suffix}" for suffix in dict(writers)
            ],
            "logs": f"S{{subject}}_{NAME}_*.csv",
            "participants": str(source / f"{NAME}.csv"),
            "anonymize": anonymize,
        },
        "events": {
            "stimulus": {"face": ["face*", "*/face*"], "car": ["car*", "*/car*"]}
        },
        "analysis": {"n_permutations": 19, "step": 0.2},
    }
    (source / "study.toml").write_text(tomli_w.dumps(study))
    convert_to_bids(source, root, source / "study.toml")
    return source, root


def test_search_detects_inserted_identifiers(tmp_path):
    source, root = convert_study(tmp_path, WRITERS, anonymize=False)
    expected = {NAME, "1987-06-05", "05-Jun-1987", "14:37:52", "14.37.52", "quuxlab"}
    expected |= {"20131123", "Julian birthday", "FIF date", "FIF identifier"}
    assert {label for _, label in find_leaks(source, ALL_PATTERNS)} > expected
    np.savez_compressed(root / "a.npz", name=np.array(NAME.encode()))
    (root / "a.html").write_bytes(b"base64," + base64.b64encode(TEXT.encode("utf-16")))
    leaks = find_leaks(root, ALL_PATTERNS)
    assert {("a.npz", NAME), ("a.html", NAME)} < set(leaks)
    assert "Unix time" in {label for _, label in leaks}


def test_anonymized_dataset_and_derivative_have_no_identifier(tmp_path):
    _, root = convert_study(tmp_path, WRITERS, anonymize=True)
    assert find_leaks(root, ALL_PATTERNS) == []
    (signal,) = root.glob("sub-2/eeg/*.eeg")
    signal.unlink()
    with pytest.raises(InputError, match="sub-2"):
        run_pipeline(root)
    assert (
        b"is missing"
        in (root / "derivatives/mne-perclearn/docs/sub-2.html").read_bytes()
    )
    assert list(root.glob("derivatives/*/sub-5/**/*.fif"))
    assert find_leaks(root, ALL_PATTERNS) == []


def test_derivative_omits_name_and_birthday_of_edf_header(tmp_path):
    _, root = convert_study(tmp_path, WRITERS[:1], anonymize=False)
    run_pipeline(root, tmp_path / "derivative")
    assert find_leaks(root, PERSON_PATTERNS)
    assert list(tmp_path.glob("derivative/sub-1/**/*.fif"))
    assert find_leaks(tmp_path / "derivative", PERSON_PATTERNS) == []
