"""The tables of the study file, with their keys, types and defaults."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    model_validator,
)

from .._labels import BOOLEAN_WORDS, normalize_label, to_label
from ._expressions import parse_expression
from ._schema import ENTITIES, TRIAL_COLUMNS


class StudySection(BaseModel):
    """An immutable table of the study file that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _check_span(span: tuple[float, float]) -> tuple[float, float]:
    if not -30 <= span[0] <= span[1] <= 30:
        raise ValueError(f"expected -30 <= start <= end <= 30 s, got {list(span)}")
    return span


def _coerce_label(value: Any) -> Any:
    return to_label(value) if isinstance(value, int | float) else value


def _coerce_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _coerce_meanings(value: Any) -> Any:
    """Assign the empty label to a plain list of markers."""
    return value if isinstance(value, Mapping) else {"": value}


def _validate_syntax(pattern: str) -> AfterValidator:
    """Return a validator that parses a text as an expression if it has ``pattern``."""

    def check_text(text: str) -> str:
        if re.search(pattern, text):
            parse_expression(text)
        return text

    return AfterValidator(check_text)


Span = Annotated[tuple[float, float], AfterValidator(_check_span)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]{0,31}$")]
Lock = Literal["stimulus", "response", "feedback"]
EyeMovement = Literal["blink", "left", "right", "up", "down"]
Label = Annotated[str, BeforeValidator(_coerce_label), Field(max_length=1000)]
Labels = Annotated[list[Label], BeforeValidator(_coerce_list), Field(max_length=10_000)]
Meanings = Annotated[dict[Label, Labels], BeforeValidator(_coerce_meanings)]
Expression = Annotated[str, _validate_syntax("")]
# Without the table, a name such as "RT (ms)" resembles an invalid expression.
_check_column = _validate_syntax(r"""['"`]|__|\w\(\)|\*\*""")
Column = Annotated[str, BeforeValidator(_coerce_label), _check_column] | None


class ConvertSettings(StudySection):
    """The ``[convert]`` table: source patterns and conversion options."""

    recordings: Labels = Field(default=[])
    calibration: Labels = Field(default=[])
    logs: Labels = Field(default=[])
    participants: str | None = None
    line_freq: float | None = Field(default=None, gt=0, le=1000)
    tolerance: float = Field(default=0.05, ge=0.001, le=1)
    anonymize: bool = False
    keep: Labels = Field(default=[])
    name: str | None = None
    description: str | None = None


class EventSettings(StudySection):
    """The ``[events]`` table: the role and label of each marker."""

    column: str = "trial_type"
    stimulus: Meanings = Field(default={})
    response: Meanings = Field(default={})
    feedback: Meanings = Field(default={})
    calibration: dict[EyeMovement, Labels] = Field(default={})
    other: Labels = Field(default=[])
    ignore: Labels = Field(default=[])

    @model_validator(mode="after")
    def _check_feedback(self) -> Self:
        if set(map(str.casefold, self.feedback)) - {"", *BOOLEAN_WORDS}:
            raise ValueError("the labels of feedback are `correct` and `incorrect`")
        return self

    def select_for_task(self, is_calibration: bool) -> EventSettings:
        """Return the settings for an eye calibration, or else for the main task."""
        if not is_calibration:
            return self.model_copy(update={"calibration": {}})
        default = {x: [x, f"calibration/{x}"] for x in get_args(EyeMovement)}
        calibration = self.calibration or default
        return EventSettings(column=self.column, calibration=calibration)


_FIELDS: dict[str, Any] = dict.fromkeys([*ENTITIES, *TRIAL_COLUMNS], (Column, None))
_ColumnKeys: Any = create_model("ColumnKeys", __base__=StudySection, **_FIELDS)


class ColumnSettings(_ColumnKeys):
    """The ``[columns]`` table: the source of each canonical column."""

    @model_validator(mode="after")
    def _check_evidence(self) -> Self:
        if self.evidence and self.strength:
            raise ValueError("`evidence` determines `strength`; set only one of them")
        return self


class TrialSettings(StudySection):
    """The ``[trials]`` table: trial selection and the task's design."""

    select: Expression | None = None
    exclude: Expression | None = None
    positive: Label | None = None
    boundary: float | None = None
    infer_choice: bool = False
    no_response: Label | None = None
    sessions: Labels | None = None
    test_sessions: Labels | None = None

    @model_validator(mode="after")
    def _check_sessions(self) -> Self:
        sessions = [label.removeprefix("ses-") for label in self.sessions or []]
        if len(set(map(normalize_label, sessions))) < len(sessions):
            raise ValueError("`sessions` lists a session twice")
        return self


class PreprocessingSettings(StudySection):
    """The ``[preprocessing]`` table: filtering, referencing and epoching."""

    reference: str | list[str] = "average"
    epoch: Span = (-0.1, 1.0)
    highpass: float | None = Field(default=None, ge=0, le=30)
    lowpass: float = Field(default=100.0, gt=1, le=5000)
    reject: float | None = Field(default=None, ge=0, le=1000)
    blinks_from_task: bool = False
    channel_types: list[Literal["eeg", "mag", "grad"]] = Field(
        default=["eeg", "mag", "grad"], min_length=1
    )
    cleaned_epochs: str | None = None

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if (self.highpass or 0) >= self.lowpass:
            raise ValueError(
                f"highpass ({self.highpass} Hz) must be less than lowpass "
                f"({self.lowpass} Hz)"
            )
        if self.reject is not None and 0 < self.reject <= 1:
            raise ValueError(f"reject ({self.reject}) must exceed 1, or be 0 for none")
        return self


class Contrast(StudySection):
    """Two sets of trials to discriminate, in addition to the categories."""

    by: Annotated[str, _validate_syntax(r"[^\w ]|^$")]
    lock: Lock = "stimulus"


class AnalysisSettings(StudySection):
    """The ``[analysis]`` table: estimators and tests."""

    n_permutations: int = Field(default=1000, ge=0, le=100_000)
    shuffle: Literal["streaks", "free"] = "streaks"
    cv: Literal["trial", "run"] = "trial"
    window: float = Field(default=0.05, ge=0.001, le=2)
    step: float = Field(default=0.01, ge=0.001, le=2)
    C: float = Field(default=1.0, ge=1e-6, le=1e6)
    components: dict[Name, Span] = Field(
        default={"early": (0.12, 0.25), "late": (0.30, 0.60)},
        min_length=1,
        max_length=10,
    )
    contrasts: dict[Name, Contrast] = Field(default={}, max_length=20)
    learning_model: Literal["two_rates", "one_rate", "single_weight"] = "two_rates"
    between: str | None = None
    as_published: bool = False

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        reserved = {"stimulus", "response", "feedback", "predictionerror"}
        reserved |= {"peaks", "generalization", "transfer", "components"}
        reserved |= {f"{lock}windows" for lock in get_args(Lock)}
        if conflicts := reserved & {name.lower() for name in self.contrasts}:
            raise ValueError(f"the contrast name {conflicts.pop()!r} is reserved")
        return self
