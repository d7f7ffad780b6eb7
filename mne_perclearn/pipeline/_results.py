"""A study's findings, tests and tables, from memory or from a derivative."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import io
from .._errors import InputError
from .._files import read_json
from .._labels import format_items, make_natural_key
from ..analyses import Analysis, FigureBlock, StudyData, TextBlock
from ..analyses._evaluation import (
    ALL_TRIALS,
    FINDING_DTYPES,
    FINDINGS,
    TESTS,
    evaluate_analyses,
)
from ..analyses._registry import load_analyses
from ..report._pages import collect_blocks, list_topic_blocks
from ..report._render import render_section
from ..steps._context import MissingSubject, StepContext, StudyInputs
from ..steps._step import Unit
from ..study._design import StudyDesign
from ..study._file import STUDY_FILE
from ._derivative_store import DerivativeStore
from ._formats import get_report_path, write_output
from ._graph import configure_execution, list_steps
from ._memory_store import MemoryStore

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLE_NAME = re.compile(r"(?:sub-(.+?)_)?(?:ses-(.+?)_)?task-.+_desc-(\w+)_(\w+\.tsv)")
_RERUN_HINT = "Repeat `mne-perclearn run` on the dataset."


class StudyResults:
    """The results of :func:`analyze_study` or :func:`read_study_results`.

    Attributes
    ----------
    findings : DataFrame
        A row for each hypothesis, with its conclusion and its sentence.
    tests : DataFrame
        Every group test.
    not_run : dict
        For each analysis that the data could not support, the reason.
    tables : dict of DataFrame
        Every table by its ``desc`` label, such as ``"trials"`` or ``"peaks"``, with the
        subjects' and sessions' tables concatenated.
    """

    def __init__(
        self,
        store: MemoryStore | DerivativeStore,
        inputs: StudyInputs | None,
        analyses: Sequence[Analysis],
    ) -> None:
        self._store, self._inputs, self._analyses = store, inputs, analyses
        self.tests = store.load_table(TESTS, Unit())
        self.not_run = store.load_metadata(TESTS, Unit())["NotRun"]
        # A derivative of release 0.1 has tests, but no table of findings.
        findings, self._topics = pd.DataFrame(columns=list(FINDING_DTYPES)), {}
        if store.has_output(FINDINGS, Unit()):
            findings = store.load_table(FINDINGS, Unit())
            self._topics = store.load_metadata(FINDINGS, Unit())["Topics"]
        self.findings = findings.astype(FINDING_DTYPES)

    def __repr__(self) -> str:
        supported_count = self.findings["conclusion"].eq("supported").sum()
        return (
            f"<StudyResults | {len(self.findings)} findings ({supported_count} "
            f"supported), {len(self.tests)} tests>"
        )

    def _repr_html_(self) -> str:
        blocks = list_topic_blocks(self._topics)
        return render_section(blocks or [TextBlock(text=repr(self))])

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        store, by_kind = self._store, defaultdict(list)
        entries = (
            store.list_tables()
            if isinstance(store, MemoryStore)
            else _read_tables(store)
        )
        entries.sort(key=lambda entry: make_natural_key(str(entry[2])))
        for desc, suffix, unit, table in entries:
            keys = {k: label for k, label in unit.key_columns.items() if k not in table}
            is_mean = not unit.subject and suffix == "decoding.tsv"
            name = f"mean_{desc}" if is_mean else desc
            by_kind[suffix, name].append(table.assign(**keys)[[*keys, *table]])
        tables: dict[str, pd.DataFrame] = {}
        # The group's table of trials precedes the subjects', which is `trials_beh`.
        for suffix, name in sorted(by_kind, key=lambda kind: kind[0] != "stats.tsv"):
            table = pd.concat(by_kind[suffix, name], ignore_index=True)
            tables[f"{name}_{suffix[:-4]}" if name in tables else name] = table
        return dict(sorted(tables.items()))

    def plot_finding(self, hypothesis: str, *, show: bool = True) -> "Figure":
        """Plot the data behind a hypothesis.

        Parameters
        ----------
        hypothesis : str
            A value of the findings' ``hypothesis`` column.
        show : bool
            Whether to show the figure.

        Returns
        -------
        matplotlib.figure.Figure
            The report's first figure on that hypothesis.
        """
        data = StudyData(self._list_report_contexts()[0])
        with configure_execution():
            sections = collect_blocks(data, evaluate_analyses(data, self._analyses))
        figures: dict[str, FigureBlock] = {}
        for block in chain(*sections.values()):
            if isinstance(block, FigureBlock):
                figures = {item.name: block for item in block.hypotheses} | figures
        if hypothesis not in figures:
            names = format_items(sorted(figures), len(figures))
            raise InputError(f"hypothesis must be one of {names}, not {hypothesis!r}.")
        return figures[hypothesis].draw(show=show)

    def save_report(self, output_dir: str | Path) -> Path:
        """Write the group's report, each subject's report, and their figures.

        Parameters
        ----------
        output_dir : path-like
            The directory, which is created if absent. Earlier reports are replaced.

        Returns
        -------
        Path
            The group's report, ``index.html``.
        """
        directory, contexts = Path(output_dir), self._list_report_contexts()
        get_path = partial(get_report_path, directory)
        pages = [get_path(c.step.outputs[0], c.unit.subject) for c in contexts]
        for path in filter(Path.exists, pages):
            if b"class='perclearn'" not in path.read_bytes():
                raise InputError(f"{path} is not our report. Name another output_dir.")
        (directory / "figures").mkdir(parents=True, exist_ok=True)
        with configure_execution():
            for context in contexts:
                for output in context.step.compute_outputs(context):
                    path = get_path(output.spec, context.unit.subject)
                    write_output(path, output.spec, output.value, {})
        return pages[0]

    def _list_report_contexts(self) -> list[StepContext]:
        """List the context of the group's report, and then of each subject's."""
        if (inputs := self._inputs) is None:
            raise InputError(f"This derivative has no findings. {_RERUN_HINT}")
        steps = {step.level: step for step in list_steps(inputs.study, self._analyses)}
        group = StepContext(inputs, self._store, steps["group"], Unit(), 1, True)
        data = StudyData(group)
        with configure_execution():
            findings = evaluate_analyses(data, self._analyses).sentences
        # The participant level may have run again since the findings were stored.
        actual, stored = [finding.test.p for finding in findings], self.findings["p"]
        if len(actual) != len(stored) or not np.allclose(
            actual, stored, 1e-3, 1e-8, True
        ):
            raise InputError(f"The findings are out of date. {_RERUN_HINT}")
        units = map(Unit, data.trials["subject"].unique())
        return [group, *(replace(group, step=steps["subject"], unit=u) for u in units)]


def read_study_results(
    derivative_root: str | Path, *, task: str | None = None
) -> StudyResults:
    """Read what :func:`run_pipeline` wrote. The raw dataset is not needed.

    Parameters
    ----------
    derivative_root : path-like
        The derivative, such as ``derivatives/mne-perclearn`` in the dataset.
    task : str | None
        Which task, if the derivative has several.

    Returns
    -------
    StudyResults
        The findings, the tests and all tables.
    """
    root = Path(derivative_root).absolute()
    paths = root.glob("task-*_desc-group_stats.tsv")
    tasks = sorted(path.name.removeprefix("task-").partition("_")[0] for path in paths)
    if not tasks:
        raise InputError(
            f"{root} has no group results. Name the output directory of `mne-perclearn "
            "run`, after its group level has run."
        )
    if (task := task or (tasks[0] if len(tasks) == 1 else None)) not in tasks:
        raise InputError(f"task must be one of {format_items(tasks)}, not {task!r}.")
    datatype = "meg" if any(root.glob(f"sub-*/**/meg/*_task-{task}_*")) else "eeg"
    store = DerivativeStore(root, str(task), datatype, requires_records=False)
    if not store.has_output(FINDINGS, Unit()):
        return StudyResults(store, None, [])
    if not (study_file := root / "code" / f"task-{task}" / STUDY_FILE).exists():
        study_file = root / "code" / STUDY_FILE
    settings = store.load_metadata(FINDINGS, Unit())["Settings"]
    missing = settings["missing_subjects"]
    inputs = StudyInputs(
        io.read_study(study_file),
        StudyDesign(**settings["design"]),
        store.load_table(ALL_TRIALS, Unit()),
        settings["name"],
        settings["recorded_sessions"],
        {subject: MissingSubject(*texts) for subject, texts in missing.items()},
    )
    return StudyResults(store, inputs, load_analyses())


def _read_tables(store: DerivativeStore) -> list[tuple[str, str, Unit, pd.DataFrame]]:
    """Read each table that `run` wrote, with its ``desc``, suffix and unit."""
    entries, pattern = [], f"*task-{store.task}_desc-*.tsv"
    for path in [*store.root.glob(pattern), *store.root.glob(f"sub-*/**/{pattern}")]:
        match, sidecar = _TABLE_NAME.fullmatch(path.name), path.with_suffix(".json")
        if match and sidecar.exists() and "Settings" in read_json(sidecar):
            subject, session, desc, suffix = match.groups()
            entries.append((desc, suffix, Unit(subject, session), io.read_table(path)))
    return entries
