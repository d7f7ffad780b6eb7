from ._amplitudes import AMPLITUDES
from ._context import StepContext
from ._discrimination import CURVE
from ._epochs import EPOCHS
from ._learning import LEARNING, LEARNING_TRIALS
from ._step import Output, OutputSpec, define_step
from ._windows import WINDOWS

__all__ = [
    "AMPLITUDES",
    "CURVE",
    "EPOCHS",
    "LEARNING",
    "LEARNING_TRIALS",
    "WINDOWS",
    "Output",
    "OutputSpec",
    "StepContext",
    "define_step",
]
