"""
Separate signal uncertainty from criterion uncertainty
======================================================

Yang et al. 2014 asked whether training sharpens the percept or the boundary between two
categories. Here we do their analysis step by step, from a lab's logs.
``mne-perclearn run`` does the same, and writes a report.
"""

# %%
# From logs to the trial table
# ----------------------------
# Two simulated groups judge Glass patterns as radial or concentric, before and after
# training. Training lowers signal uncertainty in both, and criterion uncertainty
# in the criterion group alone.

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import mne_perclearn as pl

with TemporaryDirectory() as directory:
    source, bids = Path(directory, "source"), Path(directory, "bids")
    truth = pl.simulation.simulate_glass_study(source, n_subjects=26, n_days=0)
    pl.convert_to_bids(source, bids)
    trials = pl.read_trials(bids).merge(pl.io.read_participants(bids))

trials = trials.dropna(subset="choice")
trials["session"] = pd.Categorical(trials["session"], ["pre", "post"])
trials["concentric"] = trials["choice"] == "concentric"
trials[["subject", "group", "session", "feature", "strength", "choice"]].head()

# %%
# One observer
# ------------
# ``feature`` is the spiral angle, and ``strength`` the proportion of signal dipoles.
# The model gives the percept an SD that falls with the signal, and the criterion a mean
# ``mu`` and an SD ``delta``.

pretest = trials.query("subject == '01' and session == 'pre'")
model = pl.UncertaintyModel().fit(
    pretest[["feature", "strength"]], pretest["concentric"]
)
model.plot()
model.to_data_frame().round(1)

# %%
# All subjects, before and after
# ------------------------------

fits, sigmas = [], []
for key, rows in trials.groupby(["subject", "group", "session"], observed=True):
    labels = dict(zip(["subject", "group", "session"], key, strict=True))
    X, y = rows[["feature", "strength"]], rows["concentric"]
    model = pl.UncertaintyModel().fit(X, y)
    fits.append(labels | model.params_)
    sigmas.append(
        pd.DataFrame(labels | {"signal": model.levels_, "sigma": model.sigma_})
    )
order = {"session": trials["session"].dtype}
fits, sigmas = pd.DataFrame(fits).astype(order), pd.concat(sigmas).astype(order)

pl.viz.plot_signal_uncertainty(sigmas)
pl.viz.plot_criterion_uncertainty(fits, boundary=45)

# %%
# Do the groups differ?
# ---------------------
# A change in one group and none in the other does not show that they differ. The
# ``group:session`` interaction tests that.

anova = pl.stats.mixed_anova(
    fits, dv="delta", subject="subject", within="session", between="group"
)
anova[["F", "df1", "df2", "p", "partial_eta_sq"]].round(4)

# %%
# The fitted criterion SD, and the true one:

pd.concat(
    {
        name: table.groupby(["group", "session"], observed=True)["delta"].mean()
        for name, table in {"fitted": fits, "true": truth.astype(order)}.items()
    },
    axis=1,
).round(1)
