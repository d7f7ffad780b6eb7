"""
Generalise over time, and transfer between days
===============================================

A filter that still works at another time, or on another day, implies the same pattern
there. So we can ask whether training changed a pattern, or only its strength.
"""

# %%
# One simulated subject trains for three days. The Late component doubles in amplitude,
# and keeps its topography and its latency.

import pandas as pd

import mne_perclearn as pl

effects = pl.simulation.Effects.none(late_gain=2)
trials = pl.simulation.simulate_trials(n_subjects=1, effects=effects)
epochs = pl.simulation.simulate_epochs(trials)
discriminator = pl.SlidingLogisticDiscriminator(tmin=-0.1, tmax=0.7)

# %%
# Temporal generalisation
# -----------------------
# We train in each window of the last day, and test in every other. The Late component
# makes a large block on the diagonal, and the Early one a small block. A filter trained
# on noise can pick up a strong signal by chance, with either sign, which makes stripes.

last_day = epochs["session == '3'"]
pl.cross_val_generalize(discriminator, last_day, last_day.metadata["category"]).plot()

# %%
# Transfer
# --------
# Each panel tests one day's trials with the filters of all three days. The curves
# within a panel lie close together, while the Late peak grows from panel to panel: a
# stronger signal with the same pattern. A new pattern would lose Az in both directions.

transfer = pl.cross_val_transfer(
    discriminator, epochs, trials["category"], trials["session"]
)
transfer.plot()

# %%
# The mean Az around the Late peak:

late = transfer.az[:, :, (transfer.times > 0.4) & (transfer.times < 0.5)].mean(axis=2)
days = [f"day {session}" for session in transfer.sets]
pd.DataFrame(late, days, days).rename_axis(index="train", columns="test").round(2)
