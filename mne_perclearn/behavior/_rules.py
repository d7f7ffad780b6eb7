"""The interface that defines a learning model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from .._errors import InputError

# The forward and inverse transform of each scale on which a prior can be normal.
# Clipping at 700 keeps the upper limit finite under a flat prior.
TRANSFORMS: dict[str, tuple[Callable, Callable]] = {
    "identity": (np.positive, np.positive),
    "log": (np.log, lambda x: np.exp(np.minimum(x, 700))),
    "logit": (logit, expit),
}
TRIAL_COLUMNS = ("p_positive", "dv", "ev", "delta")


@dataclass(frozen=True, repr=False)
class LearningRule:
    """A model of trial-by-trial learning, for ``LearningModel(kind=rule)``.

    Three small functions define it. numba compiles them, so they may use arithmetic,
    ``if``, ``math`` and NumPy's scalar functions. They read and set numbers by name:
    ``p`` holds the parameters, ``state`` the weights, and ``trial`` these:

    ``evidence``
        The signed evidence, divided by the model's evidence scale.
    ``index``, ``progress``
        The number of trials before this one, and that as a fraction of all trials.
    ``choice``, ``reward``, ``ev``, ``delta``
        For ``update`` only: 1 or 0 for the positive or the negative category; the
        feedback; the probability of the likelier choice; and ``reward - ev``.

    Parameters
    ----------
    name : str
        The model's name in tables and files.
    parameters : dict
        For each parameter's name, ``(transform, mean, sd)``: a normal prior on the
        scale ``"identity"``, ``"log"`` (for a positive parameter) or ``"logit"`` (for
        one between 0 and 1).
    state : sequence of str
        The names of the weights. Each becomes a column of ``trials_``.
    start : callable or None
        ``start(p, state)`` sets the weights before the first trial. They are zero
        otherwise.
    decide : callable
        ``decide(p, state, trial)`` returns the decision variable, and the log-odds of
        a positive choice.
    update : callable or None
        ``update(p, state, trial)`` changes the weights after each trial that has a
        choice and a reward.

    Examples
    --------
    An observer who learns from errors alone:

    >>> def start(p, state):
    ...     state.weight = p.beta
    >>> def decide(p, state, trial):
    ...     dv = state.weight * trial.evidence
    ...     return dv, dv
    >>> def update(p, state, trial):
    ...     state.weight += p.rate * (1 - trial.reward)
    >>> LearningRule(
    ...     "from_errors",
    ...     parameters={"beta": ("log", 0.5, 1.5), "rate": ("log", -3.5, 2)},
    ...     state=["weight"],
    ...     start=start,
    ...     decide=decide,
    ...     update=update,
    ... )
    <LearningRule from_errors | beta, rate>
    """

    name: str
    _: KW_ONLY
    parameters: Mapping[str, tuple[str, float, float]]
    state: Sequence[str] = ()
    start: Callable[[Any, Any], None] | None = None
    decide: Callable[[Any, Any, Any], tuple[float, float]]
    update: Callable[[Any, Any, Any], None] | None = None

    def __post_init__(self) -> None:
        """Validate the fields."""
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"name must be a non-empty string, not {self.name!r}.")
        if not isinstance(self.parameters, Mapping) or not self.parameters:
            raise InputError("parameters must map at least one name to its prior.")
        for name, prior in self.parameters.items():
            _check_prior(name, prior)
        columns = [*TRIAL_COLUMNS, *self.state]
        if isinstance(self.state, str) or len(set(columns)) < len(columns):
            raise InputError(
                f"state must list distinct names other than {TRIAL_COLUMNS}, not "
                f"{self.state!r}."
            )
        for name in (*self.parameters, *self.state):
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError(f"{name!r} must be a Python identifier.")
        optional = [f for f in (self.start, self.update) if f is not None]
        if not all(map(callable, [self.decide, *optional])):
            raise InputError("start, decide and update must be callable.")

    def __repr__(self) -> str:
        """Return the names of the rule and its parameters."""
        return f"<LearningRule {self.name} | {', '.join(self.parameters)}>"


def _check_prior(name: str, prior: tuple[str, float, float]) -> None:
    try:
        transform, mean, sd = prior
        valid = transform in TRANSFORMS and np.isfinite(mean) and 0 < sd < np.inf
    except TypeError, ValueError:
        valid = False
    if not valid:
        raise InputError(
            f"The prior of {name!r} must be (transform, mean, sd), with a transform "
            f"among {list(TRANSFORMS)} and a positive sd, not {prior!r}."
        )
