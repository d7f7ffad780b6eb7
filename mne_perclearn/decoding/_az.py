"""The area under the ROC curve, for many rows at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_PER_CLASS = 5
"""The minimum number of trials per class for a held-out Az."""


def compute_az(amplitudes: NDArray[Any], positive: NDArray[Any]) -> NDArray[Any]:
    """Return the area under the ROC curve of each row; ties count half.

    Sorting is much faster than ranking, so each label is stored in the least
    significant bit of its amplitude during the sort.
    """
    amplitudes = np.ascontiguousarray(np.atleast_2d(amplitudes))
    dtype, n_trials = amplitudes.dtype, amplitudes.shape[1]
    bits = (amplitudes + dtype.type(0)).view(f"i{dtype.itemsize}")  # −0 becomes 0
    bits &= -2
    bits |= positive
    bits.view(dtype).sort()
    labels = bits & 1
    ranks = np.arange(n_trials, dtype=bits.dtype)
    rank_sum = np.einsum("ij,j->i", labels, ranks).astype(float)
    n_positive = labels.sum(axis=1, dtype=bits.dtype).astype(float)

    # The label bit also breaks ties, so average the rank sums of both tie orders.
    tied = ((bits[:, 1:] ^ bits[:, :-1]) == 1).any(axis=1)
    if tied.any():
        flipped = np.sort((bits[tied] ^ 1).view(dtype)).view(bits.dtype)
        rank_sum[tied] = (rank_sum[tied] + (~flipped & 1) @ ranks) / 2
    mann_whitney_u = rank_sum - n_positive * (n_positive - 1) / 2
    n_pairs = n_positive * (n_trials - n_positive)
    chance = np.full(len(n_pairs), 0.5)
    return np.divide(mann_whitney_u, n_pairs, out=chance, where=n_pairs > 0)
