"""Random streams that are keyed by labels, and so independent of execution order."""

import zlib

import numpy as np


def make_rng(random_state: int, *labels: object) -> np.random.Generator:
    """Return the generator for ``labels``, such as a stream name and a subject."""
    keys = [zlib.crc32(str(label).encode()) for label in labels]
    return np.random.default_rng([random_state, *keys])
