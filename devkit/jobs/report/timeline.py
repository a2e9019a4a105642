"""Where a run's time went."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from devkit.jobs.report.evidence import Attempt, Evidence

QUEUED, STARTING, TRAINING, LOST = KINDS = ("queued", "starting", "training", "lost to eviction")


@dataclass(frozen=True)
class Stretch:
    attempt: int
    kind: str
    start: float
    end: float


def stretches(evidence: Evidence) -> list[Stretch]:
    """From the submission to the end, with no overlaps, and no gaps unless a record is lost."""
    found: list[Stretch] = []
    since: float | None = evidence.record.created or None
    for index, attempt in enumerate(evidence.attempts):
        if attempt.started is None:
            since = None
            continue
        since = min(since or attempt.started, attempt.started)
        began = min((step.start for step in attempt.steps.values()), default=attempt.started)
        kept = _kept_until(attempt, began, evidence.attempts[index + 1 :])
        placed = _placed(evidence, since, attempt.started)
        found += _divide(attempt.number, [since, placed, began, kept, attempt.updated])
        since = attempt.updated
    ended = evidence.outcome
    if since and ended and ended.exit_code is None and (not found or evidence.attempts[-1].interrupted):
        placed = _placed(evidence, since, ended.finished, otherwise=ended.finished)  # it ended while waiting
        found += _divide(len(evidence.attempts) + 1, [since, placed, ended.finished])
    return found


def totals(found: Sequence[Stretch]) -> dict[str, float]:
    return {kind: sum(one.end - one.start for one in found if one.kind == kind) for kind in KINDS}


def _placed(evidence: Evidence, since: float, until: float, otherwise: float | None = None) -> float:
    """When the gang got its nodes. An event's time is rounded down to the second."""
    times = (time for time in evidence.scheduled if since - 1 < time <= until)
    return max(times, default=otherwise or since)


def _kept_until(attempt: Attempt, began: float, later: Sequence[Attempt]) -> float:
    """The end of the last step that no later attempt had to do again."""
    if attempt.crashed:
        return attempt.updated  # a RayJob of the user's own may be retried, but that is no eviction
    firsts = (min(one.steps) if one.steps else one.logged and one.logged[0] for one in later)
    resumed = next((first for first in firsts if first is not None), None)
    if resumed is None:
        if not (attempt.steps and attempt.interrupted):
            return attempt.updated  # nothing tells what it had saved
        return max(
            (step.end for step in attempt.steps.values() if "checkpoint" in step.phases), default=began
        )
    if attempt.steps:
        return max((step.end for number, step in attempt.steps.items() if number < resumed), default=began)
    if not attempt.logged:
        return began
    first, last = attempt.logged  # with no spans, the steps are taken to be equally long
    return began + (attempt.updated - began) * min(max(resumed - first, 0) / (last - first + 1), 1)


def _divide(attempt: int, marks: list[float]) -> Iterator[Stretch]:
    """The nodes' clocks and the host's may differ, so a mark never comes before the last."""
    ordered = [max(marks[: index + 1]) for index in range(len(marks))]
    for kind, (start, end) in zip(KINDS, pairwise(ordered), strict=False):
        if end > start:
            yield Stretch(attempt, kind, start, end)
