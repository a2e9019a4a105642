"""What the checks that train have in common."""

import time
from collections.abc import Callable

from devkit.backends.kubernetes.follow import follow
from devkit.checks.sandbox import Failed, Sandbox
from devkit.core.progress import Progress
from devkit.core.units import show_seconds
from devkit.jobs.run import Outcome, Run, lines

PATIENCE = 1200  # seconds; a first pull of the image may take most of them


def watch(box: Sandbox, run: Run, until: Callable[[], bool] = lambda: False) -> Outcome | None:
    """Follow a run to its end, or until a condition holds."""
    deadline = time.monotonic() + PATIENCE
    outcome = follow(box.cluster, run, Progress(), until=lambda: until() or time.monotonic() > deadline)
    if not outcome and not until():
        raise Failed(f"{run.name} was not done after {show_seconds(PATIENCE)}")
    return outcome


def used_its_gpu(box: Sandbox, run: Run, label: str) -> None:
    """The workloads fall back on the CPU, and meet their marks there too."""
    if not box.profile.simulated_gpus:
        box.claim(
            any("Training on cuda" in line for line in lines(run.log(len(run.attempts())))),
            f"{label} trained on CUDA",
            otherwise=f"{label} trained on the CPU: its pod has no driver, or one too old for the image",
        )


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
    used_its_gpu(box, run, label)
    return outcome
