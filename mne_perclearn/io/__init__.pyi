from ._study_file import Study, evaluate, find_study, read_study, write_study
from .bids._dataset import Recording, list_recordings
from .bids._participants import read_participants
from .bids._recording import read_recording
from .bids._sessions import session_numbers
from .bids._trials import read_trials
from .convert._convert import Conversion, convert_to_bids
from .derivatives._discriminations import read_discrimination, write_discrimination
from .derivatives._fits import (
    read_model_fit,
    read_model_fits,
    write_model_fit,
    write_model_fits,
)
from .derivatives._root import make_derivative
from .derivatives._tables import read_table, write_table
from .draft._draft import draft_study

__all__ = [
    "Conversion",
    "Recording",
    "Study",
    "convert_to_bids",
    "draft_study",
    "evaluate",
    "find_study",
    "list_recordings",
    "make_derivative",
    "read_discrimination",
    "read_model_fit",
    "read_model_fits",
    "read_participants",
    "read_recording",
    "read_study",
    "read_table",
    "read_trials",
    "session_numbers",
    "write_discrimination",
    "write_model_fit",
    "write_model_fits",
    "write_study",
    "write_table",
]
