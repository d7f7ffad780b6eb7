"""The built-in learning rules: three from Diaz et al. (2017), and two baselines."""

from dataclasses import replace
from typing import Any

from numba.extending import register_jitable

from ._rules import LearningRule

_SENSITIVITY = ("log", 0.5, 1.5)
_ALPHA = ("logit", -3.5, 2.0)
_BIAS = ("identity", 0.0, 1.0)
_TAU = ("log", -1.0, 1.5)


@register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True)
def approximate_decay(x: float) -> float:
    """Return ``exp(-x)`` for ``x >= 0``, within 1e-13.

    A call to ``exp`` would prevent vectorisation. Instead, evaluate the Taylor series
    at ``x / 256`` and square it eight times.
    """
    reduced, result = -min(x, 256.0) / 256, 1.0
    for n in range(6, 0, -1):
        result = 1 + result * (reduced * (1 / n))
    for _ in range(8):
        result *= result
    return result


def _initialize_gaps(p: Any, state: Any) -> None:
    # Only beta times the initial gap enters the likelihood, so the gap starts at one.
    state.signal_positive = state.signal_negative = 0.5
    state.noise_positive = state.noise_negative = -0.5


@register_jitable(inline="always")
def _compute_gap(state: Any, positive: bool) -> float:
    positive_gap = abs(state.signal_positive - state.noise_negative)
    negative_gap = abs(state.signal_negative - state.noise_positive)
    return positive_gap if positive else negative_gap


def _decide_by_gap(p: Any, state: Any, trial: Any) -> tuple[float, float]:
    dv = trial.evidence * _compute_gap(state, trial.evidence > 0)
    return dv, p.beta * dv


@register_jitable(inline="always")
def _update_chosen_gap(alpha: float, state: Any, trial: Any) -> None:
    gap = _compute_gap(state, trial.choice == 1)
    change = alpha * trial.delta * trial.evidence**2 * gap
    # Without a branch, the update vectorises over parameter sets.
    state.signal_positive += change * trial.choice
    state.noise_negative -= change * trial.choice
    state.signal_negative += change * (1 - trial.choice)
    state.noise_positive -= change * (1 - trial.choice)


def _update_two_rates(p: Any, state: Any, trial: Any) -> None:
    alpha = p.alpha_positive if trial.choice == 1 else p.alpha_negative
    _update_chosen_gap(alpha, state, trial)


def _update_one_rate(p: Any, state: Any, trial: Any) -> None:
    _update_chosen_gap(p.alpha, state, trial)


def _initialize_weight(p: Any, state: Any) -> None:
    state.weight = p.beta


def _decide_by_weight(p: Any, state: Any, trial: Any) -> tuple[float, float]:
    dv = state.weight * trial.evidence
    return dv, dv - p.bias


def _update_weight(p: Any, state: Any, trial: Any) -> None:
    state.weight += p.rate * trial.delta


def _decide_on_curve(p: Any, state: Any, trial: Any) -> tuple[float, float]:
    remaining = approximate_decay(trial.progress / p.tau)
    state.weight = p.beta * remaining + p.beta_final * (1 - remaining)
    dv = state.weight * trial.evidence
    return dv, dv - p.bias


_TWO_RATES = LearningRule(
    "two_rates",
    parameters=dict(beta=_SENSITIVITY, alpha_positive=_ALPHA, alpha_negative=_ALPHA),
    state=("signal_positive", "signal_negative", "noise_positive", "noise_negative"),
    start=_initialize_gaps,
    decide=_decide_by_gap,
    update=_update_two_rates,
)
_ONE_RATE = replace(
    _TWO_RATES,
    name="one_rate",
    parameters=dict(beta=_SENSITIVITY, alpha=_ALPHA),
    update=_update_one_rate,
)
_STATIC = LearningRule(
    "static",
    parameters=dict(beta=_SENSITIVITY, bias=_BIAS),
    state=("weight",),
    start=_initialize_weight,
    decide=_decide_by_weight,
)
_SINGLE_WEIGHT = replace(
    _STATIC,
    name="single_weight",
    parameters=dict(beta=_SENSITIVITY, rate=("log", -3.5, 2), bias=_BIAS),
    update=_update_weight,
)
_CURVE = LearningRule(
    "curve",
    parameters=dict(beta=_SENSITIVITY, beta_final=_SENSITIVITY, tau=_TAU, bias=_BIAS),
    state=("weight",),
    decide=_decide_on_curve,
)
RULES = {
    rule.name: rule for rule in (_TWO_RATES, _ONE_RATE, _SINGLE_WEIGHT, _STATIC, _CURVE)
}
LEARNING_KINDS = tuple(RULES)
