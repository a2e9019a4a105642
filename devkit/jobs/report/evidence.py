"""Reads all that a run's folder holds. What is missing or cut off is named, and the rest is used."""

import re
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.core.objects import Obj
from devkit.core.units import counted
from devkit.jobs import metrics
from devkit.jobs.report.samples import Samples
from devkit.jobs.run import Outcome, Record, Run, lines

LOG_LINES = 40
_MOST_CURVES = 200
_CONTROL = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


@dataclass
class TrainingStep:
    start: float
    end: float
    phases: dict[str, float]  # in seconds


@dataclass
class Attempt:
    number: int
    started: float | None = None  # None if its record is lost
    updated: float = 0
    interrupted: bool = False
    crashed: bool = False
    reports: int = 0  # lines with metrics in its log
    logged: tuple[int, int] | None = None  # the first and last step in its log
    steps: dict[int, TrainingStep] = field(default_factory=dict)  # from the first rank's spans


class Evidence:
    def __init__(self, run: Run) -> None:
        self.run, self.record = run, run.record
        self.outcome: Outcome | None = run.outcome
        self.missing: list[str] = []
        self.curves: dict[str, dict[int, float]] = defaultdict(dict)
        self.tail: deque[str] = deque(maxlen=LOG_LINES)
        self.scheduled: list[float] = []  # when each pod got its node
        self.samples = Samples(run.name)
        self._reader = metrics.Reader()
        if isinstance(run, _Remains):
            self.missing.append("run.json is missing or damaged, so what was submitted is not known.")
        if not self.outcome:
            self.missing.append("outcome.json is missing or damaged: the run goes on, or was cut off.")
        numbers = {int(n[1]) for path in run.folder.glob("*/*") if (n := _NUMBERED.fullmatch(path.name))}
        last = max([*numbers, self.outcome.attempts if self.outcome else 0])
        self.attempts = [self._attempt(number) for number in range(1, min(last, 1000) + 1)]
        self._read("events.jsonl", self._add_event, lost="time in the queue is not told from starting")
        if sum(1 for _ in lines(run.folder / "metrics.jsonl")) > sum(one.reports for one in self.attempts):
            self._restore_points()
        self.curves = dict(self.curves)

    def _attempt(self, number: int) -> Attempt:
        attempt, name = Attempt(number), f"logs/attempt-{number}"
        try:
            record = from_json((self.run.folder / f"{name}.json").read_bytes())
            started, updated = float(record["started"]), float(record["updated"])
            attempt = Attempt(
                number, started, updated, bool(record.get("interrupted")), bool(record.get("exit_code"))
            )
        except (OSError, ValueError, KeyError, TypeError):
            self.missing.append(f"{name}.json is missing or damaged, so the timeline lacks that attempt.")
        if not self.run.log(number).exists():
            self.missing.append(f"{name}.log is missing.")
        self._read_log(attempt)
        self._read(
            f"telemetry/readings-{number}.jsonl", self.samples.add, lost="GPU share and memory are not known"
        )
        if (self.run.folder / (spans := f"telemetry/spans-{number}-0.jsonl")).exists():
            phases: dict[str, dict[str, float]] = defaultdict(dict)  # by step span; they end before it does
            self._read(spans, lambda batch: _add_spans(batch, attempt.steps, phases))
        elif self.record.spec.get("preset") in ("sft", "grpo") and attempt.logged and attempt.logged[1]:
            self.missing.append(f"{spans} is missing, so the time of those steps is not known.")
        ends = [step.end for step in attempt.steps.values()]
        attempt.updated = max([attempt.updated, *ends])  # a record is up to 30 s old when a pod is killed
        return attempt

    def _read_log(self, attempt: Attempt) -> None:
        def remembered(line: str) -> str:
            if line.strip() and not line.startswith(metrics.TENSORBOARD):
                self.tail.append(line)
            return line

        for step, values in self._reader.points(map(remembered, lines(self.run.log(attempt.number)))):
            attempt.reports += 1
            self._add_point(step, values)
        attempt.logged = self._reader.spans[-1]
        self.tail = deque((_CONTROL.sub("", line[:500]) for line in self.tail), maxlen=LOG_LINES)

    def _add_point(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            if name in self.curves or len(self.curves) < _MOST_CURVES:
                self.curves[name][step] = value

    def _restore_points(self) -> None:
        """metrics.jsonl has what the logs had when the run was judged."""
        steps: dict[int, list[int]] = defaultdict(list)

        def add(row: Obj) -> None:
            self._add_point(int(row["step"]), {name: float(value) for name, value in row["values"].items()})
            steps[row["attempt"]].append(int(row["step"]))

        self._read("metrics.jsonl", add)
        for attempt in self.attempts:
            if lost := steps[attempt.number][attempt.reports :]:
                known = [*lost, *(attempt.logged or ())]
                attempt.logged = min(known), max(known)
                if self.run.log(attempt.number).exists():
                    self.missing.append(f"logs/attempt-{attempt.number}.log is cut off.")

    def _add_event(self, event: Obj) -> None:
        if event["reason"] == "Scheduled":
            self.scheduled.append(float(event["time"]))

    def _read(self, name: str, take: Callable[[Any], None], *, lost: str = "") -> None:
        damaged = 0
        try:
            with (self.run.folder / name).open("rb") as file:
                for line in filter(bytes.strip, file):
                    try:
                        take(from_json(line.removeprefix(b"\xef\xbb\xbf")))
                    except (ValueError, LookupError, TypeError, AttributeError):
                        damaged += 1
        except OSError:
            self.missing.append(f"{name} is missing{f', so {lost}' if lost else ''}.")
        if damaged:
            self.missing.append(f"{name} has {counted(damaged, 'line')} cut off or damaged.")


_NUMBERED = re.compile(r"(?:attempt|readings|spans)-(\d{1,4})(?:-\d+)?\.(?:log|json|jsonl)")


class _Remains(Run):
    """A run's folder that has lost its record."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = Record(folder.name, "", "", {}, [], gpus=0, simulated_gpus=False, created=0)


def find(name: str) -> Run:
    """Like Run.find, but logs are enough to make a folder a run's."""
    try:
        return Run.find(name)
    except UsageError:
        for folder in (paths.runs_dir() / name, Path(name)):
            if name and len(name) < 4096 and any(folder.glob("logs/attempt-*")):
                return _Remains(folder.resolve())
        raise


def _add_spans(batch: Obj, steps: dict[int, TrainingStep], phases: dict[str, dict[str, float]]) -> None:
    for resource in batch["resourceSpans"]:
        for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
            start, end = int(span["startTimeUnixNano"]) / 1e9, int(span["endTimeUnixNano"]) / 1e9
            if parent := span.get("parentSpanId"):
                own = phases[parent]
                own[span["name"]] = own.get(span["name"], 0) + end - start
                continue
            for attribute in span.get("attributes", ()):
                if attribute["key"] == "rl.iteration":
                    steps[int(attribute["value"]["intValue"])] = TrainingStep(
                        start, end, phases[span["spanId"]]
                    )
