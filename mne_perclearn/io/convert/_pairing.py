"""Pair each recording of a source directory with its logs."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..._errors import InputError
from ..._labels import format_items, make_natural_key, normalize_label
from ...study._file import CALIBRATION_TASK, Study
from ...study._schema import ENTITIES
from ..signals._raw_readers import list_companion_files
from ._logs import RunLog, read_log
from ._sources import MatchedFile, find_sources, get_source_size, hash_path, list_files

DEFAULT_SUBJECT = "01"
_PREFIXES = {"subject": "sub", "session": "ses", "task": "task", "run": "run"}


@dataclass
class SourceRun:
    """The sources of one BIDS run: a recording, logs, or both."""

    entities: dict[str, str]
    source_dir: Path
    signal: Path | None = None
    logs: list[RunLog] = field(default_factory=list)
    error: str = ""

    @property
    def bids_name(self) -> str:
        """The entities as the prefix of the run's file names."""
        names = [name for name in _PREFIXES if name in self.entities]
        return "_".join(f"{_PREFIXES[name]}-{self.entities[name]}" for name in names)

    @property
    def session_directory(self) -> Path:
        """The session's directory, relative to the dataset's root."""
        parts = self.bids_name.split("_")
        return Path(*(part for part in parts if part.startswith(("sub-", "ses-"))))

    @property
    def is_calibration(self) -> bool:
        """Whether this is an eye calibration."""
        return self.entities["task"] == CALIBRATION_TASK

    @property
    def source_paths(self) -> list[Path]:
        """The recording and the logs, for messages."""
        return list(filter(None, [self.signal, *(log.path for log in self.logs)]))

    def add_log(self, log: RunLog) -> None:
        """Append a log, and set ``error`` if it is a copy of an earlier one."""
        for earlier in self.logs:
            if earlier.path != log.path and earlier.rows.equals(log.rows):
                self.error = f"{log.path} is a copy of {earlier.path}. Remove one."
        self.logs.append(log)


class SourceListing:
    """The runs of a source directory, and the files that belong to none."""

    def __init__(self, directory: Path, study: Study) -> None:
        """Match the study file's patterns, read the logs, and group them into runs."""
        self.directory, self.study, convert = directory, study, study.convert
        self.failures: list[str] = []
        """A message for each log that cannot be read."""
        self._runs: dict[tuple[str, ...], SourceRun] = {}
        self._spelling: dict[tuple[str, str], str] = {}
        if not (convert.recordings or convert.logs):
            raise InputError(
                "Set `recordings` or `logs` under [convert] in the study file."
            )
        files = list_files(directory)
        calibrations, recordings, logs = (
            find_sources(directory, files, getattr(convert, key), key)
            for key in ("calibration", "recordings", "logs")
        )
        used = {source.path for source in calibrations}
        for source in (*recordings, *calibrations):
            used.update(list_companion_files(source.path))
        used |= {directory / convert.participants} if convert.participants else set()

        for source in recordings:
            if source.path not in used:
                self._add_signal(source, study.task or "")
        for source in calibrations:
            self._add_signal(source, CALIBRATION_TASK)
        self._add_logs([x for x in logs if x.path not in used], recordings)
        self.runs = sorted(
            self._runs.values(), key=lambda run: make_natural_key(run.bids_name)
        )

        used |= {source.path for source in (*recordings, *logs)}
        self._unmatched = [file for file in files if directory / file not in used]
        suffixes = {source.path.suffix for source in (*recordings, *logs)}
        similar = [file for file in self._unmatched if Path(file).suffix in suffixes]
        self.notes = [f"No pattern matches {format_items(similar)}."] if similar else []

    @cached_property
    def unmatched_by_size(self) -> dict[int, list[Path]]:
        """The files that no pattern matches, by their size in bytes."""
        by_size: dict[int, list[Path]] = {}
        for path in map(self.directory.joinpath, self._unmatched):
            by_size.setdefault(get_source_size(path), []).append(path)
        return by_size

    @cached_property
    def unmatched_paths(self) -> set[str]:
        """The `hash_path` digests of the files that no pattern matches."""
        paths = filter(Path.exists, map(self.directory.joinpath, self._unmatched))
        return {hash_path(path, self.directory) for path in paths}

    def _get_run(self, entities: dict[str, str], task: str) -> SourceRun:
        """Return or create a run; ``7`` and ``07`` are one label."""
        labels = {
            name: self._spelling.setdefault((name, normalize_label(label)), label)
            for name, label in ({"subject": DEFAULT_SUBJECT} | entities).items()
        }
        key = (task, *(labels.get(name, "") for name in ENTITIES))
        run = SourceRun(labels | {"task": task}, self.directory)
        return self._runs.setdefault(key, run)

    def _add_signal(self, source: MatchedFile, task: str) -> None:
        run = self._get_run(source.entities, task)
        if run.signal:
            run.error = (
                f"{run.signal} and {source.path} would both become {run.bids_name}. "
                "Add {subject}, {session} or {run} to the pattern, or remove one."
            )
        run.signal = source.path

    def _add_logs(
        self, sources: list[MatchedFile], recordings: list[MatchedFile]
    ) -> None:
        names = {name for source in recordings for name in source.entities}
        failed_sources = []
        for source in sources:
            try:
                logs = read_log(source, self.study, names if recordings else ENTITIES)
            except InputError as error:
                self.failures.append(str(error))
                failed_sources.append(source)
                continue
            for log in logs:
                if recordings:
                    log.entities = _find_run_entities(log, recordings, names)
                self._get_run(log.entities, self.study.task or "").add_log(log)
        for key, run in list(self._runs.items()):
            if run.is_calibration:
                continue
            if any(
                _is_compatible(source.entities, run.entities)
                and (source.entities or not run.logs)
                for source in failed_sources
            ):
                del self._runs[key]
            elif sources and not run.logs:
                run.error = (
                    f"{run.signal}: it has no log. Add one that matches "
                    f"{format_items(self.study.convert.logs)}, or remove the recording."
                )


def _is_compatible(general: dict[str, str], specific: dict[str, str]) -> bool:
    return all(
        normalize_label(specific.get(n, x)) == normalize_label(x)
        for n, x in general.items()
    )


def _find_run_entities(
    log: RunLog, recordings: list[MatchedFile], names: set[str]
) -> dict[str, str]:
    """Return the entities of the run that ``log`` belongs to, possibly with others."""
    entities = {name: label for name, label in log.entities.items() if name in names}
    if not (missing := sorted(names - set(entities))):
        return entities
    matches = [x for x in recordings if _is_compatible(entities, x.entities)]
    if len(matches) > 1:
        raise InputError(
            f"{log.path} could belong to {matches[0].path} or to {matches[1].path}. "
            f"Add {{{missing[0]}}} to the `logs` pattern, or set `{missing[0]}` "
            "under [columns]."
        )
    return matches[0].entities if matches else entities
