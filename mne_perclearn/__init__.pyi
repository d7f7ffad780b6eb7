from . import (
    analyses,
    behavior,
    decoding,
    experiment,
    io,
    pipeline,
    preprocessing,
    simulation,
    stats,
    steps,
    viz,
)
from ._errors import InputError, UnsupportedError
from .analyses import Analysis
from .behavior import LearningModel, PsychometricFunction, UncertaintyModel
from .decoding import (
    Discrimination,
    ForwardModel,
    SlidingLogisticDiscriminator,
    cross_val_discriminate,
    cross_val_generalize,
    cross_val_transfer,
)
from .io import (
    convert_to_bids,
    read_discrimination,
    read_model_fit,
    read_trials,
    write_discrimination,
    write_model_fit,
)
from .pipeline import StudyResults, analyze_study, read_study_results, run_pipeline
from .preprocessing import EOGCalibrationRegressor, read_eog_calibration

__all__ = [
    "Analysis",
    "Discrimination",
    "EOGCalibrationRegressor",
    "ForwardModel",
    "InputError",
    "LearningModel",
    "PsychometricFunction",
    "SlidingLogisticDiscriminator",
    "StudyResults",
    "UncertaintyModel",
    "UnsupportedError",
    "analyses",
    "analyze_study",
    "behavior",
    "convert_to_bids",
    "cross_val_discriminate",
    "cross_val_generalize",
    "cross_val_transfer",
    "decoding",
    "experiment",
    "io",
    "pipeline",
    "preprocessing",
    "read_discrimination",
    "read_eog_calibration",
    "read_model_fit",
    "read_study_results",
    "read_trials",
    "run_pipeline",
    "simulation",
    "stats",
    "steps",
    "viz",
    "write_discrimination",
    "write_model_fit",
]
