"""Judging a run that is over, from its folder alone."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise

from devkit.core.objects import Obj
from devkit.jobs import expectations, metrics
from devkit.jobs.run import Outcome, Run
from devkit.queues.evictor import Evictor


def conclude(run: Run, *, failed: str = "", cancelled: str = "") -> Outcome:
    """Give the run its outcome. `failed` or `cancelled` applies if the command did not reach its end."""
    attempts = run.attempts()
    last = attempts[-1] if attempts else {}
    wanted = [expectations.parse(text) for text in run.record.expect]
    series, seen, steps_lost = _write_metrics(run, {expectation.metric for expectation in wanted})
    code = last.get("exit_code")
    verdicts = (
        [expectation.judge(series[expectation.metric], seen) for expectation in wanted] if code == 0 else []
    )
    if code is None:
        outcome, reason = ("cancelled", cancelled) if cancelled else ("failed", failed)
    elif code:
        outcome, reason = "failed", last["reason"] or f"the command exited with status {code}"
    elif unmet := [verdict for verdict in verdicts if not verdict.met]:
        outcome, reason = "unmet", "; ".join(f"{verdict.expectation}: {verdict.detail}" for verdict in unmet)
    else:
        outcome, reason = "succeeded", ""
    finished = time.time() if code is None else last["updated"]
    judged = list(map(asdict, verdicts))
    result = Outcome(outcome, reason, len(attempts), code, judged, evictions(run), steps_lost, finished)
    run.conclude(result)
    return result


def evictions(run: Run) -> list[Obj]:
    """Each as `time`, `action` and `by`. KAI reports one for each pod of the gang."""
    found: list[Obj] = []
    for event in run.events():
        if event["reason"] == "Evict" and (
            notes := event["annotations"]
        ):  # repeats are merged, and lose theirs
            by = Evictor.from_annotations(notes).job or "KAI"
            if not found or found[-1]["by"] != by or event["time"] - found[-1]["time"] > 5:
                found.append({"time": event["time"], "action": notes.get("evictor-action-type"), "by": by})
    for attempt in run.attempts()[:-1]:  # events expire, and KAI drops some after a long wait in the queue
        span = attempt["started"] - 1, attempt["updated"] + 1
        if attempt.get("interrupted") and not any(
            span[0] <= eviction["time"] <= span[1] for eviction in found
        ):
            found.append({"time": attempt["updated"], "action": "no event says how", "by": "unknown"})
    return sorted(found, key=lambda eviction: eviction["time"])


def _write_metrics(run: Run, wanted: set[str]) -> tuple[dict[str, dict[int, float]], set[str], int]:
    """In one pass, write metrics.jsonl and find the wanted series, all names, and the steps lost."""
    series: dict[str, dict[int, float]] = {name: {} for name in wanted}
    seen: set[str] = set()
    reader = metrics.Reader()
    diverged: set[tuple[str, int, int]] = set()  # one rank's NaN is not undone by the next rank's value

    def rows() -> Iterator[Obj]:
        for attempt, step, values in run.points(reader):
            seen.update(values if len(seen) < 1000 else ())
            for name in wanted & values.keys():
                if (name, attempt, step) not in diverged:
                    series[name][step] = values[name]
                if not math.isfinite(values[name]):
                    diverged.add((name, attempt, step))
            readable = {name: value if math.isfinite(value) else str(value) for name, value in values.items()}
            yield {"attempt": attempt, "step": step, "values": readable}

    run.write_rows("metrics.jsonl", rows())
    redone = (before[1] - max(after[0] - 1, 0) for before, after in pairwise(filter(None, reader.spans)))
    return series, seen, sum(max(steps, 0) for steps in redone)
