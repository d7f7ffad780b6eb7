"""The declaration of a step and of its outputs, and the order in which steps run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from .._files import MISSING
from ..study._design import StudyDesign

if TYPE_CHECKING:
    from ._context import StepContext

type Level = Literal["session", "subject", "group"]
DIAZ_2017 = (
    "Diaz, J. A., Queirazza, F. and Philiastides, M. G. (2017). Perceptual learning "
    "alters post-sensory processing in human decision making. Nature Human Behaviour, "
    "1, 0035."
)


@dataclass(frozen=True)
class Unit:
    """One session of one subject, one subject, or (with neither) the group."""

    subject: str | None = None
    session: str | None = None

    def overlaps_unit(self, other: Unit) -> bool:
        """Return whether one of the two units contains the other."""
        pairs = (self.subject, other.subject), (self.session, other.session)
        return all(a is None or b is None or a == b for a, b in pairs)

    def widen_to(self, level: Level) -> Unit:
        """Return the unit of ``level`` that contains this one."""
        return {"session": self, "subject": Unit(self.subject), "group": Unit()}[level]

    @property
    def key_columns(self) -> dict[str, str]:
        """The unit as columns of a table."""
        return {name: label for name, label in vars(self).items() if label is not None}

    @property
    def bids_entities(self) -> list[str]:
        """The unit as parts of a BIDS name."""
        pairs = ("sub", self.subject), ("ses", self.session)
        return [f"{k}-{label}" for k, label in pairs if label not in (None, MISSING)]

    def __str__(self) -> str:
        return "_".join(self.bids_entities) or "group"


def format_run(subject: str | None, session: str, run: str) -> str:
    """Name a run by its BIDS entities."""
    name = str(Unit(subject, session))
    return name if run == MISSING else f"{name}_run-{run}"


@dataclass(unsafe_hash=True)
class OutputSpec:
    """A kind of output, of which each unit of ``level`` has at most one.

    Parameters
    ----------
    level : "session" | "subject" | "group"
        The kind of unit that has this output.
    desc, suffix : str
        Its file is named ``..._desc-<desc>_<suffix>``, as in ``beh.tsv``.
    description : str
        What it holds.
    format : str
        The type of its value: by default ``"table"``, a DataFrame.
    absence_reason : str
        Why it can be absent although its step succeeded.
    list_trial_columns : callable | None
        Takes the design, and lists the columns that are joined to the group's trials.
    """

    level: Level
    desc: str
    suffix: str
    description: str = field(compare=False)
    format: str = field(default="table", compare=False)
    absence_reason: str = field(default="", compare=False)
    list_trial_columns: Callable[[StudyDesign], Iterable[str]] | None = field(
        default=None, compare=False
    )
    step: Step = field(init=False, compare=False, repr=False)
    """The step that declares this output."""


@dataclass(frozen=True)
class Output:
    """A value that a step yields, with the metadata for its sidecar."""

    spec: OutputSpec
    value: Any
    metadata: Mapping[str, Any] = field(default_factory=dict)
    session: str | None = None
    """The session, where a subject's step yields an output for each session."""


@dataclass(frozen=True, eq=False)
class Step:
    """A cached computation; `define_step` describes the fields."""

    compute_outputs: Callable[["StepContext"], Iterable[Output]]
    identifier: str
    title: str
    level: Level
    outputs: Sequence[OutputSpec]
    inputs: Sequence[OutputSpec] = ()
    columns: Sequence[str] = ()
    settings: Sequence[str] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    modules: Sequence[str] = ()
    reads_signals: bool = False
    describe_methods: Callable[["StepContext"], Iterable[str]] = lambda context: ()
    citation: str = ""

    def __post_init__(self) -> None:
        for spec in self.outputs:
            spec.step = self


def define_step(
    identifier: str, title: str, level: Level, **declarations: Any
) -> Callable[[Callable[["StepContext"], Iterable[Output]]], Step]:
    """Make a step of a generator that takes a `StepContext` and yields each `Output`.

    The generator raises `UnsupportedError` where the data cannot support the step.

    Parameters
    ----------
    identifier : str
        Names the cache record and determines the random seed, so it must not change.
    title : str
        Names the step in reports and messages.
    level : "session" | "subject" | "group"
        The unit that it runs for.
    **declarations
        ``outputs`` and ``inputs`` are lists of `OutputSpec`. ``columns`` are the trial
        columns that it requires. ``settings`` are attribute paths such as
        ``"study.analysis.window"``, and ``parameters`` further values. ``modules``
        name the modules and packages that it calls besides its own, with a leading dot
        if in mne_perclearn. A change in any of these invalidates its cached results.
        ``describe_methods(context)`` yields its methods text, which cites ``citation``.

    Returns
    -------
    callable
        The decorator.
    """
    return lambda function: Step(function, identifier, title, level, **declarations)


def order_steps(targets: Iterable[Step]) -> list[Step]:
    """List ``targets`` and their ancestors, each after its inputs.

    Steps are grouped into as few alternating stages of subjects and sessions as
    possible, since each stage is one task per unit. The group's steps come last.
    """
    stages: dict[str, tuple[float, Step]] = {}

    def assign_stage(step: Step) -> float:
        if step.identifier not in stages:
            stage = max((assign_stage(spec.step) for spec in step.inputs), default=0)
            if step.level == "group":
                stage = float("inf")
            elif stage % 2 != (step.level == "session"):
                stage += 1
            stages[step.identifier] = stage, step
        return stages[step.identifier][0]

    for target in targets:
        assign_stage(target)
    return [step for _, step in sorted(stages.values(), key=lambda pair: pair[0])]
