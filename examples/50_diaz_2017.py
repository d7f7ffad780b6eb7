"""
Ask whether training changes early or late processing
=====================================================

Diaz et al. 2017 found that training strengthens a Late, decision-related component of
the EEG, and not an Early, sensory one. Here are the main steps of their analysis.
``mne-perclearn run`` does these and the rest, and writes a report.
"""

# %%
# Behaviour
# ---------
# Ten simulated subjects categorise faces and cars on three days. ``day`` is centred,
# and each subject has a random slope.

import matplotlib.pyplot as plt
import pandas as pd

import mne_perclearn as pl

trials = pl.simulation.simulate_trials(n_subjects=10)
trials["day"] = trials["session"].astype(int) - 2


def format_trend(column, table, family="gaussian"):
    fit = pl.stats.fit_mixed_model(
        f"{column} ~ day", table, groups="subject", re_formula="~day", family=family
    )
    slope, test = fit.params["day"], fit.test("day")
    return f"{slope:+.3f} per day, χ² = {test.statistic:.1f}, p = {test.p:.1g}"


print("Log-odds of a correct response:", format_trend("correct", trials, "binomial"))

# %%
# Decode each subject
# -------------------
# Each session gets an Az curve. Each trial gets its amplitude of each component, from
# a filter and a peak fitted without that trial.

ranges = {"early": (0.12, 0.25), "late": (0.30, 0.60)}
discriminator = pl.SlidingLogisticDiscriminator(tmin=0, tmax=0.7)
curves = []
for subject, rows in trials.groupby("subject"):
    epochs = pl.simulation.simulate_epochs(rows)
    for session, session_rows in rows.groupby("session"):
        result = pl.cross_val_discriminate(
            discriminator,
            epochs[f"session == '{session}'"],
            session_rows["category"],
            n_permutations=0,
        )
        curve = result.to_data_frame()[["time", "az"]]
        curves.append(curve.assign(subject=subject, session=session))
    for name, (tmin, tmax) in ranges.items():
        trials.loc[rows.index, name] = pl.decoding.component_amplitudes(
            pl.SlidingLogisticDiscriminator(tmin=tmin, tmax=tmax),
            epochs,
            rows["category"],
            rows["session"],
            random_state=0,
        ).amplitudes

curves = pd.concat(curves)
pl.viz.plot_az_curves(curves, components=ranges)

# %%
# Which component changes?
# ------------------------

for name, span in ranges.items():
    in_range = curves[curves["time"].between(*span)]
    peaks = in_range.groupby(["subject", "session"], as_index=False)["az"].max()
    peaks["day"] = peaks["session"].astype(int) - 2
    print(f"Peak Az, {name}:", format_trend("az", peaks))

# %%
# More signal, or less noise?
# ---------------------------
# A gain moves the categories' mean amplitudes apart. Less noise narrows their spread.
# The simulated effect is a gain.

cells = trials.groupby(["subject", "session", "day", "category"])["late"]
means = cells.mean().unstack()
late = pd.DataFrame(
    {
        "distance": means["face"] - means["car"],
        "spread": cells.var().unstack().mean(axis=1) ** 0.5,
    }
).reset_index()

_, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
for axes, column in zip(panels, ["distance", "spread"], strict=True):
    pl.viz.plot_by_session(late, column, ylabel=f"Late {column}", axes=axes)
    axes.set_ylim(bottom=0)
    print(f"Late {column}:", format_trend(column, late))

# %%
# Learning models
# ---------------
# We fit the paper's model and two baselines to each subject's choices. The simulated
# observer's sensitivity rises with practice alone, as in ``curve``.

trials["evidence"] = trials["strength"] * trials["category"].map({"face": 1, "car": -1})
trials["chose_face"] = trials["choice"].map({"face": 1, "car": 0})
log_evidence = pd.DataFrame(columns=["two_rates", "static", "curve"], dtype=float)
for subject, rows in trials.groupby("subject"):
    for kind in log_evidence:
        model = pl.LearningModel(kind).fit(rows["evidence"], rows["chose_face"])
        log_evidence.loc[subject, kind] = model.log_evidence_
pl.stats.compare_models(log_evidence).round(2)
