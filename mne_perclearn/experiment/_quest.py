"""Watson and Pelli's QUEST, and a block that interleaves one per category."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import entr, expit

from .._errors import InputError, check_integer

MAX_GRID = 1_000_000
MAX_TRIALS = 100_000


class Quest:
    """A Bayesian staircase that tracks a threshold, in log10 units of intensity.

    P(correct) = delta gamma + (1 − delta) (1 − (1 − gamma) exp(−10^(beta u))), where
    u is the intensity minus the threshold, shifted so that the threshold gives
    ``p_threshold``. The parameters are those of Psychtoolbox's ``QuestCreate``.

    Parameters
    ----------
    guess, guess_sd : float
        The mean and SD of the Gaussian prior on the threshold.
    p_threshold : float
        The target accuracy.
    beta : float
        The steepness of the Weibull function.
    delta : float
        The proportion of trials on which the observer guesses (lapses).
    gamma : float
        The accuracy of a guess.
    grain, extent : float
        The step and the width of the grid of thresholds, centred on ``guess``.

    Attributes
    ----------
    thresholds, posterior : ndarray, shape (n_grid,)
        The grid, and the probability of each of its points.
    quantile_order : float
        The quantile at which a trial is most informative.

    Examples
    --------
    >>> quest = Quest(-1.0, 0.5)
    >>> for _ in range(40):
    ...     intensity = quest.next_intensity()
    ...     quest.update(intensity, correct=intensity > -0.7)
    >>> round(quest.mean(), 1)
    -0.7
    """

    def __init__(
        self,
        guess: float,
        guess_sd: float,
        *,
        p_threshold: float = 0.8,
        beta: float = 3.5,
        delta: float = 0.01,
        gamma: float = 0.5,
        grain: float = 0.01,
        extent: float = 5.0,
    ) -> None:
        sizes = np.array([guess_sd, beta, grain, extent])
        if not (np.isfinite([guess, *sizes]).all() and (sizes > 0).all()):
            raise InputError(
                f"guess ({guess}) must be finite, and guess_sd, beta, grain and extent "
                f"({sizes}) finite and positive."
            )
        if not 2 <= extent / grain <= MAX_GRID:
            raise InputError(
                f"extent / grain ({extent / grain:g}) must be from 2 to {MAX_GRID:,}."
            )
        ceiling = 1 - delta * (1 - gamma)
        if not (0 <= delta < 1 and 0 <= gamma < p_threshold < ceiling):
            raise InputError(
                f"delta ({delta:g}) and gamma must be in [0, 1), and p_threshold "
                f"({p_threshold:g}) between chance ({gamma:g}) and {ceiling:g}."
            )
        self._guess, self._grain, self._beta = guess, grain, beta
        self._floor, self._ceiling = gamma, ceiling
        half_size = int(np.ceil(extent / grain / 2 - 1e-9))
        self.thresholds = guess + grain * np.arange(-half_size, half_size + 1)
        self.posterior = np.exp(-0.5 * ((self.thresholds - guess) / guess_sd) ** 2)
        self.posterior /= self.posterior.sum()
        self._shift = np.log(-np.log((ceiling - p_threshold) / (ceiling - gamma)))
        # The accuracy that makes a response most informative, between the asymptotes.
        low, high = (entr(p) + entr(1 - p) for p in (gamma, ceiling))
        optimum = expit((low - high) / (ceiling - gamma))
        self.quantile_order = float((optimum - gamma) / (ceiling - gamma))

    def update(self, intensity: float, correct: bool) -> None:
        """Update the posterior with one trial.

        Parameters
        ----------
        intensity : float
            The presented intensity, in log10 units. It is rounded to the grid.
        correct : bool
            Whether the response was correct.
        """
        if correct not in (0, 1) or not np.isfinite(intensity):
            raise InputError(
                f"intensity ({intensity}) must be finite, correct ({correct}) a bool."
            )
        n_steps = round((intensity - self._guess) / self._grain)
        rounded = self._guess + self._grain * n_steps
        exponent = self._beta * np.log(10) * (rounded - self.thresholds) + self._shift
        # Capped, so that no response is impossible, even with delta = 0.
        p_undetected = np.exp(-np.exp(np.minimum(exponent, 6.0)))
        p_error = 1 - self._ceiling + (self._ceiling - self._floor) * p_undetected
        self.posterior *= np.maximum(1 - p_error, 1e-175) if correct else p_error
        self.posterior /= self.posterior.sum()

    def next_intensity(self) -> float:
        """Return the most informative intensity for the next trial."""
        return self.quantile(self.quantile_order)

    def quantile(self, order: float) -> float:
        """Return the threshold below which the posterior has the mass ``order``."""
        if not 0 <= order <= 1:
            raise InputError(f"order must be from 0 to 1; got {order}.")
        return float(np.interp(order, self.posterior.cumsum(), self.thresholds))

    def mean(self) -> float:
        """Return the posterior mean, the usual final estimate of the threshold."""
        return float(self.posterior @ self.thresholds)

    def mode(self) -> float:
        """Return the most probable threshold."""
        return float(self.thresholds[self.posterior.argmax()])

    def sd(self) -> float:
        """Return the posterior SD of the threshold."""
        return float(np.sqrt(self.posterior @ (self.thresholds - self.mean()) ** 2))


class InterleavedQuest:
    """A block of trials, with a staircase per category and the categories shuffled.

    Iterating yields each trial's category and level. Levels are in stimulus
    units, such as degrees from the boundary or the proportion of signal dipoles.

    Parameters
    ----------
    categories : list
        The names of the categories.
    guess : float | dict
        The expected threshold, or one per category, such as the last block's
        `thresholds`.
    max_level : float
        The highest (easiest) level that can be presented.
    n_trials : int
        The number of trials of each category.
    guess_sd : float
        The SD of the prior, in log10 units.
    random_state : int | Generator | None
        The seed of the order; by default, a new order each time.
    **settings
        Passed to each :class:`Quest`, which targets 80% correct by default.

    Attributes
    ----------
    staircases : dict
        Each category's :class:`Quest`.

    Examples
    --------
    >>> block = InterleavedQuest(["radial", "concentric"], guess=20, max_level=45)
    >>> for category, degrees in block:
    ...     block.update(correct=degrees > 8)
    >>> round(block.thresholds["radial"])
    8
    """

    def __init__(
        self,
        categories: Sequence[Hashable],
        *,
        guess: float | Mapping[Any, float],
        max_level: float,
        n_trials: int = 40,
        guess_sd: float = 0.5,
        random_state: int | np.random.Generator | None = None,
        **settings: float,
    ) -> None:
        names = list(categories)
        if isinstance(categories, str) or not 0 < len(names) == len(set(names)):
            raise InputError(
                f"categories must be a list of distinct names; got {categories!r}."
            )
        guesses = guess if isinstance(guess, Mapping) else dict.fromkeys(names, guess)
        if not all(0 < guesses.get(name, 0) <= max_level for name in names):
            raise InputError(
                "guess must be above 0 and at most max_level for each category, in "
                f"stimulus units; got guess={guess} and max_level={max_level:g}."
            )
        check_integer("n_trials", n_trials, range(1, MAX_TRIALS + 1))
        self.staircases = {
            name: Quest(np.log10(guesses[name]), guess_sd, **settings) for name in names
        }
        order = np.random.default_rng(random_state).permutation(len(names) * n_trials)
        self._remaining = [names[index % len(names)] for index in order]
        self._max_level = float(max_level)
        self._pending: tuple[Any, float] | None = None

    def __iter__(self) -> Iterator[tuple[Any, float]]:
        """Yield the category and level of each remaining trial."""
        while self._remaining:
            if self._pending is not None:
                raise InputError("Call update after each trial, with None for a miss.")
            category = self._remaining.pop()
            level = 10 ** self.staircases[category].next_intensity()
            self._pending = category, min(level, self._max_level)
            yield self._pending

    def update(self, correct: bool | None, *, level: float | None = None) -> None:
        """Update the current trial's staircase with the outcome.

        Parameters
        ----------
        correct : bool | None
            Whether the response was correct; None for a miss, which changes nothing.
        level : float | None
            The presented level, if it differs from the requested level.
        """
        if self._pending is None:
            raise InputError("There is no trial to update; call update once per trial.")
        category, requested = self._pending
        if level is not None and not level > 0:
            raise InputError(f"level must be positive; got {level}.")
        if correct is not None:
            self.staircases[category].update(np.log10(level or requested), correct)
        self._pending = None

    @property
    def thresholds(self) -> dict[Any, float]:
        """Each category's threshold in the stimulus's units, at most ``max_level``."""
        return {
            name: min(10 ** quest.mean(), self._max_level)
            for name, quest in self.staircases.items()
        }
