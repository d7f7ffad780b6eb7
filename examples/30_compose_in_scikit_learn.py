"""
Compose the estimators in scikit-learn
======================================

The estimators take ``Epochs`` or arrays, and work in ``Pipeline``, ``cross_val_score``
and ``GridSearchCV``.
"""

# %%
# A pipeline on Epochs
# --------------------
# These simulated epochs still contain blinks. The eye patterns come from the
# calibration passed to the first step, so no fold fits them to task data. The
# score is the mean Az over the windows from ``tmin`` to ``tmax``.

import matplotlib.pyplot as plt
import mne
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import mne_perclearn as pl

trials = pl.simulation.simulate_trials(n_subjects=1, n_sessions=1, n_trials=200)
raw = pl.simulation.simulate_raw(trials, sfreq=100)
calibration = pl.simulation.simulate_calibration(sfreq=100)
stimuli = ["stimulus/car", "stimulus/face"]
epochs = mne.Epochs(raw, None, stimuli, -0.1, 0.7, baseline=None, preload=True)
y = trials["category"]

late = pl.SlidingLogisticDiscriminator(tmin=0.42, tmax=0.5)
pipeline = make_pipeline(pl.EOGCalibrationRegressor(calibration), late)
print(cross_val_score(pipeline, epochs, y).round(2))

# %%
# Search over settings
# --------------------
# The best score of a search is biased, since it was selected on the same trials. To
# report a score, put the search itself in ``cross_val_score``.
#
# An array is faster to split than ``Epochs``, but needs its sample ``times``.

X = pipeline[0].fit_transform(epochs).get_data()
late.set_params(times=epochs.times)
grid = {"window": [0.01, 0.05, 0.15], "C": [0.001, 0.01, 0.1, 1, 10, 100]}
search = GridSearchCV(late, grid).fit(X, y)
print(search.best_params_)

scores = search.cv_results_["mean_test_score"].reshape(len(grid["C"]), -1)
_, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
styles = [("o-", "#0072B2"), ("s--", "#D55E00"), ("^:", "black")]
for window, az, (style, color) in zip(grid["window"], scores.T, styles, strict=True):
    axes.semilogx(grid["C"], az, style, color=color, label=f"{1000 * window:g} ms")
axes.set(xlabel="C (larger is a weaker penalty)", ylabel="Cross-validated Az")
axes.legend(title="Window")

# %%
# After MNE's transformers
# ------------------------
# Any step that keeps the shape (epochs, channels, times) can come first.

scaled = make_pipeline(mne.decoding.Scaler(scalings="mean"), late)
print(cross_val_score(scaled, X, y).round(2))

# %%
# As a transformer
# ----------------
# ``transform`` gives each trial's amplitude in each window. A second classifier can
# weigh the windows, and so use the Early and the Late component together.

windows = pl.SlidingLogisticDiscriminator(step=0.05, times=epochs.times)
stacked = make_pipeline(windows, LogisticRegression(alpha=100))
print(cross_val_score(stacked, X, y, scoring="roc_auc").round(2))
