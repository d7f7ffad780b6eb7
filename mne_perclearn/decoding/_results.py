"""The results of the cross-validated analyses, with their tables and plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import viz
from ..viz._docs import fill_doc
from ._design import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Discrimination:
    """The result of :func:`cross_val_discriminate`.

    Without shuffles, the thresholds and p-values are NaN. With too few for ``alpha``,
    the thresholds are infinite.

    Attributes
    ----------
    times : ndarray, shape (n_windows,)
        The window centres in seconds.
    az : ndarray, shape (n_windows,)
        The area under the ROC curve of the held-out amplitudes.
    amplitudes : ndarray, shape (n_epochs, n_windows)
        Each trial projected on a filter fitted without it.
    threshold, p_values : ndarray, shape (n_windows,)
        The value that Az must exceed for p ≤ ``alpha``, and p, for each window alone.
    threshold_corrected : float
        The same for the whole curve, from each shuffle's maximum over the windows.
    p_values_corrected : ndarray, shape (n_windows,)
        The p-values for the whole curve, from the same maxima.
    null : ndarray, shape (n_permutations, n_windows)
        The shuffles' Az. With leave-one-out, those far from the thresholds and from any
        Az with p ≤ 0.05 are approximate.
    permutations : ndarray, shape (n_permutations, n_epochs)
        Each row indexes ``y``.
    alpha : float
        The level of the thresholds.
    y : ndarray, shape (n_epochs,)
        1 for the positive class, else 0.
    classes : ndarray, shape (2,)
        The labels; the last is the positive one.
    """

    times: Array
    az: Array
    amplitudes: Array
    threshold: Array
    p_values: Array
    threshold_corrected: float
    p_values_corrected: Array
    null: Array
    permutations: Array
    alpha: float
    y: Array
    classes: Array

    def __repr__(self) -> str:
        peak = self.az.argmax()
        return (
            f"<Discrimination | {len(self.y)} epochs, {len(self.times)} windows, "
            f"{len(self.null)} shuffles, peak Az {self.az[peak]:.3f} at "
            f"{self.times[peak]:g} s>"
        )

    @property
    def chance(self) -> Array:
        """The shuffles' mean Az in each window, which need not be ½."""
        return (
            self.null.mean(axis=0) if len(self.null) else np.full_like(self.az, np.nan)
        )

    def to_data_frame(self) -> pd.DataFrame:
        """Return the curve with a row for each window.

        Returns
        -------
        pandas.DataFrame
            ``time``, ``az``, ``threshold``, ``p``, ``p_corrected``,
            ``threshold_corrected`` and ``chance``.
        """
        return pd.DataFrame(
            {
                "time": self.times,
                "az": self.az,
                "threshold": self.threshold,
                "p": self.p_values,
                "p_corrected": self.p_values_corrected,
                "threshold_corrected": self.threshold_corrected,
                "chance": self.chance,
            }
        )

    @fill_doc
    def plot(
        self, *, axes: "Axes | Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Plot the curve with its thresholds.

        Parameters
        ----------
        %(axes)s
        %(show_and_returns)s
        """
        table = self.to_data_frame()
        return viz.plot_discrimination(table, alpha=self.alpha, axes=axes, show=show)


@dataclass(frozen=True, repr=False, eq=False)
class Generalization:
    """The result of :func:`cross_val_generalize`.

    Attributes
    ----------
    times : ndarray, shape (n_windows,)
        The window centres in seconds.
    az : ndarray, shape (n_windows, n_windows)
        Held-out Az, by training window and then by test window.
    """

    times: Array
    az: Array

    def __repr__(self) -> str:
        return f"<Generalization | {len(self.times)} × {len(self.times)} windows>"

    def to_data_frame(self) -> pd.DataFrame:
        """Return a row for each pair of windows.

        Returns
        -------
        pandas.DataFrame
            ``train_time``, ``test_time`` and ``az``.
        """
        names = ["train_time", "test_time"]
        index = pd.MultiIndex.from_product([self.times, self.times], names=names)
        return pd.DataFrame({"az": self.az.ravel()}, index).reset_index()

    @fill_doc
    def plot(self, *, axes: "Axes | None" = None, show: bool = True) -> "Figure":
        """Plot the matrix.

        Parameters
        ----------
        %(axes)s
        %(show_and_returns)s
        """
        return viz.plot_generalization(self.to_data_frame(), axes=axes, show=show)


@dataclass(frozen=True, repr=False, eq=False)
class Transfer:
    """The result of :func:`cross_val_transfer`.

    Attributes
    ----------
    times : ndarray, shape (n_windows,)
        The window centres in seconds.
    sets : ndarray, shape (n_sets,)
        The sessions or conditions, in order of appearance.
    az : ndarray, shape (n_sets, n_sets, n_windows)
        Az by training set, test set and window. Within a set it is leave-one-out.
    """

    times: Array
    sets: Array
    az: Array

    def __repr__(self) -> str:
        return f"<Transfer | {len(self.sets)} sets, {len(self.times)} windows>"

    def to_data_frame(self) -> pd.DataFrame:
        """Return a row for each pair of sets and each window.

        Returns
        -------
        pandas.DataFrame
            ``train``, ``test``, ``time`` and ``az``.
        """
        index = pd.MultiIndex.from_product(
            [self.sets, self.sets, self.times], names=["train", "test", "time"]
        )
        return pd.DataFrame({"az": self.az.ravel()}, index).reset_index()

    @fill_doc
    def plot(
        self, *, axes: "Sequence[Axes] | None" = None, show: bool = True
    ) -> "Figure":
        """Plot each test set's curve under every set's filters.

        Parameters
        ----------
        axes : sequence of matplotlib.axes.Axes | None
            One for each set.
        %(show_and_returns)s
        """
        return viz.plot_transfer(self.to_data_frame(), axes=axes, show=show)
