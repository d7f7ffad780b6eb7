"""
Fit a custom learning model
===========================

A :class:`~mne_perclearn.behavior.LearningRule` is a few priors and three small
functions. It is then fitted, compared and stored like the models that come with the
package.
"""

# %%
# Write the rule
# --------------
# This observer has a fixed sensitivity, and a bias that moves towards each rewarded
# choice and away from each unrewarded one.

from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from mne_bids import BIDSPath

import mne_perclearn as pl


def compute_decision(p, state, trial):
    dv = p.beta * trial.evidence + state.bias
    return dv, dv  # the decision variable, and the log-odds of a positive choice


def update_bias(p, state, trial):
    direction = (2 * trial.choice - 1) * (2 * trial.reward - 1)
    state.bias += p.rate * (p.size * direction - state.bias)


win_stay = pl.behavior.LearningRule(
    "win_stay",
    parameters={
        "beta": ("log", 0.5, 1.5),  # a normal prior: its scale, mean and SD
        "rate": ("logit", -1, 1.5),
        "size": ("identity", 0, 2),
    },
    state=["bias"],
    decide=compute_decision,
    update=update_bias,
)

# %%
# Check that its parameters can be recovered
# ------------------------------------------
# We simulate eight observers who follow the rule, and fit each.

rng = np.random.default_rng(0)
evidence = rng.choice([-1, -0.5, 0.5, 1], 864)
truth = {"beta": 1.5, "rate": 0.3, "size": 1.5}
model = pl.LearningModel(win_stay)
choices = [model.simulate(evidence, truth, random_state=rng) for _ in range(8)]

fitted = pd.DataFrame([model.fit(evidence, choice).params_ for choice in choices])
fitted.agg(["mean", "std"]).T.assign(true=truth.values()).round(2)

# %%
# Compare it with other models
# ----------------------------
# Each fit gives the log evidence, which penalises a model's complexity.

kinds = {"win_stay": win_stay, "two_rates": "two_rates", "static": "static"}
log_evidence = pd.DataFrame(
    {
        name: [pl.LearningModel(kind).fit(evidence, c).log_evidence_ for c in choices]
        for name, kind in kinds.items()
    }
)
comparison = pl.stats.compare_models(log_evidence)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(model.trials_["bias"][:150], color="black")
left.set(xlabel="Trial", ylabel="Fitted bias (log-odds)", title="The last observer")
pl.viz.plot_model_comparison(comparison, axes=right)
comparison.round(3)

# %%
# Write it as a BIDS derivative
# -----------------------------
# The files contain the parameters, the priors and the values of each trial, but no
# code, so set ``kind`` to the rule on a fit that you read, before you predict with it.

with TemporaryDirectory() as root:
    bids_path = BIDSPath(root=root, subject="01", task="facecar", description="winstay")
    path = pl.write_model_fit(model, bids_path)
    print(*sorted(file.name for file in path.directory.iterdir()), sep="\n")
    stored = pl.read_model_fit(path).set_params(kind=win_stay)

print(f"Log likelihood per choice: {stored.score(evidence, choices[-1]):.3f}")
