"""d′, criterion and staircase thresholds, on simulated observers."""

import numpy as np
import pytest
from scipy.special import ndtr

from mne_perclearn import InputError, UnsupportedError
from mne_perclearn.behavior import is_staircase, signal_detection, staircase_threshold
from mne_perclearn.experiment import InterleavedQuest


def test_signal_detection_with_misses_and_unequal_classes():
    rng = np.random.default_rng(0)
    category = rng.random(40_000) < 0.3
    choice = 1.0 * (rng.normal(1.5 * (category - 0.5)) > 0.4)
    choice[::10] = np.nan
    assert signal_detection(category, choice) == pytest.approx(
        dict(d_prime=1.5, criterion=0.4), abs=0.05
    )
    assert np.isfinite(signal_detection(category, category)["d_prime"])


def test_staircase_is_detected_and_threshold_matches_target_accuracy():
    rng, accuracy = np.random.default_rng(0), []
    for _ in range(30):
        block, rows = (
            InterleavedQuest([0, 1], guess=20, max_level=45, random_state=rng),
            [],
        )
        for track, level in block:
            rows.append((level, rng.random() < ndtr(level / 8), track))
            block.update(rows[-1][1])
        assert is_staircase(*np.transpose(rows))
        assert not is_staircase(*rng.permutation(rows).T)
        accuracy.append(ndtr(staircase_threshold(np.array(rows)[:, 0]) / 8))
    assert np.median(accuracy) == pytest.approx(0.8, abs=0.04)


def test_invalid_input_raises():
    with pytest.raises(InputError, match="as 1, 0"):
        signal_detection([1, 2], [1, 2])
    with pytest.raises(InputError, match="one number per trial"):
        signal_detection([1, 0], [1])
    with pytest.raises(UnsupportedError, match="both categories"):
        signal_detection([1, 0], [1, np.nan])
    with pytest.raises(UnsupportedError, match="unsigned"):
        staircase_threshold([4, -2])
