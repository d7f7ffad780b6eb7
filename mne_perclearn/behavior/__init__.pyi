from ._detection import is_staircase, signal_detection, staircase_threshold
from ._kinds import LEARNING_KINDS
from ._learning import LearningModel
from ._psychometric import PsychometricFunction
from ._rules import LearningRule
from ._uncertainty import UNCERTAINTY_KINDS, UncertaintyModel

__all__ = [
    "LEARNING_KINDS",
    "UNCERTAINTY_KINDS",
    "LearningModel",
    "LearningRule",
    "PsychometricFunction",
    "UncertaintyModel",
    "is_staircase",
    "signal_detection",
    "staircase_threshold",
]
