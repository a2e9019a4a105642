"""Why a run went as it did, from its folder. The cluster sees only a Ray job that ended or was stopped."""

from collections import deque

from devkit.core.diagnosis import NO_FIX, Diagnosis
from devkit.jobs.run import Outcome, Run, lines
from devkit.why import failures

_LAST_LINES = 200  # enough to reach past what torchrun and Ray print after an error
_LONGEST_LINE = 1000
_TIMED_OUT = 124  # the exit code of a command that passed its --timeout


def explain(run: Run, outcome: Outcome) -> Diagnosis:
    """Explain a run that has this outcome."""
    if outcome.outcome == "succeeded":
        return Diagnosis("succeeded", f"it succeeded{_last_eviction(outcome)}", NO_FIX)
    if outcome.outcome == "cancelled":
        cause = f"it was cancelled: {outcome.reason}{_last_eviction(outcome)}"
        return Diagnosis("cancelled", cause, f"devkit submit --from {run.name}")
    if outcome.outcome == "unmet":
        fix = "change the training, or the expectation"
        return Diagnosis("unmet", f"it ran to its end, and missed {outcome.reason}", fix)
    return _failure(run, outcome)


def _last_eviction(outcome: Outcome) -> str:
    """A clause to add to a cause; empty if the run was never evicted."""
    if not outcome.evictions:
        return ""
    eviction = outcome.evictions[-1]
    return f"; it was evicted by {eviction['by']} ({eviction['action']})"


def _failure(run: Run, outcome: Outcome) -> Diagnosis:
    memory_events = [event for event in run.events() if event["reason"] == failures.HOST_MEMORY_LOW]
    if memory_events:
        return failures.host_memory_low(memory_events[-1]["message"])
    if outcome.exit_code == failures.KILLED:
        fix = "raise --memory, or make the job use less"
        return Diagnosis("memory", f"it was killed: {outcome.reason}", fix)
    cause = f"it failed: {outcome.reason}"
    if outcome.exit_code == _TIMED_OUT:
        return Diagnosis("failed", cause, "raise --timeout")
    last_lines = deque(lines(run.log(outcome.attempts)), maxlen=_LAST_LINES)
    output = "\n".join(line[:_LONGEST_LINE] for line in last_lines)
    known = failures.known_error(cause, output)
    return known or Diagnosis("failed", cause, f"read its output: devkit logs {run.name}")
