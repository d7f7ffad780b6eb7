"""The signal files of a BIDS dataset, as the steps of an analysis read them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..._errors import InputError
from ..._files import MISSING, check_content, prefix_errors
from ...study._file import Study
from ..signals._raw_readers import list_companion_files
from ._dataset import Recording


@dataclass(frozen=True)
class SignalSource:
    """A task's EEG or MEG recordings, or the epochs that ``cleaned_epochs`` names."""

    root: Path
    study: Study
    recordings: list[Recording]
    """Calibrations are included."""
    datatype: str
    table_files: dict[str, list[Path]]
    """The files that each subject's trials come from."""

    def select_subjects(self, subjects: Collection[str | None]) -> SignalSource:
        """Return the source of some subjects, which is smaller to send to a worker."""
        recordings = [r for r in self.recordings if r.subject in subjects]
        files = {k: paths for k, paths in self.table_files.items() if k in subjects}
        return replace(self, recordings=recordings, table_files=files)

    def get_signal_availability(self) -> dict[str, dict[str, bool]]:
        """Return, by subject and session, whether a signal or cleaned epochs exist."""
        has_epochs = bool(self.study.preprocessing.cleaned_epochs)
        availability: dict[str, dict[str, bool]] = {}
        for r in self.recordings:
            if not r.is_calibration:
                sessions = availability.setdefault(r.subject, {})
                is_available = has_epochs or r.signal or sessions.get(r.session)
                sessions[r.session] = bool(is_available)
        return availability

    def list_recordings(self, subject: Any, session: str | None) -> list[Recording]:
        """List the recordings of one session or, for None, of all the subject's."""
        return [
            r
            for r in self.recordings
            if r.subject == subject and session in (None, r.session)
        ]

    def list_signal_files(self, subject: Any, session: str | None) -> list[Path]:
        """List every file that is read for the subject's or the session's epochs."""
        recordings = self.list_recordings(subject, session)
        if self.study.preprocessing.cleaned_epochs is None:
            return [path for r in recordings for path in r.signal_files]
        sessions = dict.fromkeys(r.session for r in recordings)
        paths = [path for s in sessions for path in self._find_epochs(subject, s)]
        return paths + [split for path in paths for split in list_companion_files(path)]

    def read_recording(self, recording: Recording, preload: bool = True) -> Any:
        """Read a recording, with only the allowed fields in its header."""
        from ..signals._headers import filter_header
        from ._recording import read_recording

        return filter_header(read_recording(recording, self.study, preload=preload))

    def read_epochs(self, subject: Any, session: Any) -> tuple[Any, dict[str, float]]:
        """Read a session's cleaned epochs, and the time of each run's first sample."""
        import mne

        if len(paths := self._find_epochs(subject, session)) != 1:
            raise InputError(
                f"[preprocessing] cleaned_epochs finds {len(paths)} files for "
                f"{'_'.join(_list_entities(subject, session))}. It must find one per "
                "session."
            )
        first_times = {}
        for recording in self.list_recordings(subject, session):
            path = recording.signal
            # Only FIF files start after zero.
            if path and path.suffix == ".fif" and not recording.is_calibration:
                check_content(path)
                first_times[recording.run] = mne.io.read_raw(path).first_time
        check_content(paths[0])
        with prefix_errors(paths[0]):
            try:
                return mne.read_epochs(paths[0]), first_times
            except ValueError as error:
                raise InputError(str(error)) from error

    def _find_epochs(self, subject: str, session: str) -> list[Path]:
        """Find epochs by a file pattern, or in mne-bids-pipeline's directory."""
        pattern = str(self.study.preprocessing.cleaned_epochs)
        pattern = pattern.replace("{subject}", subject).replace("{session}", session)
        path = self.root / Path(pattern).expanduser()
        if path.is_dir():
            directory = path.joinpath(*_list_entities(subject, session), self.datatype)
            name = f"*_task-{self.study.task}_*proc-clean_epo.fif"
            return sorted(directory.glob(name))
        # Only the pattern has wildcards; brackets in the dataset's path are literal.
        base = self.root if path.is_relative_to(self.root) else Path(path.anchor)
        return sorted(base.glob(str(path.relative_to(base))))


def make_source(
    root: Path, study: Study, recordings: Sequence[Recording]
) -> SignalSource:
    """Return the source of the EEG or MEG recordings among ``recordings``."""
    table_files: dict[str, list[Path]] = defaultdict(list)
    for r in recordings:
        table_files[r.subject] += [p for p in r.table_files if p.suffix == ".tsv"]
    signals = [r for r in recordings if r.datatype in ("eeg", "meg")]
    # A calibration in a session without this task belongs to another task.
    sessions = {(r.subject, r.session) for r in signals if not r.is_calibration}
    signals = [r for r in signals if (r.subject, r.session) in sessions]
    datatype = min((r.datatype for r in signals), default="eeg")
    return SignalSource(root, study, signals, datatype, dict(table_files))


def _list_entities(subject: str, session: str) -> list[str]:
    session_entities = [] if session == MISSING else [f"ses-{session}"]
    return [f"sub-{subject}", *session_entities]
