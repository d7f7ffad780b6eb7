"""Read, validate and write the study file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import AfterValidator, Field, ValidationError

from .._errors import InputError
from .._files import FORMAT_VERSION, prefix_errors, read_text, write_text
from .._labels import suggest_name
from ._settings import (
    AnalysisSettings,
    ColumnSettings,
    Contrast,
    ConvertSettings,
    EventSettings,
    Label,
    Labels,
    PreprocessingSettings,
    StudySection,
    TrialSettings,
)

MAX_STUDY_BYTES = 1_000_000
STUDY_FILE = "perclearn.toml"
CALIBRATION_TASK = "eyecal"
REDACTED_PATH = "../withheld"
"""Stored for an external path. It is external too, so `run` asks for ``--config``."""
ChannelType = Literal["eeg", "eog", "ecg", "emg", "misc", "stim"]


def _check_task(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]{1,64}", text) or text == CALIBRATION_TASK:
        raise ValueError(f"must be 1 to 64 letters and digits, not {CALIBRATION_TASK}")
    return text


class Study(StudySection):
    """The validated, immutable contents of a study file.

    Each table of the file is an attribute, and each key an attribute of that.

    Examples
    --------
    >>> Study(task="facecar", trials={"positive": "face"}).trials.positive
    'face'
    """

    task: Annotated[str, AfterValidator(_check_task)] | None = None
    convert: ConvertSettings = ConvertSettings()
    channels: dict[ChannelType, Labels] = Field(default={})
    events: EventSettings = EventSettings()
    columns: ColumnSettings = ColumnSettings()
    values: dict[str, dict[Label, Labels]] = Field(default={})
    trials: TrialSettings = TrialSettings()
    preprocessing: PreprocessingSettings = PreprocessingSettings()
    analysis: AnalysisSettings = AnalysisSettings()


Config = Study | Mapping[str, Any] | str | Path


def read_study(path: str | Path) -> Study:
    """Read and validate a study file.

    Parameters
    ----------
    path : path-like
        The TOML file.

    Returns
    -------
    Study
        Its contents, with defaults for omitted keys.
    """
    with prefix_errors(path):
        text = read_text(Path(path), MAX_STUDY_BYTES)
        try:
            content = tomllib.loads("\n".join(text.splitlines()))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"this is not valid TOML: {error}. Text needs straight quotes, and "
                "paths take forward slashes."
            ) from None
        return _parse_study(content)


def write_study(path: str | Path, study: Study) -> None:
    """Write a study file, with the format version and the non-default keys.

    Parameters
    ----------
    path : path-like
        The TOML file.
    study : Study
        The settings.
    """
    content = {"format_version": FORMAT_VERSION, **to_dict(study)}
    write_text(Path(path), tomli_w.dumps(content))


def to_dict(study: Study) -> dict[str, Any]:
    """Return the non-default keys, in the structure of a study file."""
    content = study.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    for role, meanings in content.get("events", {}).items():
        if isinstance(meanings, dict) and list(meanings) == [""]:
            content["events"][role] = meanings[""]
    return content


def to_study(config: Config) -> Study:
    """Convert a path, a dictionary or a `Study` to a `Study`."""
    if isinstance(config, Study):
        return config
    return _parse_study(config) if isinstance(config, Mapping) else read_study(config)


def drop_conversion_keys(study: Study) -> Study:
    """Drop the keys that `convert` has already applied to its dataset."""
    trials = study.trials.model_copy(update={"select": None})
    kept = {"task", "preprocessing", "analysis"}
    return Study(trials=trials, **{name: getattr(study, name) for name in kept})


def is_external_path(path: str) -> bool:
    """Return whether ``path`` is absolute or leaves its base directory."""
    # Windows rules recognize both separators, and a root with or without a drive.
    parsed = PureWindowsPath(path)
    return bool(parsed.anchor) or path.startswith("~") or ".." in parsed.parts


def redact_paths(study: Study) -> Study:
    """Remove machine-specific paths from settings that are to be shared."""
    convert = ConvertSettings(tolerance=study.convert.tolerance)
    update: dict[str, Any] = {"convert": convert}
    if is_external_path(study.preprocessing.cleaned_epochs or ""):
        redacted = {"cleaned_epochs": REDACTED_PATH}
        update["preprocessing"] = study.preprocessing.model_copy(update=redacted)
    return study.model_copy(update=update)


def _parse_study(content: Mapping[str, Any]) -> Study:
    content = dict(content)
    version = content.pop("format_version", FORMAT_VERSION)
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"the study file has format version {version!r}, but this release reads "
            f"up to version {FORMAT_VERSION}. Upgrade mne-perclearn."
        )
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        raise InputError(" ".join(map(_format_error, error.errors()[:5]))) from None


def _format_error(error: Mapping[str, Any]) -> str:
    location = [str(part) for part in error["loc"] if part not in ("", "[key]")]
    key = ".".join(location)
    if error["type"] != "extra_forbidden":
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        return f"`{key}`: {message}." if key else f"{message}."
    tables = {
        name: type(field.default).model_fields
        for name, field in Study.model_fields.items()
        if isinstance(field.default, StudySection)
    }
    for table, keys in tables.items():
        if location[-1] in keys:
            return f"The key `{key}` belongs under [{table}]."
    if location[-1] in Study.model_fields:
        return f"The key `{key}` belongs at the top of the file, before any [table]."
    valid_keys = tables.get(location[0], {}) if location[1:] else Study.model_fields
    valid_keys = Contrast.model_fields if location[2:] else valid_keys
    return f"Unknown key `{key}`. {suggest_name(location[-1], valid_keys)}"
