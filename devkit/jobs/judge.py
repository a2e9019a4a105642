"""Judging a run that is over, from its folder alone."""

import time
from collections.abc import Iterator

from pydantic_core import from_json

from devkit.jobs import expectations, fates
from devkit.jobs.run import EvictionRecord, Outcome, OutcomeName, Run, VerdictRecord
from devkit.pod.agent import metrics
from devkit.pod.agent.verdicts import history_for, judge_all
from devkit.queues.evictor import Evictor

_NO_REASON = "it ended before its command did"
_SAME_EVICTION = 5  # seconds within which the pods of one gang are evicted


def conclude(run: Run, *, failed: str = "", cancelled: str = "") -> Outcome:
    """Give the run its outcome. `failed` or `cancelled` is the reason if the command did not finish."""
    attempts = run.attempt_records()
    last = attempts[-1] if attempts else None
    wanted = [expectations.parse(text) for text in run.record.expect]
    found = _MetricsPass(wanted)
    run.write_rows("metrics.jsonl", found.rows(run))

    name: OutcomeName
    verdicts: list[VerdictRecord] = []
    fate = fates.fate_of(run, platform_ended="" if cancelled else failed or _NO_REASON, cancelled=cancelled)
    assert fate, "a run that its backend has ended has a fate"
    finished = last.updated if last and last.exit_code is not None else time.time()
    if fate.ending != "finished":
        name, reason = fate.ending, fate.reason
    else:
        verdicts = found.verdicts()
        unmet = [verdict for verdict in verdicts if not verdict["met"]]
        name = "unmet" if unmet else "succeeded"
        reason = "; ".join(f"{verdict['expectation']}: {verdict['detail']}" for verdict in unmet)
    outcome = Outcome(
        outcome=name,
        reason=reason,
        attempts=len(attempts),
        exit_code=fate.exit_code,
        verdicts=verdicts,
        evictions=evictions(run),
        steps_lost=found.steps_lost(),
        finished=finished,
    )
    run.conclude(outcome)
    return outcome


def evictions(run: Run) -> list[EvictionRecord]:
    """Each time that the run's gang was evicted, oldest first."""
    found = _evictions_in_events(run)
    for attempt in run.attempt_records()[:-1]:  # events expire, and KAI drops some after a long wait
        has_event = any(attempt.started - 1 <= one["time"] <= attempt.updated + 1 for one in found)
        if attempt.interrupted and not has_event:
            found.append(EvictionRecord(time=attempt.updated, action="no event says how", by="unknown"))
    return sorted(found, key=lambda eviction: eviction["time"])


def _evictions_in_events(run: Run) -> list[EvictionRecord]:
    """KAI makes an event for each pod of the gang. Those that were merged as repeats have no annotations."""
    found: list[EvictionRecord] = []
    for event in run.events():
        if event["reason"] != "Evict" or not event["annotations"]:
            continue
        annotations = event["annotations"]
        by = Evictor.from_annotations(annotations).job or "KAI"
        if found and found[-1]["by"] == by and event["time"] - found[-1]["time"] <= _SAME_EVICTION:
            continue
        found.append(EvictionRecord(time=event["time"], action=annotations.get("evictor-action-type"), by=by))
    return found


class _MetricsPass:
    """One pass over a run's logs, which keeps in memory only the metrics that are to be judged."""

    def __init__(self, claims: list[expectations.Expectation]) -> None:
        self._claims = claims
        self._reader = metrics.Reader(from_json)
        self._history = history_for(claims)

    def rows(self, run: Run) -> Iterator[dict[str, object]]:
        """Yield the lines of metrics.jsonl."""
        for attempt, report in run.reports(self._reader):
            self._history.add(attempt, report)
            yield report.as_row(attempt)

    def verdicts(self) -> list[VerdictRecord]:
        return judge_all(self._claims, self._history)

    def steps_lost(self) -> int:
        return self._reader.steps_lost()
