"""
Decode a session
================

When does the EEG discriminate faces from cars, and where on the scalp? We fit a
logistic discriminator in each 50 ms window, and score it on held-out trials.
"""

# %%
# Epochs and labels
# -----------------
# These epochs are simulated. Your own ``mne.Epochs`` work the same way.

import numpy as np

import mne_perclearn as pl

trials = pl.simulation.simulate_trials(n_subjects=1, n_sessions=1)
epochs = pl.simulation.simulate_epochs(trials)
y = epochs.metadata["category"]
print(y.value_counts())

# %%
# The Az curve and its thresholds
# -------------------------------
# Az is the area under the ROC curve, here with leave-one-out. The thresholds come from
# 1,000 label permutations. The uncorrected one is valid for a preselected window, and
# the corrected one for a search over all windows.

discriminator = pl.SlidingLogisticDiscriminator(tmin=-0.1, tmax=0.7)
result = pl.cross_val_discriminate(discriminator, epochs, y, random_state=0)
result.plot()

# %%
# The Early and the Late component are the peaks within two time ranges.

curve = result.to_data_frame()
ranges = {"early": (0.12, 0.25), "late": (0.30, 0.60)}
rows = [curve["az"][curve["time"].between(*span)].idxmax() for span in ranges.values()]
peaks = curve.loc[rows].set_axis(list(ranges))
peaks.round(3)

# %%
# The forward model
# -----------------
# A filter's weights also cancel noise, so they do not show where the signal is. The
# forward model does. Positive means more positive for faces, the last category in
# sorted order.

forward = pl.ForwardModel(discriminator).fit(epochs, y)
forward.plot_topomap(peaks["time"])

# %%
# In a simulation we can compare it with the ground truth.

true_patterns = pl.simulation.simulate_topographies()
for name, row in zip(ranges, rows, strict=True):
    r = np.corrcoef(forward.patterns_[row], true_patterns[name])[0, 1]
    print(f"{name}: r = {r:.2f} with the true topography")
