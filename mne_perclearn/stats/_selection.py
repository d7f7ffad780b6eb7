"""Random-effects Bayesian model selection."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special
from scipy.integrate import quad_vec

from .._errors import InputError, UnsupportedError

# SPM's convergence tolerance for alpha, which reproduces its published results.
_COUNT_TOLERANCE = 1e-3


def compare_models(log_evidence: ArrayLike | pd.DataFrame) -> pd.DataFrame:
    """Estimate the frequency of each model among subjects, who may differ in model.

    This is the variational method of SPM's ``spm_BMS``, with one prior count per
    model. Exceedance probabilities are integrated, not sampled, and deterministic.

    Parameters
    ----------
    log_evidence : array or DataFrame, shape (n_subjects, n_models)
        The log evidence of each model for each subject. A table's columns name the
        models.

    Returns
    -------
    table : DataFrame
        A row per model. ``alpha`` is its count in the Dirichlet posterior,
        ``frequency`` its expected proportion of the population, and ``exceedance`` the
        probability that it is the most frequent. ``bor``, the Bayesian omnibus risk, is
        the probability that all models are equally frequent, and
        ``protected_exceedance`` corrects for it.

    Examples
    --------
    >>> evidence = pd.DataFrame({"a": [-90, -80, -95], "b": [-99, -92, -104]})
    >>> compare_models(evidence)["exceedance"].round(2).to_dict()
    {'a': 0.94, 'b': 0.06}
    """
    table = _check_evidence(log_evidence)
    evidence = table.to_numpy()
    evidence = evidence - evidence.max(axis=1, keepdims=True)
    n_models = evidence.shape[1]

    alpha, previous = np.ones(n_models), np.zeros(n_models)
    while np.linalg.norm(alpha - previous) > _COUNT_TOLERANCE:
        assignment = special.softmax(evidence + special.digamma(alpha), axis=1)
        alpha, previous = 1 + assignment.sum(axis=0), alpha

    # The free energy's terms in E[log frequency] cancel, as alpha = 1 + assignments.
    free_energy = (
        np.sum(assignment * evidence + special.entr(assignment))
        + special.gammaln(n_models)
        + special.gammaln(alpha).sum()
        - special.gammaln(alpha.sum())
    )
    null_log_evidence = np.sum(special.logsumexp(evidence, axis=1) - np.log(n_models))
    risk = special.expit(null_log_evidence - free_energy)
    exceedance = _integrate_exceedance(alpha)
    return pd.DataFrame(
        {
            "alpha": alpha,
            "frequency": alpha / alpha.sum(),
            "exceedance": exceedance,
            "protected_exceedance": (1 - risk) * exceedance + risk / n_models,
            "bor": risk,
        },
        index=table.columns.rename("model"),
    )


def _check_evidence(log_evidence: ArrayLike | pd.DataFrame) -> pd.DataFrame:
    try:
        table = pd.DataFrame(log_evidence).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"log_evidence must be numbers shaped (subjects, models): {error}"
        ) from error
    if len(table) < 1 or table.shape[1] < 2:
        raise UnsupportedError(
            "log_evidence needs a row per subject and at least two columns, one "
            f"per model, but has shape {table.shape}."
        )
    if len(invalid_rows := table.index[~np.isfinite(table).all(axis=1)]):
        raise InputError(
            f"log_evidence is missing or infinite in rows {invalid_rows.tolist()}. "
            "Exclude those subjects, or fit every model to them."
        )
    return table


def _integrate_exceedance(alpha: np.ndarray) -> np.ndarray:
    """Integrate the probability that each Gamma(alpha) variate is the maximum."""

    def compute_maximum_density(x: float) -> np.ndarray:
        density = np.exp((alpha - 1) * np.log(x) - x - special.gammaln(alpha))
        cdf = special.gammainc(alpha, x)
        return density * cdf.prod() / cdf

    limits = special.gammaincinv(alpha.max(), [1e-14, 1 - 1e-14])
    exceedance = quad_vec(compute_maximum_density, *limits, epsabs=1e-11, epsrel=0)[0]
    return exceedance / exceedance.sum()
