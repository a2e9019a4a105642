"""A run's folder: the user's record of one job, which outlives the cluster. docs/jobs.md gives its format."""

import functools
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast

from pydantic import GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import to_json

from devkit.core import paths
from devkit.core.errors import DevkitError, UsageError
from devkit.core.log import logger
from devkit.core.names import suggest
from devkit.jobs import metrics
from devkit.pod.agent import contract
from devkit.pod.agent.contract import RUN_FILE, AttemptRecord

FORMAT = 1
KUBERNETES = "kubernetes"  # the backend of a run whose record names none
LONGEST_LINE = 2**20

T = TypeVar("T")

OutcomeName = Literal["succeeded", "failed", "unmet", "cancelled"]


class VerdictRecord(TypedDict):
    """Whether one expectation was met, as outcome.json keeps it."""

    expectation: str
    met: bool
    value: float | None
    detail: str


class EvictionRecord(TypedDict):
    """One eviction of a run's whole gang."""

    time: float
    action: str | None  # in KAI's words, such as reclaim or preempt
    by: str  # the job that took its place


class Event(TypedDict):
    """Something that the backend said of a run: a line of events.jsonl."""

    uid: str
    time: float
    object: str  # such as Pod/NAME
    type: str
    reason: str
    message: str
    annotations: dict[str, str]


def _read_as(looser_type: Any) -> GetPydanticSchema:
    """Check a stored value only this far, so that what a later devkit adds does not count as damage."""
    return GetPydanticSchema(lambda _, handler: handler(looser_type))


@dataclass(frozen=True)
class Record:
    """What was submitted, and where."""

    name: str
    namespace: str
    queue: str
    spec: dict[str, Any]
    expect: list[str]
    gpus: float
    simulated_gpus: bool
    cluster: str | None = None
    context: str | None = None
    uid: str | None = None  # the backend's id for the job, once it exists
    created: float = field(default_factory=time.time)
    backend: str = KUBERNETES


@dataclass(frozen=True)
class Outcome:
    """How a run ended. It is `unmet` if its command succeeded, but an expectation did not hold."""

    outcome: Annotated[OutcomeName, _read_as(str)]
    reason: str
    attempts: int
    exit_code: int | None = None
    verdicts: Annotated[list[VerdictRecord], _read_as(list[dict[str, Any]])] = field(default_factory=list)
    evictions: Annotated[list[EvictionRecord], _read_as(list[dict[str, Any]])] = field(default_factory=list)
    steps_lost: int = 0
    finished: float = field(default_factory=time.time)


