"""
Make the stimuli and run the staircases
=======================================

:mod:`mne_perclearn.experiment` has the stimuli and the staircases of both papers. They
are plain arrays and numbers, for PsychoPy or any other program to show.
"""

# %%
# Glass patterns
# --------------
# A spiral angle of 0° is radial, and 90° is concentric.

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

from mne_perclearn import experiment, viz

rng = np.random.default_rng(0)
viz.plot_glass_patterns(
    {
        f"{angle}°, {signal:.0%} signal": experiment.make_glass_pattern(
            angle, signal, random_state=rng
        )
        for angle, signal in [(0, 1.0), (45, 1.0), (90, 1.0), (90, 0.5)]
    }
)

# %%
# Phase coherence
# ---------------
# Pass all images at once, since they get the set's mean magnitude spectrum. Two
# drawings replace photographs here.

y, x = np.mgrid[-1:1:128j, -1:1:128j]
face = 1.0 * (np.hypot(x / 0.6, y / 0.8) < 1)
face -= np.hypot(abs(x) - 0.25, y + 0.2) < 0.1
face -= (abs(x) < 0.25) & (abs(y - 0.35) < 0.05)
car = (abs(x) < 0.85) & (abs(y - 0.1) < 0.2) | (abs(x) < 0.45) & (abs(y + 0.2) < 0.2)
car |= np.hypot(abs(x) - 0.5, y - 0.33) < 0.17

images = {}
for coherence in (0.7, 0.375):
    pair = experiment.make_phase_coherence_images(
        [face, car], coherence, random_state=rng
    )
    images[f"Face, {coherence:.1%}"], images[f"Car, {coherence:.1%}"] = pair
viz.plot_images(images)

# %%
# Two interleaved staircases
# --------------------------
# Each category has its own QUEST staircase, which targets 80% correct. The simulated
# observer sees the angle with an SD of 10°. In an experiment, the loop would show the
# pattern and wait for a key.

block = experiment.InterleavedQuest(
    ["radial", "concentric"], guess=25, max_level=45, random_state=rng
)
levels = {"radial": [], "concentric": []}
for category, degrees in block:
    levels[category].append(degrees)
    block.update(correct=rng.normal(degrees, 10) > 0)

_, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
axes.plot(levels["radial"], "o-", color="#0072B2", ms=4, label="Radial")
axes.plot(levels["concentric"], "s--", color="#D55E00", ms=4, label="Concentric")
axes.axhline(10 * norm.ppf(0.8), color="black", ls=":", label="True threshold")
axes.set(xlabel="Trial of that category", ylabel="Degrees from the boundary")
axes.legend()
print({name: round(level, 1) for name, level in block.thresholds.items()})
