"""The built-in analyses, and those that other packages register."""

from collections.abc import Iterable
from importlib.metadata import entry_points

from .._errors import InputError
from ._analysis import Analysis
from ._associations import AssociationAnalysis
from ._components import ComponentAnalysis
from ._contrasts import ContrastAnalysis
from ._detection import DetectionAnalysis
from ._gain import GainAnalysis
from ._learning_models import LearningModelAnalysis
from ._performance import PerformanceAnalysis
from ._prediction_error import PredictionErrorAnalysis
from ._psychometric import PsychometricAnalysis
from ._staircase import StaircaseAnalysis
from ._time_course import AzCurveAnalysis, ClusterAnalysis
from ._training import TestAccuracyAnalysis, TrainingAccuracyAnalysis
from ._transfer import GeneralizationAnalysis, TransferAnalysis
from ._uncertainty import UncertaintyAnalysis

ENTRY_POINT_GROUP = "mne_perclearn.analyses"
_BUILT_IN_ANALYSES = (
    PerformanceAnalysis,
    AzCurveAnalysis,
    ComponentAnalysis,
    GainAnalysis,
    ClusterAnalysis,
    GeneralizationAnalysis,
    TransferAnalysis,
    ContrastAnalysis,
    AssociationAnalysis,
    LearningModelAnalysis,
    PredictionErrorAnalysis,
    UncertaintyAnalysis,
    TestAccuracyAnalysis,
    TrainingAccuracyAnalysis,
    PsychometricAnalysis,
    DetectionAnalysis,
    StaircaseAnalysis,
)


def load_analyses(
    additional: Iterable[Analysis | type[Analysis]] = (),
) -> list[Analysis]:
    """Instantiate the built-in, the registered and the ``additional`` analyses.

    An additional one replaces a registered one of the same class.
    """
    registered = []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda e: e.name):
        try:
            registered.append(entry.load())
        except Exception as error:  # Importing runs another package's code.
            raise InputError(
                f"The analysis {entry.value} cannot be loaded ({error!r}). Repair or "
                "uninstall the package that registers it."
            ) from error
    installed = map(_make_analysis, (*_BUILT_IN_ANALYSES, *registered))
    given = [_make_analysis(item) for item in additional]
    return [a for a in installed if type(a) not in map(type, given)] + given


def _make_analysis(item: Analysis | type[Analysis]) -> Analysis:
    analysis = item() if isinstance(item, type) else item
    if not (isinstance(analysis, Analysis) and analysis.title):
        raise InputError(f"{item!r} is not a subclass of Analysis that sets `title`.")
    return analysis