class Run:
    """A run's folder. Only `record` is held in memory; all else is read when asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        stored = _read_json(folder / RUN_FILE)
        if stored and isinstance(stored.get("format"), int) and stored["format"] > FORMAT:
            raise DevkitError(f"a newer devkit wrote {folder}", fix="upgrade devkit")
        record = _parse(Record, stored)
        if not record:
            raise UsageError(f"{folder / RUN_FILE} is missing or damaged", fix="name a run's folder")
        self.record = record

    @classmethod
    def create(cls, record: Record, files: dict[str, str | bytes]) -> "Run":
        """Make a new run's folder, with these files in it. A name can be used only once."""
        folder = paths.runs_dir() / record.name
        try:
            folder.mkdir(parents=True)
        except FileExistsError as error:
            raise name_taken(record.name, f"by the run in {folder}") from error
        try:
            for name in (contract.LOGS, "checkpoints"):
                (folder / name).mkdir()
            for name, content in files.items():
                paths.write_atomically(folder / name, content)
            _write_json(folder / RUN_FILE, {"format": FORMAT, **asdict(record)})
        except BaseException:
            paths.remove_tree(folder)
            raise
        return cls(folder)

    @classmethod
    def find(cls, name: str) -> "Run":
        """Open a run by its name, or by the path of its folder."""
        for folder in (paths.runs_dir() / name, Path(name)):
            if name and os.path.exists(folder / RUN_FILE):  # noqa: PTH110 - it never raises
                return cls(folder.resolve())
        raise UsageError(
            f"there is no run named {name!r}", fix=suggest(name, (run.name for run in cls.all()))
        )

    @classmethod
    def all(cls) -> list["Run"]:
        """Every run in DEVKIT_HOME, oldest first. A damaged one is passed over."""
        runs = []
        for file in paths.runs_dir().glob(f"*/{RUN_FILE}"):
            if _parse(Record, _read_json(file)):
                runs.append(cls(file.parent))
            else:
                logger.debug("passed over %s, which is damaged", file)
        return sorted(runs, key=lambda run: run.record.created)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def outcome(self) -> Outcome | None:
        """How the run ended, or None if no one has seen it end."""
        return _parse(Outcome, _read_json(self.folder / "outcome.json"))

    def save(self, record: Record) -> None:
        """Replace the run's record."""
        _write_json(self.folder / RUN_FILE, {"format": FORMAT, **asdict(record)})
        self.record = record

    def conclude(self, outcome: Outcome) -> None:
        """Store the run's outcome."""
        _write_json(self.folder / "outcome.json", asdict(outcome))

    def log(self, attempt: int) -> Path:
        """The file that holds an attempt's output. Attempts count from 1."""
        return self.folder / contract.LOGS / contract.attempt_log_name(attempt)

    def attempts(self) -> list[dict[str, Any]]:
        """Like `attempt_records`, but each as the JSON that the runner wrote."""
        records = filter(None, map(_read_json, self.folder.glob("logs/attempt-*.json")))
        return sorted(records, key=lambda record: record["number"])

    def attempt_records(self) -> list[AttemptRecord]:
        """The runner's record of each attempt, in order."""
        return [AttemptRecord.from_dict(stored) for stored in self.attempts()]

    def is_in_an_attempt(self) -> bool:
        """Whether the command has been started, and was not interrupted since."""
        attempts = self.attempt_records()
        return bool(attempts) and not attempts[-1].interrupted

    def events(self) -> list[Event]:
        """What the backend has said of the run, oldest first."""
        return cast(list[Event], list(self.rows("events.jsonl")))

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        """The whole lines of a JSON-lines file."""
        for line in lines(self.folder / name):
            try:
                yield json.loads(line)
            except ValueError:
                logger.debug("passed over a damaged line of %s", self.folder / name)

    def write_rows(self, name: str, rows: Iterable[Mapping[str, object]]) -> None:
        """Replace a JSON-lines file in the folder."""
        paths.write_atomically(self.folder / name, (to_json(row) + b"\n" for row in rows))

    def reports(self, reader: metrics.Reader | None = None) -> Iterator[tuple[int, metrics.MetricReport]]:
        """Each report of metrics in the logs, with its attempt."""
        reader = reader or metrics.Reader()
        logged = (re.fullmatch(r"attempt-(\d{1,9})\.log", log.name) for log in self.folder.glob("logs/*"))
        numbers = {int(found[1]) for found in logged if found} | {one["number"] for one in self.attempts()}
        for attempt in sorted(numbers):
            if not self.log(attempt).is_file():
                yield attempt, metrics.MetricReport.missing()
                continue
            for report in reader.reports(metrics.file_lines(self.log(attempt))):
                yield attempt, report

    def points(self, reader: metrics.Reader | None = None) -> Iterator[tuple[int, int, dict[str, float]]]:
        """Attempt, step and values, as the logs have them."""
        for attempt, report in self.reports(reader):
            if report.values:
                yield attempt, report.step, report.values

    def series(self, *names: str) -> dict[str, dict[int, float]]:
        """The values of each of these metrics by step, as a verdict sees them."""
        history = metrics.History(names)
        for attempt, report in self.reports():
            history.add(attempt, report)
        found = history.series()
        return {name: found.get(name, {}) for name in names}


def has_ended(run: Run) -> bool:
    """Whether the command has exited and will not be run again. A job from the user's own file may be."""
    if run.record.spec.get("file"):
        return False
    return any(attempt.exit_code is not None for attempt in run.attempt_records())


def name_taken(name: str, how: str) -> UsageError:
    """The error for a name that is in use. `how` says by what."""
    return UsageError(f"the name {name!r} is taken {how}", fix="give this run another with --name")


def lines(path: Path) -> Iterator[str]:
    """One line at a time, however large the file. A carriage return ends a line too."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            while line := file.readline(LONGEST_LINE):
                yield line.rstrip("\n")


def _parse(kind: type[T], stored: dict[str, Any] | None) -> T | None:
    """The stored record as its dataclass, or None if it is missing or damaged."""
    adapter = _adapter(cast(type, kind))
    try:
        return cast(T, adapter.validate_python(stored))
    except ValidationError:
        return None


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _read_json(path: Path) -> dict[str, Any] | None:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def _write_json(path: Path, value: dict[str, Any]) -> None:
    paths.write_atomically(path, json.dumps(value, indent=1) + "\n")
