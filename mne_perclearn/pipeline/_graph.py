"""The steps that a study's analyses need, and the conditions under which they run."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..analyses._analysis import Analysis
from ..analyses._evaluation import make_statistics_step
from ..report._pages import make_report_step
from ..steps._epochs import EVOKEDS
from ..steps._step import Step, order_steps
from ..steps._trials import TRIALS
from ..study._file import Study

# Matplotlib and the BLAS thread limit are shared by the threads of a Dask worker.
_PROCESS_LOCK = threading.RLock()


def list_steps(study: Study, analyses: Sequence[Analysis]) -> list[Step]:
    """List the steps in order. Each level's last step is its report."""
    targets = [step for analysis in analyses for step in analysis.list_steps(study)]
    statistics = make_statistics_step(analyses)
    steps = order_steps([EVOKEDS.step, statistics, *targets, TRIALS.step])
    participant_steps = [step for step in steps if step.level != "group"]
    group_steps = [step for step in steps if step.level == "group"]
    subject_report = make_report_step("subject", participant_steps, analyses)
    group_report = make_report_step("group", steps, analyses)
    return [*participant_steps, subject_report, *group_steps, group_report]


@contextmanager
def configure_execution() -> Iterator[None]:
    """Silence MNE and use one BLAS thread, so that sums do not depend on n_jobs."""
    import mne
    from threadpoolctl import threadpool_limits

    with _PROCESS_LOCK, threadpool_limits(1), mne.use_log_level("ERROR"):
        yield
