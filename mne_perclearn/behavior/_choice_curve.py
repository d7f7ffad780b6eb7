"""Base class of the two-choice classifiers: validation, prediction and plotting."""

from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._errors import InputError, UnsupportedError
from .._inputs import as_binary
from ._parameter_table import ParameterTableMixin
from ._probit import ChoiceCounts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ChoiceCurve(ParameterTableMixin, ClassifierMixin, BaseEstimator):
    """The probability of the positive choice, as a function of the stimulus."""

    confidence: float
    identified_: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _get_stimuli(self, X: np.ndarray, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        """Validate the columns, and return each row's feature and signal level."""
        raise NotImplementedError

    def _predict_positive(self, feature: np.ndarray, signal: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _count_choices(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[ChoiceCounts, float, float]:
        """Return the choice counts per stimulus, and the feature's mean and SD."""
        if not 0.5 <= self.confidence < 1:
            raise InputError(f"confidence must be in [0.5, 1); got {self.confidence}.")
        try:
            X, y = validate_data(self, self._reshape_input(X), y, dtype=float)
            check_classification_targets(y)
        except ValueError as error:
            raise InputError(
                f"{error}\nPass a row per trial that has a stimulus and a choice. For "
                "counts, pass a row per stimulus and choice, with sample_weight."
            ) from error
        positive = self._encode_choices(np.asarray(y))
        weight = _check_weights(sample_weight, len(positive))
        feature, signal = self._get_stimuli(np.asarray(X)[weight > 0], reset=True)
        positive, weight = positive[weight > 0], weight[weight > 0]
        # Complex numbers sort by level and then by feature, far faster than rows do.
        stimuli, stimulus_index = np.unique(signal + 1j * feature, return_inverse=True)
        x, n = stimuli.imag, np.bincount(stimulus_index, weight)
        n_positive = np.bincount(stimulus_index, weight * positive)
        if np.ptp(x) == 0:
            raise UnsupportedError(
                f"X has one sample of the stimulus value ({x[0]:g}), but a curve needs "
                "at least two values."
            )
        self.counts_ = np.column_stack([x, stimuli.real, n_positive, n])
        self.n_trials_ = float(n.sum())
        centre = np.average(x, weights=n)
        scale = np.sqrt(np.average((x - centre) ** 2, weights=n))
        levels, starts = np.unique(stimuli.real, return_index=True)
        edges = np.append(starts, len(x))
        z = (x - centre) / scale
        return ChoiceCounts(z, n_positive, n - n_positive, levels, edges), centre, scale

    def _reshape_input(self, X: ArrayLike) -> ArrayLike:
        return X

    def _encode_choices(self, y: np.ndarray) -> np.ndarray:
        # Choices coded 0 and 1 define both classes even if y is constant.
        if y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all():
            self.classes_ = np.array([0, 1], y.dtype)
            return y == 1
        self.classes_, positive = as_binary(y)
        return positive

    def _store_parameters(self, rows: dict[str, tuple[Any, ...]]) -> None:
        """Store each parameter's estimate, SE, two limits and identifiability."""
        self.params_, self.standard_errors_ = {}, {}
        self.intervals_, self.params_identified_ = {}, {}
        for name, (estimate, se, limits, identified) in rows.items():
            if estimate is not None:
                self.params_[name] = float(estimate)
            self.standard_errors_[name] = float(se if identified and se else np.nan)
            self.intervals_[name] = sorted(map(float, limits))
            self.params_identified_[name] = bool(identified)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each choice.

        Parameters
        ----------
        X : array-like, shape (n_trials, n_columns)
            The stimuli, in the form and units that were passed to ``fit``.

        Returns
        -------
        probability : ndarray, shape (n_trials, 2)
            In the order of ``classes_``, whose last entry is the positive choice.
        """
        check_is_fitted(self, "params_")
        stimuli = validate_data(self, self._reshape_input(X), dtype=float, reset=False)
        p = self._predict_positive(*self._get_stimuli(stimuli, reset=False))
        return np.column_stack([1 - p, p])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the more probable choice.

        Parameters
        ----------
        X : array-like, shape (n_trials, n_columns)
            The stimuli.

        Returns
        -------
        choice : ndarray, shape (n_trials,)
            Entries of ``classes_``.
        """
        index = self.predict_proba(X).argmax(axis=1)
        return self.classes_[index]

    def proportions(self, max_points: int = 12) -> pd.DataFrame:
        """Return the observed and the fitted proportion of positive choices.

        Parameters
        ----------
        max_points : int
            A signal level with more distinct features is divided into this many bins.

        Returns
        -------
        table : DataFrame
            ``signal``, ``feature``, ``n_trials``, ``observed`` and ``fitted``.
        """
        check_is_fitted(self, "params_")
        feature, signal, n_positive, n = self.counts_.T
        fitted = self._predict_positive(feature, signal)
        sums = pd.DataFrame(
            dict(signal=signal, feature=feature, observed=n_positive / n, fitted=fitted)
        )
        level = _assign_bins(sums["signal"], max_points)
        point = sums["feature"].groupby(level).transform(_assign_bins, max_points)
        sums = sums.mul(n, axis=0).assign(n_trials=n)
        sums = sums.groupby([level.to_numpy(), point.to_numpy()]).sum()
        n_trials = sums.pop("n_trials")
        table = sums.div(n_trials, axis=0).round(12).assign(n_trials=n_trials)
        table["signal"] = table["signal"].groupby(level=0).transform("median")
        return table.reset_index(drop=True)

    def _sample_curves(self, levels: ArrayLike) -> pd.DataFrame:
        """Return the fitted curve at each signal level, finely sampled."""
        x = self.counts_[:, 0]
        grids = np.meshgrid(np.linspace(x.min(), x.max(), 200), levels)
        feature, signal = (grid.ravel() for grid in grids)
        fitted = self._predict_positive(feature, signal)
        return pd.DataFrame(dict(signal=signal, feature=feature, fitted=fitted))

    def _finish_plot(self, figure: "Figure", axes: "Axes", show: bool) -> "Figure":
        """List the unidentified parameters in the title of ``axes``, and show it."""
        from ..viz._style import finish_figure  # defer the matplotlib import

        if not self.identified_:
            names = [name for name, flag in self.params_identified_.items() if not flag]
            text = ", ".join(names) if len(names) < 5 else f"{len(names)} parameters"
            axes.set_title(
                fill(f"Not identified: {text}", 45), size="small", loc="right"
            )
        return finish_figure(figure, show)


def _assign_bins(values: pd.Series, n_bins: int) -> pd.Series:
    """Return a bin index per value; bins have equal numbers of distinct values."""
    rank = values.rank(method="dense") - 1
    return rank * min(n_bins, rank.max() + 1) // (rank.max() + 1)


def _check_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_array(sample_weight, dtype=float, ensure_2d=False)
    if weight.shape != (n_rows,) or weight.min() < 0 or not weight.any():
        raise InputError(
            f"sample_weight must have shape ({n_rows},) with no negative value and "
            f"not all zero; got shape {weight.shape} and minimum {weight.min():g}."
        )
    return weight
