from ._eeg import simulate_calibration, simulate_epochs, simulate_raw
from ._effects import Effects
from ._facecar import simulate_facecar_study
from ._glass import simulate_glass_study
from ._head import simulate_topographies
from ._trials import simulate_trials

__all__ = [
    "Effects",
    "simulate_calibration",
    "simulate_epochs",
    "simulate_facecar_study",
    "simulate_glass_study",
    "simulate_raw",
    "simulate_topographies",
    "simulate_trials",
]
