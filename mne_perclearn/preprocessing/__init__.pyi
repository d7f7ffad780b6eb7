from ._channels import can_interpolate, find_bad_channels
from ._cleaning import Cleaning
from ._eog import EOGCalibrationRegressor, read_eog_calibration
from ._session import CleanSession, clean_session

__all__ = [
    "CleanSession",
    "Cleaning",
    "EOGCalibrationRegressor",
    "can_interpolate",
    "clean_session",
    "find_bad_channels",
    "read_eog_calibration",
]
