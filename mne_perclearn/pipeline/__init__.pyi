from ._analyze import analyze_study
from ._demo import run_demo
from ._results import StudyResults, read_study_results
from ._run import RunResult, run_pipeline

__all__ = [
    "RunResult",
    "StudyResults",
    "analyze_study",
    "read_study_results",
    "run_demo",
    "run_pipeline",
]
