"""
Remove eye artefacts
====================

In a calibration, the subject blinks and looks left, right, up and down on cue. We fit
the scalp patterns to it, and project them out of the task's recording.
"""

# %%
# Fit the patterns
# ----------------
# The calibration needs annotations named ``blink``, ``left``, ``right``, ``up`` and
# ``down``. Filter and reference it like the task. Both are simulated here.

import matplotlib.pyplot as plt

import mne_perclearn as pl

trials = pl.simulation.simulate_trials(n_subjects=1, n_sessions=1, n_trials=60)
raw = pl.simulation.simulate_raw(trials).set_eeg_reference("average")
calibration = pl.simulation.simulate_calibration().set_eeg_reference("average")

regressor = pl.EOGCalibrationRegressor().fit(calibration)
regressor.plot()

# %%
# Clean the recording
# -------------------
# ``apply`` takes ``Raw``, ``Epochs`` or ``Evoked``, and returns a copy.

clean = regressor.apply(raw)

_, panels = plt.subplots(2, sharex=True, figsize=(8, 4), layout="constrained")
for axes, channel in zip(panels, ["Fp1", "Pz"], strict=True):
    for data, label, color in [(raw, "Recorded", "#E69F00"), (clean, "Clean", "black")]:
        values = data.get_data(channel, tmax=20, units="uV")[0]
        axes.plot(data.times[: len(values)], values, color=color, lw=0.7, label=label)
    axes.set_ylabel(f"{channel} (µV)")
panels[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
panels[1].set_xlabel("Time (s)")

# %%
# All of preprocessing in one call
# --------------------------------
# :func:`~mne_perclearn.preprocessing.clean_session` is what ``mne-perclearn run`` uses.
# It also filters, finds bad channels, references, and drops gross artefacts. We corrupt
# one channel and one trial for it to detect.

raw = pl.simulation.simulate_raw(trials)
raw["P3", :] = 10 * raw.get_data("P3")
raw["Cz", raw.time_as_index(trials["onset"][4] + 0.3)[0]] = 500e-6

session = pl.preprocessing.clean_session(
    [(raw, trials)],
    pl.preprocessing.Cleaning(tmin=-0.1, tmax=0.8),
    calibration=pl.simulation.simulate_calibration(),
)
print(session.channels, session.dropped, sep="\n\n")
print(f"\n{len(session.epochs['stimulus'])} of {len(trials)} epochs are left")
