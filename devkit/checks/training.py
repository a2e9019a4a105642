"""What the checks that train have in common."""

import time
from collections.abc import Callable

from devkit.checks.sandbox import Failed, Sandbox
from devkit.core.progress import Progress
from devkit.core.units import show_seconds
from devkit.jobs.follow import follow
from devkit.jobs.run import Outcome, Run

PATIENCE = 1200  # seconds; a first pull of the image may take most of them


def watch(box: Sandbox, run: Run, until: Callable[[], bool] = lambda: False) -> Outcome | None:
    """Follow a run to its end, or until a condition holds."""
    deadline = time.monotonic() + PATIENCE
    outcome = follow(box.cluster, run, Progress(), until=lambda: until() or time.monotonic() > deadline)
    if not outcome and not until():
        raise Failed(f"{run.name} was not done after {show_seconds(PATIENCE)}")
    return outcome


def meets_marks(box: Sandbox, run: Run, label: str, curve: str) -> Outcome:
    """Wait for a run, keep its curve, and claim that it met what was expected of it."""
    outcome = watch(box, run)
    assert outcome
    if series := run.series(curve)[curve]:
        box.evidence.setdefault("curves", {})[f"{label} {curve}"] = series
    marks = ", ".join(f"{verdict['expectation']} ({verdict['detail']})" for verdict in outcome.verdicts)
    box.claim(
        outcome.outcome == "succeeded",
        f"{label} met its marks: {marks}",
        otherwise=f"{label} ended as {outcome.outcome}: {outcome.reason}",
    )
    return outcome
