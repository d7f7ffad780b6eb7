"""Simulated studies with a known ground truth."""

import lazy_loader

from .._jit import configure_mne_numba

configure_mne_numba()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
