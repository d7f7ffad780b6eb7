"""Models of how choices change from trial to trial (Diaz et al. 2017, Eqs. 4 to 8)."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._errors import InputError, UnsupportedError
from ._kinds import LEARNING_KINDS, RULES
from ._learning_fit import LaplaceFitMixin
from ._recursion import (
    Trials,
    compute_default_reward,
    compute_log_likelihoods,
    compute_trial_values,
)
from ._rules import TRANSFORMS, LearningRule


class LearningModel(LaplaceFitMixin, BaseEstimator):
    """A trial-by-trial model of one subject's choices, fitted by its posterior mode.

    Parameters
    ----------
    kind : str or LearningRule
        ``"two_rates"``, ``"one_rate"`` or ``"single_weight"`` from Diaz et al.; the
        baselines ``"static"`` or ``"curve"``; or a custom rule.
    evidence_scale : float or None
        The divisor of the evidence; by default its largest magnitude. Give all
        subjects one scale if their parameters are to be compared.
    prior_sd : float or None
        One SD for all priors, instead of the rule's defaults. Diaz et al. used 100.

    Attributes
    ----------
    params_ : dict
        Each parameter at the posterior mode.
    standard_errors_ : dict
        Their posterior SDs, by the delta method.
    intervals_ : dict
        Their 95% intervals as ``[lower, upper]``, symmetric on the prior's scale.
    priors_ : dict
        Each parameter's ``transform``, and its prior's ``mean`` and ``sd``.
    log_likelihood_ : float
        The log likelihood of the choices at the mode.
    log_evidence_ : float
        The Laplace approximation of the log marginal likelihood.
    converged_ : bool
        Whether the optimiser reached a maximum.
    params_identified_ : dict
        For each parameter, whether the choices and not the prior determine it.
    identified_ : bool
        Whether that holds for all parameters.
    degenerate_ : str
        Why the choices determine no parameter at all: ``"all the same"``,
        ``"all correct"``, ``"at chance"`` or ``"below chance"``. Empty otherwise.
    evidence_scale_ : float
        The scale used.
    trials_ : DataFrame
        A row per trial: ``p_positive``, the decision variable ``dv``, the expected
        value ``ev``, the prediction error ``delta``, and the weights at the decision.

    Examples
    --------
    >>> evidence = np.random.default_rng(0).choice([-1, -0.5, 0.5, 1], 2000)
    >>> model = LearningModel("static")
    >>> choice = model.simulate(evidence, {"beta": 2, "bias": 0}, random_state=1)
    >>> round(model.fit(evidence, choice).params_["beta"])
    2
    """

    def __init__(
        self,
        kind: str | LearningRule = "two_rates",
        evidence_scale: float | None = None,
        prior_sd: float | None = None,
    ) -> None:
        self.kind = kind
        self.evidence_scale = evidence_scale
        self.prior_sd = prior_sd

    def fit(
        self, evidence: ArrayLike, choice: ArrayLike, reward: ArrayLike | None = None
    ) -> Self:
        """Fit one subject's trials, in the order presented across all sessions.

        Parameters
        ----------
        evidence : array, shape (n_trials,)
            The stimulus strength, signed by its category.
        choice : array, shape (n_trials,)
            1 for the positive category, 0 for the negative, NaN for a miss.
        reward : array, shape (n_trials,), or None
            The feedback, from 0 to 1; NaN where there was none, and so no update. By
            default, whether the choice matched the sign of the evidence.

        Returns
        -------
        self : LearningModel
            The fitted model.
        """
        rule, evidence = self._get_rule(), _check_evidence(evidence)
        scale = self._get_evidence_scale(evidence)
        trials = _check_trials(evidence / scale, choice, reward, len(evidence))
        prior_sd = _check_positive("prior_sd", self.prior_sd)
        params = self._fit_posterior(rule, trials, prior_sd)
        self.evidence_scale_ = scale
        self.trials_ = compute_trial_values(rule, params, trials)
        return self

    def predict_proba(
        self, evidence: ArrayLike, choice: ArrayLike, reward: ArrayLike | None = None
    ) -> np.ndarray:
        """Predict each choice from the trials before it, reinitialising the weights.

        Parameters
        ----------
        evidence, choice, reward : array, shape (n_trials,)
            As in :meth:`fit`.

        Returns
        -------
        probabilities : array, shape (n_trials, 2)
            Of the negative and the positive choice.
        """
        rule, params, trials = self._prepare_prediction(evidence, choice, reward)
        positive = compute_trial_values(rule, params, trials)["p_positive"]
        return np.column_stack([1 - positive, positive])

    def score(
        self,
        evidence: ArrayLike,
        choice: ArrayLike,
        reward: ArrayLike | None = None,
        *,
        start: int = 0,
    ) -> float:
        """Return the mean log likelihood per choice, at the fitted parameters.

        Parameters
        ----------
        evidence, choice, reward : array, shape (n_trials,)
            As in :meth:`fit`.
        start : int
            The first trial to score; the model still learns from the earlier ones. For
            a held-out score, fit the first ``start`` trials, then pass all of them.

        Returns
        -------
        score : float
            Higher is better, and guessing gives ``log(0.5)``.
        """
        rule, params, trials = self._prepare_prediction(evidence, choice, reward)
        n_choices = np.isfinite(trials.choice[start:]).sum()
        if not n_choices:
            raise InputError(f"choice has no value to score from start={start} on.")
        earlier = trials._replace(evidence=trials.evidence[:start])
        total, excluded = (
            compute_log_likelihoods(rule, params[None], t) for t in (trials, earlier)
        )
        return float((total - excluded)[0] / n_choices)

    def simulate(
        self,
        evidence: ArrayLike,
        params: Mapping[str, float] | None = None,
        *,
        random_state: int | np.random.Generator | None = None,
    ) -> np.ndarray:
        """Simulate choices, with their correctness as the reward.

        Parameters
        ----------
        evidence : array, shape (n_trials,)
            The signed stimulus strengths, in order.
        params : dict or None
            A value for each parameter, which needs no fit; by default the fitted ones.
            A fitted model keeps its evidence scale either way.
        random_state : int, Generator or None
            The seed.

        Returns
        -------
        choice : array, shape (n_trials,)
            1 for the positive category and 0 for the negative.
        """
        rule, evidence = self._get_rule(), _check_evidence(evidence)
        if params is None or hasattr(self, "params_"):
            check_is_fitted(self, msg="Fit this %(name)s first, or pass params.")
            params = self.params_ if params is None else params
            scale, n_planned = self.evidence_scale_, len(self.trials_)
        else:
            scale, n_planned = self._get_evidence_scale(evidence), len(evidence)
        choice, reward = np.empty((2, len(evidence)))
        trials = Trials(evidence / scale, choice, reward, n_planned)
        draws = np.random.default_rng(random_state).random(len(evidence))
        values = compute_trial_values(rule, _check_params(rule, params), trials, draws)
        if np.isnan(values["p_positive"]).any():
            raise InputError(f"The weights of {rule.name!r} overflow at {params}.")
        return choice

    def _get_rule(self) -> LearningRule:
        if isinstance(self.kind, LearningRule):
            if self.kind != RULES.get(self.kind.name, self.kind):
                raise InputError(
                    f"kind.name ({self.kind.name!r}) is reserved for a built-in rule, "
                    "as files store only the name. Choose another name."
                )
            return self.kind
        if self.kind not in LEARNING_KINDS:
            raise InputError(
                f"kind must be one of {LEARNING_KINDS} or a LearningRule, not "
                f"{self.kind!r}. For a fit of a custom rule that was read from a file, "
                "call set_params(kind=rule)."
            )
        return RULES[self.kind]

    def _get_evidence_scale(self, evidence: np.ndarray) -> float:
        if not evidence.any():
            raise UnsupportedError("evidence is zero on every trial.")
        scale = _check_positive("evidence_scale", self.evidence_scale)
        return scale or float(np.abs(evidence).max())

    def _prepare_prediction(
        self, evidence: ArrayLike, choice: ArrayLike, reward: ArrayLike | None
    ) -> tuple[LearningRule, np.ndarray, Trials]:
        """Return the fitted rule and parameters, and trials on the fitted scales."""
        check_is_fitted(self)
        rule = self._get_rule()
        scaled = _check_evidence(evidence) / self.evidence_scale_
        trials = _check_trials(scaled, choice, reward, len(self.trials_))
        return rule, _check_params(rule, self.params_), trials


def _check_positive(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{name} must be a positive number or None, not {value!r}.")
    return float(value)


def _check_vector(name: str, values: Any, n_trials: int | None = None) -> np.ndarray:
    """Return a copy of ``values`` as a float vector, with NaN for missing values."""
    array = np.asarray(values)
    if array.dtype == object and array.ndim:
        values = np.where(pd.isna(array), np.nan, array)
    # Numeric arrays skip check_array, which takes a fifth of a short fit's time.
    if array.dtype.kind not in "biuf" or not array.size or not array.ndim:
        try:
            array = check_array(
                values, dtype=float, ensure_2d=False, ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(
                f"{name} must have one number per trial. {error}"
            ) from error
    if array.size != len(array) or n_trials not in (None, len(array)):
        raise InputError(
            f"{name} must have one number per trial, but its shape is {array.shape}"
            + (f" for {n_trials} trials." if n_trials else ".")
        )
    return array.astype(float).ravel()


def _check_evidence(values: ArrayLike) -> np.ndarray:
    evidence = _check_vector("evidence", values)
    if len(invalid := np.flatnonzero(~np.isfinite(evidence))):
        raise InputError(
            f"evidence is missing (NaN) or infinite on {len(invalid)} trials, first at "
            f"index {invalid[0]}. Drop those trials."
        )
    return evidence


def _check_trials(
    evidence: np.ndarray, choice: ArrayLike, reward: ArrayLike | None, n_planned: int
) -> Trials:
    choice = _check_vector("choice", choice, len(evidence))
    missed = np.isnan(choice)
    if len(invalid := choice[(choice != 0) & (choice != 1) & ~missed]):
        raise InputError(
            "choice must be 1 for the positive category, 0 for the negative or NaN "
            f"for a miss, not {invalid[0]:g}."
        )
    if missed.all():
        raise UnsupportedError("choice is NaN on every trial.")
    if reward is None:
        with np.errstate(invalid="ignore"):
            reward = compute_default_reward(evidence, choice)
    reward = np.where(missed, np.nan, _check_vector("reward", reward, len(evidence)))
    if len(invalid := reward[(reward < 0) | (reward > 1)]):
        raise InputError(
            f"reward must be between 0 and 1, or be NaN, not {invalid[0]:g}: it is "
            "compared with a probability. Rescale it."
        )
    return Trials(evidence, choice, reward, n_planned)


def _check_params(rule: LearningRule, params: Mapping[str, float]) -> np.ndarray:
    if set(params) != set(rule.parameters):
        raise InputError(
            f"The parameters of {rule.name!r} are {list(rule.parameters)}, not "
            f"{list(params)}."
        )
    for name, (transform, _, _) in rule.parameters.items():
        with np.errstate(all="ignore"):
            if np.isnan(TRANSFORMS[transform][0](params[name])):
                raise InputError(
                    f"{name} cannot be {params[name]}, as it has a {transform} scale."
                )
    return np.array([params[name] for name in rule.parameters], dtype=float)
