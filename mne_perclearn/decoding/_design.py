"""The design matrix of one window's logistic regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

type Array = NDArray[Any]


@dataclass(frozen=True)
class DesignMatrix:
    """Centred and scaled window means, after a column of ones for the intercept.

    It is independent of the labels, so all folds and permutations share it.
    """

    matrix: Array  # (trials, 1 + rank)
    penalty: Array  # (1 + rank,)
    scale: Array  # (channels,)
    row_basis: Array | None  # (rank, channels), if n_channels > n_trials

    def compute_filters(self, coefs: Array) -> Array:
        """Return the weights of the channels, per unit of the data."""
        weights = coefs[..., 1:]
        if self.row_basis is not None:
            weights = weights @ self.row_basis
        return weights / self.scale

    def project_trials(self, coefs: Array) -> Array:
        """Project all trials on each fit, without its intercept."""
        return coefs[..., 1:] @ self.matrix[:, 1:].T.astype(coefs.dtype)

    def project_held_out(self, coefs: Array) -> Array:
        """Project trial ``i`` on fit ``i``, without its intercept."""
        return np.einsum("ij,ij->i", coefs[:, 1:], self.matrix[:, 1:])


def make_design(means: Array, type_codes: Array, C: float) -> DesignMatrix:
    """Centre each channel, and divide by one SD per channel type.

    ``means`` is (trials, channels), and ``type_codes`` numbers their types from 0.
    """
    channel_means = means.mean(axis=0)
    x = means - channel_means
    counts = np.bincount(type_codes)
    variance = np.bincount(type_codes, np.einsum("ij,ij->j", x, x)) / (counts * len(x))
    # Centred constant channels contain only rounding error, which must not be scaled.
    varies = variance > 1e-26 * np.bincount(type_codes, channel_means**2) / counts
    scale = np.where(varies, np.sqrt(variance), np.inf)[type_codes]
    x *= 1 / scale
    row_basis = None
    if x.shape[1] > len(x):
        basis, coordinates = qr(x.T, mode="economic", check_finite=False)
        x, row_basis = coordinates.T, basis.T
    matrix = np.empty((len(x), 1 + x.shape[1]))
    matrix[:, 0], matrix[:, 1:] = 1, x
    penalty = np.full(matrix.shape[1], 1 / C)
    penalty[0] = 0
    return DesignMatrix(matrix, penalty, scale, row_basis)
