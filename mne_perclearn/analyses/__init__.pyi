from ._analysis import Analysis
from ._blocks import FigureBlock, TextBlock
from ._data import StudyData
from ._findings import Finding, Hypothesis, Remark

__all__ = [
    "Analysis",
    "FigureBlock",
    "Finding",
    "Hypothesis",
    "Remark",
    "StudyData",
    "TextBlock",
]
