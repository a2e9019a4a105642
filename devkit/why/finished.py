"""Why a run went as it did, from its folder. The cluster sees only a Ray job that ended or was stopped."""

from collections import deque

from devkit.core.diagnosis import NO_FIX, Diagnosis
from devkit.jobs.run import Outcome, Run, lines
from devkit.why.pods import known_error

_LAST_LINES = 200  # enough to reach past what torchrun and Ray print after an error


def explain(run: Run, outcome: Outcome) -> Diagnosis:
    evicted = "".join(
        f"; it was evicted by {eviction['by']} ({eviction['action']})" for eviction in outcome.evictions[-1:]
    )
    if outcome.outcome == "succeeded":
        return Diagnosis("succeeded", f"it succeeded{evicted}", NO_FIX)
    if outcome.outcome == "cancelled":
        return Diagnosis(
            "cancelled", f"it was cancelled: {outcome.reason}{evicted}", f"devkit submit --from {run.name}"
        )
    if outcome.outcome == "unmet":
        fix = "change the training, or the expectation"
        return Diagnosis("unmet", f"it ran to its end, and missed {outcome.reason}", fix)
    if ended := [event for event in run.events() if event["reason"] == "HostMemoryLow"]:
        return Diagnosis("memory", ended[-1]["message"], "free memory on the host, or make the job use less")
    if outcome.exit_code == 137:
        return Diagnosis(
            "memory", f"it was killed: {outcome.reason}", "raise --memory, or make the job use less"
        )
    cause = f"it failed: {outcome.reason}"
    if outcome.exit_code == 124:
        return Diagnosis("failed", cause, "raise --timeout")
    last_words = "\n".join(line[:1000] for line in deque(lines(run.log(outcome.attempts)), _LAST_LINES))
    if known := known_error(cause, last_words):
        return known
    return Diagnosis("failed", cause, f"read its output: devkit logs {run.name}")
