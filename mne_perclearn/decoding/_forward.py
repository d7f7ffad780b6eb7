"""The forward model of Diaz et al., Eq. 2."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import mne
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import viz
from .._errors import InputError
from .._inputs import as_epochs
from ..viz._docs import fill_doc
from ._design import Array
from ._discriminator import SlidingLogisticDiscriminator, split_pipeline
from ._windows import make_window_info, read_windows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ForwardModel(TransformerMixin, BaseEstimator):
    """The scalp pattern of the component that a discriminator extracts in each window.

    A filter also cancels noise, so its weights do not describe the source. The
    pattern a = Xy / yᵀy does: it is the regression of each channel on amplitudes y.

    Parameters
    ----------
    estimator : SlidingLogisticDiscriminator | sklearn.pipeline.Pipeline | None
        The discriminator, or a pipeline that ends with one. By default, a discriminator
        with default settings. The patterns are those of the data passed to ``fit``,
        before the pipeline's transformers.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    times_ : ndarray, shape (n_windows,)
        The window centres.
    patterns_ : ndarray, shape (n_windows, n_channels)
        In the data's units per unit of log-odds. They shrink as a signal grows, so
        compare sessions with :meth:`to_evoked`.
    amplitude_sd_ : ndarray, shape (n_windows,)
        The standard deviation of the amplitudes.
    info_ : mne.Info | None
        The channels, if ``fit`` received ``Epochs``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y, pattern = np.arange(400) % 2, np.array([1.0, 0.5, 0.0, -1.0])
    >>> X = rng.normal(size=(400, 4)) + 3 * np.outer(y, pattern)
    >>> estimate = ForwardModel().fit(X, y).patterns_[0]
    >>> bool(np.corrcoef(estimate, pattern)[0, 1] > 0.99)
    True
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        binary_tags = SlidingLogisticDiscriminator().__sklearn_tags__()
        tags.classifier_tags = binary_tags.classifier_tags
        tags.target_tags.required = tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the estimator, and regress the data on its amplitudes.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.
        y : array-like, shape (n_epochs,)
            Labels of two classes.

        Returns
        -------
        self
            The fitted model.
        """
        X, estimator = as_epochs(X), self.estimator
        estimator = SlidingLogisticDiscriminator() if estimator is None else estimator
        split_pipeline(estimator)  # validates the type before fitting
        self.estimator_ = clone(estimator).fit(X, y)
        _, model = split_pipeline(self.estimator_)
        bounded = clone(model).set_params(tmin=model.times_[0], tmax=model.times_[-1])
        windows = read_windows(X, bounded)
        if not np.array_equal(windows.times, model.times_):
            raise InputError("The pipeline's steps must keep the data's time axis.")
        table = X if hasattr(X, "columns") else windows.means[0]
        validate_data(self, table, skip_check_array=True)
        amplitudes = np.asarray(self.estimator_.transform(X))
        amplitudes = amplitudes - amplitudes.mean(axis=0)
        centred = windows.means - windows.means.mean(axis=1, keepdims=True)
        sum_squares = np.sum(amplitudes**2, axis=0)[:, None]
        covariance = np.einsum("wic,iw->wc", centred, amplitudes)
        self.patterns_ = covariance / np.where(sum_squares > 0, sum_squares, 1)
        self.amplitude_sd_ = amplitudes.std(axis=0)
        self.times_, self.info_ = windows.times, windows.info
        self._n_epochs = len(amplitudes)
        return self

    def transform(self, X: Any) -> Array:
        """Return the fitted estimator's amplitudes.

        Parameters
        ----------
        X : mne.Epochs | array-like, shape (n_epochs, n_channels[, n_times])
            The trials.

        Returns
        -------
        ndarray, shape (n_epochs, n_windows)
            The amplitudes.
        """
        check_is_fitted(self)
        return self.estimator_.transform(X)

    def to_evoked(self, info: mne.Info | None = None) -> mne.EvokedArray:
        """Return the activity corresponding to one SD of the amplitude, a × SD(y).

        Parameters
        ----------
        info : mne.Info | None
            The channels, needed if ``fit`` received an array.

        Returns
        -------
        mne.Evoked
            In the data's units, with a sample at each window's centre.
        """
        check_is_fitted(self)
        info = self.info_ if info is None else info
        if info is None or info["nchan"] != self.patterns_.shape[1]:
            raise InputError(
                f"info must describe the {self.patterns_.shape[1]} fitted channels."
            )
        return mne.EvokedArray(
            self.patterns_.T * self.amplitude_sd_,
            make_window_info(info, split_pipeline(self.estimator_)[1].step),
            self.times_[0],
            comment="forward model",
            nave=self._n_epochs,
            verbose="error",
        )

    @fill_doc
    def plot_topomap(
        self,
        times: ArrayLike | None = None,
        *,
        info: mne.Info | None = None,
        ch_type: str | None = None,
        axes: "Axes | Sequence[Axes] | None" = None,
        show: bool = True,
    ) -> "Figure":
        """Plot the maps of :meth:`to_evoked`, on one colour scale.

        Parameters
        ----------
        times : float | array-like | None
            The nearest windows are drawn. By default, up to five, evenly spaced.
        info : mne.Info | None
            The channels, needed if ``fit`` received an array.
        ch_type : str | None
            The type of channel to draw; by default EEG, else magnetometers.
        axes : sequence of matplotlib.axes.Axes | None
            One for each map.
        %(show_and_returns)s
        """
        evoked, centres = self.to_evoked(info), self.times_
        if times is None:
            times = np.linspace(centres[0], centres[-1], min(5, len(centres)))
        target_times = np.atleast_1d(np.asarray(times, float))
        distances = np.abs(centres - target_times[:, None])
        if (distances.min(axis=1) > 1 / evoked.info["sfreq"]).any():
            raise InputError(
                f"times must be between {centres[0]:g} and {centres[-1]:g} s."
            )
        nearest = distances.argmin(axis=1)
        return viz.plot_topographies(
            evoked.data.T[nearest],
            evoked.info,
            titles=[f"{1000 * time:g} ms" for time in centres[nearest]],
            ch_type=ch_type,
            axes=axes,
            show=show,
        )
