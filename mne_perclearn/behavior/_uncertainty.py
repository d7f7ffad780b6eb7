"""Yang et al.'s models of signal and criterion uncertainty."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.utils.validation import check_is_fitted

from .. import viz
from .._errors import InputError, UnsupportedError
from ..viz._docs import fill_doc
from ._choice_curve import ChoiceCurve
from ._detection import compute_trend_z
from ._uncertainty_fit import fit_uncertainty

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

UNCERTAINTY_KINDS = ("double_full", "double_simple", "single_full", "single_simple")
MAX_LEVELS = 30


class UncertaintyModel(ChoiceCurve):
    """Choices from a noisy percept and a noisy criterion, by maximum likelihood.

    P(positive) = Φ((feature − mu) / √(delta² + sigma(signal)²)), where ``mu`` and
    ``delta`` are the criterion's mean and SD, and ``sigma`` is the percept's SD.

    Parameters
    ----------
    kind : {"double_simple", "double_full", "single_simple", "single_full"}
        ``double`` fits ``delta``, and ``single`` sets it to 0. ``simple`` has
        sigma = alpha exp(−beta signal), and ``full`` one sigma for each of at most 30
        levels. ``double_full`` identifies only each level's total SD, so it reports
        those and marks ``delta`` as not identified.
    confidence : float
        The coverage of the intervals, which come from the profile likelihood.

    Attributes
    ----------
    params_ : dict
        ``mu``, then ``alpha``, ``beta`` and ``delta``, or an entry per level such as
        ``sigma_0.05`` or ``total_sd_0.05``. Levels and ``beta`` are in proportions.
    standard_errors_, intervals_, params_identified_ : dict
        Each parameter's standard error, confidence limits, and whether the data
        bound it.
    identified_ : bool
        Whether the data bound every parameter; always False for ``double_full``.
    log_likelihood_, aic_, bic_ : float
        The log likelihood and information criteria of the single trials.
    n_parameters_ : int
        The number of parameters in ``aic_`` and ``bic_``.
    converged_ : bool
        Whether the optimiser reached a maximum.
    levels_, sigma_ : ndarray, shape (n_levels,)
        The signal levels as proportions, and the percept's SD at each (the total
        SD for ``double_full``).
    signal_scale_ : float
        100 if the signal levels were given in percent, and otherwise 1.
    classes_ : ndarray, shape (2,)
        The choices in sorted order; the last is the positive one.
    counts_ : ndarray, shape (n_stimuli, 4)
        Each stimulus's feature, signal level, positive choices and trials.
    n_trials_ : float
        The number of trials.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> angle, signal = rng.uniform(0, 90, 5000), rng.choice([0.1, 0.3, 0.5, 1], 5000)
    >>> percept = rng.normal(angle, 100 * np.exp(-5 * signal))
    >>> concentric = percept > rng.normal(47, 10, 5000)
    >>> model = UncertaintyModel().fit(np.column_stack([angle, signal]), concentric)
    >>> list(model.params_)
    ['mu', 'alpha', 'beta', 'delta']
    >>> lower, upper = model.intervals_["delta"]
    >>> lower < 10 < upper
    True
    """

    def __init__(
        self, kind: str = "double_simple", *, confidence: float = 0.95
    ) -> None:
        self.kind = kind
        self.confidence = confidence

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model and its intervals.

        Parameters
        ----------
        X : array-like, shape (n_trials, 2)
            The feature, and the signal level as a proportion. If any level exceeds
            1, all are read as percent.
        y : array-like, shape (n_trials,)
            The choices, without misses. The last in sorted order is the positive
            one, whose probability must increase with the feature.
        sample_weight : array-like, shape (n_trials,) | None
            The number of trials that each row represents.

        Returns
        -------
        self : UncertaintyModel
            The fitted estimator.
        """
        if self.kind not in UNCERTAINTY_KINDS:
            raise InputError(
                f"kind must be one of {UNCERTAINTY_KINDS}; got {self.kind!r}."
            )
        counts, centre, scale = self._count_choices(X, y, sample_weight)
        if self.kind.endswith("full") and len(counts.levels) > MAX_LEVELS:
            raise UnsupportedError(
                f"{self.kind} fits one SD per signal level, at most {MAX_LEVELS}, "
                f"and there are {len(counts.levels)}. Bin them, or fit a simple model."
            )
        self._check_direction()
        mode, self.sigma_, rows = fit_uncertainty(
            self.kind, counts, centre, scale, self.confidence
        )
        self._store_parameters(rows)
        self.levels_ = counts.levels
        self.log_likelihood_, _, self.converged_ = mode
        self.identified_ = all(self.params_identified_.values())
        self.n_parameters_ = len(rows)
        deviance = -2 * self.log_likelihood_
        self.aic_ = deviance + 2 * self.n_parameters_
        self.bic_ = deviance + self.n_parameters_ * float(np.log(self.n_trials_))
        return self

    def _check_direction(self) -> None:
        """Reject reversed labels, which the model could only fit as pure noise."""
        feature, _, n_positive, n = self.counts_.T
        if compute_trend_z(feature, n_positive, n) < -4:
            raise UnsupportedError(
                f"The positive choice ({self.classes_[1]}) is more frequent at lower "
                "features, but must be at higher ones. Swap the labels in y, or negate "
                "the feature."
            )

    def _get_stimuli(self, X: np.ndarray, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        if X.shape[1] != 2:
            raise InputError(
                f"X must have two columns, feature and signal; it has {X.shape[1]}."
            )
        if reset:
            self.signal_scale_ = 100.0 if X[:, 1].max() > 1 + 1e-9 else 1.0
        # Rounding makes 0.1 + 0.2, 0.3 and 30% one level.
        signal = np.round(X[:, 1] / self.signal_scale_, 9)
        if signal.min() < 0 or signal.max() > 1:
            raise InputError(
                "The second column of X is the unsigned signal level, from 0 to "
                f"{self.signal_scale_:g}; got {X[:, 1].min():g} to {X[:, 1].max():g}."
            )
        return X[:, 0], signal

    def _compute_sigma(self, signal: np.ndarray) -> np.ndarray:
        if "alpha" in self.params_:
            return self.params_["alpha"] * np.exp(-self.params_["beta"] * signal)
        if len(unknown := np.setdiff1d(signal, self.levels_)):
            raise InputError(
                f"{self.kind} predicts only at its fitted signal levels, "
                f"not {unknown[0] * self.signal_scale_:g}. Use a simple kind."
            )
        return self.sigma_[np.searchsorted(self.levels_, signal)]

    def _predict_positive(self, feature: np.ndarray, signal: np.ndarray) -> np.ndarray:
        sd = np.hypot(self._compute_sigma(signal), self.params_.get("delta", 0.0))
        return ndtr((feature - self.params_["mu"]) / sd)

    @fill_doc
    def plot(
        self, *, axes: "Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Plot the fit at each signal level, and the percept's and criterion's SDs.

        Parameters
        ----------
        axes : list of Axes | None
            Two axes to draw in.
        %(show_and_returns)s
        """
        check_is_fitted(self, "params_")
        points = self.proportions()
        plotted_levels = points["signal"].unique()
        if "alpha" not in self.params_:
            distances = np.abs(self.levels_ - plotted_levels[:, None])
            plotted_levels = self.levels_[distances.argmin(axis=1)]

        figure = viz.plot_uncertainty_fit(
            points,
            self._sample_curves(plotted_levels),
            levels=self.levels_,
            sigma=self.sigma_,
            delta=self.params_.get("delta"),
            axes=axes,
            show=False,
        )
        sd_axes = (figure.axes if axes is None else axes)[1]
        return self._finish_plot(figure, sd_axes, show)
