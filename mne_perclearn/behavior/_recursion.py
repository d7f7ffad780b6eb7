"""The compiled loop over trials that evaluates and simulates any learning rule."""

import inspect
import math
import zlib
from collections import namedtuple
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numba import njit
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from .._errors import InputError
from .._jit import compile_cached
from . import _kinds
from ._rules import TRIAL_COLUMNS, LearningRule

_EMPTY = np.empty(0)


class Trials(NamedTuple):
    """A subject's trials in presented order. A missed trial has no reward either."""

    evidence: np.ndarray
    choice: np.ndarray
    reward: np.ndarray
    n_planned: int  # the number of trials at which ``progress`` reaches one


# A rule's ``trial`` argument. A NamedTuple class cannot have a field named ``index``.
Trial = namedtuple("Trial", "evidence index progress choice reward ev delta")  # type: ignore[misc]


@register_jitable
def compute_default_reward(evidence: Any, choice: Any) -> Any:
    """Return whether the choice was correct; NaN for a miss or zero evidence."""
    return (1 + (2 * choice - 1) * evidence / np.abs(evidence)) / 2


def compute_log_likelihoods(
    rule: LearningRule, params: np.ndarray, trials: Trials
) -> np.ndarray:
    """Return the log likelihood of each row of ``params``; -inf where it overflows."""
    result = _run_recursion(rule, params, trials, _EMPTY, _EMPTY.reshape(0, 0))
    return np.where(np.isfinite(result), result, -np.inf)


def compute_trial_values(
    rule: LearningRule, params: np.ndarray, trials: Trials, draws: np.ndarray = _EMPTY
) -> pd.DataFrame:
    """Return the model's values on each trial, with the weights before its update.

    Given uniform ``draws``, simulate the choices and write them to ``trials``.
    """
    columns = [*TRIAL_COLUMNS, *rule.state]
    values = np.empty((len(columns), len(trials.evidence)))
    _run_recursion(rule, params[np.newaxis], trials, draws, values)
    return pd.DataFrame(values.T, columns=columns, copy=False)


def _run_recursion(
    rule: LearningRule,
    params: np.ndarray,
    trials: Trials,
    draws: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    run_trials = _compile_recursion(
        rule.start or _skip_start, rule.decide, rule.update or _skip_update
    )
    # A record dtype needs a field, so a rule without weights gets a dummy field.
    fields = tuple(rule.state) or ("_",)
    weights = np.zeros((len(params), len(fields)))
    try:
        return run_trials(
            np.array(params, order="C").view(_make_dtype(*rule.parameters))[:, 0],
            weights.view(_make_dtype(*fields))[:, 0],
            weights[0],
            *trials,
            draws,
            values,
        )
    except (NumbaError, KeyError) as error:  # KeyError: an undeclared weight is set
        raise InputError(
            f"The rule {rule.name!r} does not compile. Its functions may use numbers, "
            "math and NumPy, and only the names that it declares, and decide must "
            f"return two numbers: (dv, log_odds). numba says:\n{error}"
        ) from None


@lru_cache
def _make_dtype(*names: str) -> np.dtype:
    return np.dtype([(name, float) for name in names], align=True)


def _skip_start(p: Any, state: Any) -> None:
    """Do nothing; the default ``start``."""


def _skip_update(p: Any, state: Any, trial: Any) -> None:
    """Do nothing; the default ``update``."""


@lru_cache
def _compile_recursion(*functions: Callable) -> Callable:
    """Build the loop around a rule's functions, which the compiler then inlines."""
    # Plain functions, since numba's cache cannot key a closure over compiled ones.
    start, decide, update = (
        register_jitable(error_model="numpy", forceinline=True)(inspect.unwrap(f))
        for f in functions
    )

    def run_trials(
        params: np.ndarray,
        states: np.ndarray,
        weights: np.ndarray,
        evidence: np.ndarray,
        choice: np.ndarray,
        reward: np.ndarray,
        n_planned: int,
        draws: np.ndarray,
        values: np.ndarray,
    ) -> np.ndarray:
        # Trials are sequential and parameter sets are independent, so the parameter
        # sets form the inner, vectorised loops.
        total, product = np.zeros(len(params)), np.ones(len(params))
        log_odds, ev = np.zeros(len(params)), np.zeros(len(params))
        dv = 0.0
        for k in range(len(params)):
            start(params[k], states[k])
        for i in range(len(evidence)):
            stimulus = evidence[i], i, i / n_planned
            # The outcome is NaN, so that decide cannot depend on it.
            trial = Trial(*stimulus, np.nan, np.nan, np.nan, np.nan)
            for k in range(len(params)):
                dv, log_odds[k] = decide(params[k], states[k], trial)
            for k in range(len(params)):
                ev[k] = 1 / (1 + _kinds.approximate_decay(abs(log_odds[k])))
            if values.size:
                values[0, i] = 1 / (1 + math.exp(-log_odds[0]))
                if draws.size:
                    choice[i] = draws[i] < values[0, i]
                    reward[i] = compute_default_reward(evidence[i], choice[i])
                values[1, i], values[2, i], values[3, i] = dv, ev[0], reward[i] - ev[0]
                for j in range(4, len(values)):
                    values[j, i] = weights[j - 4]
            chosen, r, sign = choice[i], reward[i], 2 * choice[i] - 1
            if not math.isnan(chosen):
                # A choice has probability ev, times the odds if it is the unlikelier.
                for k in range(len(params)):
                    product[k] *= ev[k]
                    total[k] += (sign * log_odds[k] - abs(log_odds[k])) / 2
            if not math.isnan(r):
                for k in range(len(params)):
                    trial = Trial(*stimulus, chosen, r, ev[k], r - ev[k])
                    update(params[k], states[k], trial)
            # ev >= 0.5, so a product over 1,000 trials cannot underflow.
            if i % 1000 == 999 or i == len(evidence) - 1:
                for k in range(len(params)):
                    total[k] += math.log(product[k])
                    product[k] = 1.0
        return total

    # Cache only built-in rules on disk: a custom rule may read mutable globals.
    built_in = all(f.__module__ in (__name__, _kinds.__name__) for f in functions)
    if built_in:
        # numba keys its cache by name and this file, so add a checksum of the rules.
        version = zlib.crc32(inspect.getsource(_kinds).encode())
        run_trials.__qualname__ = (
            f"run{''.join(f.__name__ for f in functions)}_{version}"
        )
        return compile_cached(error_model="numpy")(run_trials)
    return njit(error_model="numpy")(run_trials)
