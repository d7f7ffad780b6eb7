"""Time ``fit_mixed_model`` beside lme4, from a table of trials to standard errors.

lme4 runs with its default controls, and R's start-up is not counted. ``glmer`` is timed
on binomial counts, its fastest input, excluding their aggregation; ours receives
the 0/1 trials. Times are CPU medians on one thread.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mne_perclearn.stats import fit_mixed_model

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "mixed_models"
RANDOM = {"intercept": "1", "slopes": "1 + d + x", "maximal": "1 + d + x + dx"}
LME4 = """
suppressMessages(library(lme4))
args <- commandArgs(TRUE)
data <- read.csv(args[1])
terms <- paste("~ d + x + dx + (", args[4], "| subject)")
constant <- 0
if (args[3] == "gaussian") {
  fit <- function() lmer(paste(args[2], terms), data, REML = FALSE)
} else {
  data$wrong <- 1 - data$correct
  data <- aggregate(cbind(correct, wrong) ~ d + x + dx + subject, data, sum)
  constant <- sum(lchoose(data$correct + data$wrong, data$correct))
  fit <- function() glmer(paste("cbind(correct, wrong)", terms), data, binomial)
}
times <- c()
while (length(times) < 15 && sum(times[-1]) < 1 && sum(times) < 3) {
  times <- c(times, sum(system.time({model <- fit(); vcov(model)}, FALSE)[1:2]))
}
cat(median(if (length(times) > 1) times[-1] else times),
    sprintf("%.8f", logLik(model) - constant))
"""


def generate_designs():
    """Yield each design's name, table, response, family and random terms."""
    for name, case in json.loads(
        (REFERENCE / "reference.json").read_text("utf-8")
    ).items():
        data = pd.read_csv(REFERENCE / case["data"])
        high = data["coherence"] > 35 if "rt" in data else data["component"] == "late"
        data = data.assign(d=data["day"] - 2, x=high - 0.5, dx=lambda t: t.d * t.x)
        yield name, data, case["response"], case["family"], RANDOM[case["random"]]

    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(24), 900)
    d, x = rng.integers(-1, 2, len(subject)), rng.uniform(-0.5, 0.5, len(subject))
    subject_coefs = rng.normal([1, 0.3, 1], [0.5, 0.2, 0.4], (24, 3))[subject]
    signal = subject_coefs[:, 0] + subject_coefs[:, 1] * d + subject_coefs[:, 2] * x
    data = pd.DataFrame({"subject": subject, "d": d, "x": x, "dx": d * x})
    data["rt"] = rng.normal(signal)
    data["correct"] = (rng.logistic(signal) > 0).astype(int)
    for response, family in ("rt", "gaussian"), ("correct", "binomial"):
        yield f"continuous/{response}/slopes", data, response, family, RANDOM["slopes"]


def time_mixed_model(data, response, family, random):
    """Return our seconds per fit, and the log likelihood."""
    times = []
    for _ in range(16):
        start = time.process_time()
        fit = fit_mixed_model(
            f"{response} ~ d + x + dx",
            data,
            groups="subject",
            re_formula=random,
            family=family,
        )
        times.append(time.process_time() - start)
    return np.median(times[1:]), fit.log_likelihood


def time_lme4(data, response, family, random):
    """Return lme4's seconds per fit, and the log likelihood."""
    with tempfile.TemporaryDirectory() as directory:
        script, table = Path(directory, "fit.R"), Path(directory, "data.csv")
        script.write_text(LME4)
        data.to_csv(table, index=False)
        process = subprocess.run(
            ["Rscript", script, table, response, family, random],
            capture_output=True,
            check=True,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
    return map(float, process.stdout.split())


def run_benchmark():
    """Print the table; an argument keeps only the designs whose names contain it."""
    probe = ["Rscript", "-e", "library(lme4)"]
    if (
        not shutil.which("Rscript")
        or subprocess.run(probe, capture_output=True).returncode
    ):
        print("Skipped: this benchmark needs R with lme4.")
        return
    print("| Design | Rows | Ours (ms) | lme4 (ms) | Ratio | Log likelihood gained |")
    print("| --- | --: | --: | --: | --: | --: |")
    for name, data, *model in generate_designs():
        if "".join(sys.argv[1:]) not in name:
            continue
        (seconds, log_likelihood), (lme4_seconds, lme4_log_likelihood) = (
            time_mixed_model(data, *model),
            time_lme4(data, *model),
        )
        # lme4's default optimiser can stop early, but must not find a higher maximum.
        assert log_likelihood > lme4_log_likelihood - 0.01, (
            name,
            log_likelihood,
            lme4_log_likelihood,
        )
        print(
            f"| {name} | {len(data):,} | {1e3 * seconds:.1f} "
            f"| {1e3 * lme4_seconds:.0f} | {lme4_seconds / seconds:.0f}× "
            f"| {log_likelihood - lme4_log_likelihood:.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        run_benchmark()
