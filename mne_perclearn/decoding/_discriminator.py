"""The sliding-window logistic discriminator of Diaz et al., Eq. 1."""

from typing import Any, Self

import mne
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._errors import InputError
from .._inputs import as_binary
from ._az import compute_az
from ._design import Array, DesignMatrix
from ._newton import fit_logistic
from ._parallel import map_parallel
from ._windows import Windows, make_window_info, read_windows


class SlidingLogisticDiscriminator(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A spatial filter for each time window, by penalised logistic regression.

    Each channel is averaged over the window and centred, and all are divided by one
    standard deviation (one for each channel type), so the units do not matter.

    Parameters
    ----------
    window : float
        The length of a window in seconds. With 0, a window is the one sample at its
        centre.
    step : float
        The time between window centres, which are its multiples.
    tmin, tmax : float | None
        Bounds on the window centres. By default, every window that fits is used.
    C : float
        The inverse strength of the ridge penalty, as in scikit-learn.
    times : array-like, shape (n_times,) | None
        The sample times of a 3-D array. It is ignored for ``Epochs``, and for a 2-D
        array, which is one window.

    Attributes
    ----------
    times_ : ndarray, shape (n_windows,)
        The window centres.
    filters_ : ndarray, shape (n_windows, n_channels)
        The weights, in log-odds per unit of the data.
    means_ : ndarray, shape (n_windows, n_channels)
        The mean of the training trials, subtracted before the weights are applied.
    intercepts_ : ndarray, shape (n_windows,)
        The intercepts of the log-odds, which ``transform`` omits.
    classes_ : ndarray, shape (2,)
        The labels in sorted order. The last one scores positive.
    info_ : mne.Info | None
        The channels used, which are the good data channels of ``Epochs``.

    See Also
    --------
    cross_val_discriminate : Held-out amplitudes and Az, with a permutation test.
    ForwardModel : The scalp pattern of each filter.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> times, y = np.arange(50) / 100, np.arange(80) % 2
    >>> X = rng.normal(size=(80, 8, 50))
    >>> X[y == 1, 0, 28:33] += 2
    >>> model = SlidingLogisticDiscriminator(times=times).fit(X[:60], y[:60])
    >>> model.transform(X[60:]).shape
    (20, 44)
    >>> az = model.score_windows(X[60:], y[60:])
    >>> print(az[model.times_ == 0.3])
    [1.]
    """

    def __init__(
        self,
        window: float = 0.05,
        step: float = 0.01,
        tmin: float | None = None,
        tmax: float | None = None,
        C: float = 1.0,
        times: ArrayLike | None = None,
    ) -> None:
        self.window = window
        self.step = step
        self.tmin = tmin
        self.tmax = tmax
        self.C = C
        self.times = times

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit a filter in each window.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.
        y : array-like, shape (n_epochs,)
            Labels of two classes.

        Returns
        -------
        self
            The fitted discriminator.
        """
        windows = read_windows(X, self)
        self.classes_, positive = windows.encode_labels(y)
        self._check_channels(X, windows, reset=True)

        def fit_window(design: DesignMatrix) -> tuple[Array, float]:
            coefs = fit_logistic(design, positive).coefs
            return design.compute_filters(coefs), coefs[0]

        fits = map_parallel(fit_window, windows.make_designs())
        self.filters_, self.intercepts_ = map(np.array, zip(*fits, strict=True))
        self.means_ = windows.means.mean(axis=1)
        self.times_, self.info_ = windows.times, windows.info
        return self

    def _check_channels(self, X: Any, windows: Windows, *, reset: bool) -> None:
        table = X if hasattr(X, "columns") else windows.means[0]
        validate_data(self, table, reset=reset, skip_check_array=True)

    def transform(self, X: Any) -> Array:
        """Return each trial's amplitude in each window, without the intercept.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.

        Returns
        -------
        ndarray, shape (n_epochs, n_windows)
            The amplitudes, in log-odds.
        """
        check_is_fitted(self)
        windows = read_windows(X, self, self.info_ and self.info_["ch_names"])
        self._check_channels(X, windows, reset=False)
        fitted = np.isin(windows.times, self.times_)
        if fitted.sum() < len(self.times_):
            raise InputError(
                f"X does not cover all fitted windows, from {self.times_[0]:g} to "
                f"{self.times_[-1]:g} s."
            )
        centred = windows.means[fitted] - self.means_[:, None]
        return np.einsum("wic,wc->iw", centred, self.filters_)

    def decision_function(self, X: Any) -> Array:
        """Return each trial's mean log-odds over the windows.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.

        Returns
        -------
        ndarray, shape (n_epochs,)
            Positive for ``classes_[1]``.
        """
        return np.asarray(self.transform(X)).mean(axis=1) + self.intercepts_.mean()

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, from the mean log-odds.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.

        Returns
        -------
        ndarray, shape (n_epochs, 2)
            In the order of ``classes_``.
        """
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> Array:
        """Return each trial's more probable class.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.

        Returns
        -------
        ndarray, shape (n_epochs,)
            The labels.
        """
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def score_windows(self, X: Any, y: ArrayLike) -> Array:
        """Return the area under the ROC curve in each window.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            Held-out trials.
        y : array-like, shape (n_epochs,)
            Their labels, of both classes.

        Returns
        -------
        ndarray, shape (n_windows,)
            Az.
        """
        amplitudes, labels = np.asarray(self.transform(X)), column_or_1d(y)
        classes, positive = as_binary(labels)
        if len(labels) != len(amplitudes) or not np.array_equal(classes, self.classes_):
            raise InputError(
                f"y needs one label of {self.classes_.tolist()} for each of the "
                f"{len(amplitudes)} epochs, not {len(labels)} of {classes.tolist()}."
            )
        return compute_az(amplitudes.T, positive)

    def score(self, X: Any, y: ArrayLike) -> float:
        """Return the mean Az over the windows.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            Held-out trials.
        y : array-like, shape (n_epochs,)
            Their labels, of both classes.

        Returns
        -------
        float
            The mean of :meth:`score_windows`.
        """
        return float(self.score_windows(X, y).mean())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each column of :meth:`transform` by its window's centre.

        Parameters
        ----------
        input_features : array-like | None
            Not used.

        Returns
        -------
        ndarray of str, shape (n_windows,)
            Names such as ``"0.17 s"``.
        """
        check_is_fitted(self)
        return np.array([f"{time:g} s" for time in self.times_], object)


def split_pipeline(estimator: Any) -> tuple[list[Any], SlidingLogisticDiscriminator]:
    """Return a possibly nested pipeline's transformers, and its discriminator."""
    steps = []
    while isinstance(estimator, Pipeline):
        *transformers, estimator = (step for _, step in estimator.steps)
        steps += [step for step in transformers if step not in (None, "passthrough")]
    if not isinstance(estimator, SlidingLogisticDiscriminator):
        raise InputError(
            "estimator must be a SlidingLogisticDiscriminator, or a pipeline that "
            f"ends with one, not {type(estimator).__name__}."
        )
    return steps, estimator


def window_means(
    epochs: mne.BaseEpochs,
    window: float = 0.05,
    step: float = 0.01,
    tmin: float | None = None,
    tmax: float | None = None,
) -> mne.EpochsArray:
    """Reduce epochs to the window means that the discriminator uses.

    The result is far smaller, so the sessions of a subject fit in memory together. A
    discriminator with ``window=0`` gives the same results on it.

    Parameters
    ----------
    epochs : mne.Epochs
        The trials. Only the good data channels are kept.
    window, step, tmin, tmax : float
        As for :class:`SlidingLogisticDiscriminator`.

    Returns
    -------
    mne.EpochsArray
        One sample at each window's centre.
    """
    model = SlidingLogisticDiscriminator(window, step, tmin, tmax)
    windows = read_windows(epochs, model)
    return mne.EpochsArray(
        windows.means.transpose(1, 2, 0).copy(),
        make_window_info(windows.info, step),
        epochs.events,
        windows.times[0],
        epochs.event_id,
        metadata=epochs.metadata,
        proj=False,
        on_missing="ignore",
        verbose="error",
    )
