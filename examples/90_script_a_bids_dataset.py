"""
Script your own analysis of a BIDS dataset
==========================================

``mne-perclearn run`` is made of public functions. Here we call them ourselves: from a
BIDS dataset, through clean epochs, to a result in a new derivative.
"""

# %%
# Read the trials
# ---------------
# This small simulated dataset comes with the project, in ``bids_examples``. The trial
# table needs no signal file.

from pathlib import Path
from tempfile import TemporaryDirectory

from mne_bids import BIDSPath

import mne_perclearn as pl

bids_root = Path("../bids_examples/facecar/bids")
trials = pl.read_trials(bids_root)
trials[["subject", "session", "trial", "onset", "category", "choice"]].head()

# %%
# Clean one session
# -----------------
# The trial table is attached to the epochs as their metadata, so the labels stay
# aligned whichever trials are dropped.

study = pl.io.find_study(bids_root)
for recording in pl.io.list_recordings(bids_root, study):
    if (recording.subject, recording.session) == ("01", "2"):
        if recording.is_calibration:
            calibration = pl.io.read_recording(recording, study)
        else:
            raw = pl.io.read_recording(recording, study)

session = pl.preprocessing.clean_session(
    [(raw, trials.query("subject == '01' and session == '2'"))],
    pl.preprocessing.Cleaning(tmin=-0.1, tmax=0.8),
    calibration=calibration,
)
epochs = session.epochs["stimulus"]

# %%
# Decode, and write the result
# ----------------------------
# With only 40 trials the curve is noisy, and the thresholds are high.

result = pl.cross_val_discriminate(
    pl.SlidingLogisticDiscriminator(),
    epochs,
    epochs.metadata["category"],
    random_state=0,
)
with TemporaryDirectory() as root:
    bids_path = BIDSPath(root=root, subject="01", session="2", task="facecar")
    path = pl.write_discrimination(result, bids_path.update(description="custom"))
    print(*sorted(file.name for file in path.directory.iterdir()), sep="\n")
    pl.read_discrimination(path).plot()
