"""A run's folder: the user's record of one job, which outlives the cluster. docs/jobs.md gives its format."""

import functools
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from devkit.core import paths
from devkit.core.errors import DevkitError, UsageError
from devkit.core.names import suggest
from devkit.core.objects import Obj
from devkit.jobs import metrics

FORMAT = 1
KUBERNETES = "kubernetes"  # the backend of a run whose record names none
LONGEST_LINE = 2**20
SAVED = {
    "code": "code.tar.gz",
    "requirements": "requirements.txt",
    "patch": "patch.yaml",
    "file": "rayjob.yaml",
}

T = TypeVar("T")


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
    uid: str | None = None  # of the RayJob, once it exists
    created: float = field(default_factory=time.time)
    backend: str = KUBERNETES


@dataclass(frozen=True)
class Outcome:
    outcome: str  # succeeded, failed, unmet or cancelled
    reason: str
    attempts: int
    exit_code: int | None = None
    verdicts: list[Obj] = field(default_factory=list)
    evictions: list[Obj] = field(default_factory=list)
    steps_lost: int = 0
    finished: float = field(default_factory=time.time)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        stored = _read_json(folder / "run.json")
        if stored and isinstance(stored.get("format"), int) and stored["format"] > FORMAT:
            raise DevkitError(f"a newer devkit wrote {folder}", fix="upgrade devkit")
        if not (record := _as(Record, stored)):
            raise UsageError(f"{folder / 'run.json'} is missing or damaged", fix="name a run's folder")
        self.record = record

    @classmethod
    def create(cls, record: Record, files: dict[str, str | bytes]) -> "Run":
        folder = paths.runs_dir() / record.name
        try:
            folder.mkdir(parents=True)
        except FileExistsError as error:
            raise name_taken(record.name, f"by the run in {folder}") from error
        try:
            for name in ("logs", "checkpoints"):
                (folder / name).mkdir()
            for name, content in files.items():
                paths.write_atomically(folder / name, content)
            _write_json(folder / "run.json", {"format": FORMAT, **asdict(record)})
        except BaseException:
            paths.remove_tree(folder)
            raise
        return cls(folder)

    @classmethod
    def find(cls, name: str) -> "Run":
        """By its name, or by the path of its folder."""
        for folder in (paths.runs_dir() / name, Path(name)):
            if name and os.path.exists(folder / "run.json"):  # noqa: PTH110 - it never raises
                return cls(folder.resolve())
        raise UsageError(
            f"there is no run named {name!r}", fix=suggest(name, (run.name for run in cls.all()))
        )

    @classmethod
    def all(cls) -> list["Run"]:
        """Oldest first. A folder that is not a readable run is passed over."""
        readable = (
            path.parent for path in paths.runs_dir().glob("*/run.json") if _as(Record, _read_json(path))
        )
        return sorted(map(cls, readable), key=lambda run: run.record.created)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def outcome(self) -> Outcome | None:
        return _as(Outcome, _read_json(self.folder / "outcome.json"))

    def save(self, record: Record) -> None:
        _write_json(self.folder / "run.json", {"format": FORMAT, **asdict(record)})
        self.record = record

    def conclude(self, outcome: Outcome) -> None:
        _write_json(self.folder / "outcome.json", asdict(outcome))

    def log(self, attempt: int) -> Path:
        return self.folder / f"logs/attempt-{attempt}.log"

    def attempts(self) -> list[Obj]:
        """The runner's record of each attempt: `number`, `started`, `updated`, and how it ended."""
        records = filter(None, map(_read_json, self.folder.glob("logs/attempt-*.json")))
        return sorted(records, key=lambda record: record["number"])

    def is_in_an_attempt(self) -> bool:
        """Whether the command has been started, and was not interrupted since."""
        attempts = self.attempts()
        return bool(attempts) and not attempts[-1].get("interrupted")

    def events(self) -> list[Obj]:
        return list(self.rows("events.jsonl"))

    def rows(self, name: str) -> Iterator[Obj]:
        """The whole lines of a JSON-lines file."""
        for line in lines(self.folder / name):
            try:
                yield json.loads(line)
            except ValueError:
                continue

    def write_rows(self, name: str, rows: Iterable[Obj]) -> None:
        paths.write_atomically(self.folder / name, (f"{json.dumps(row)}\n".encode() for row in rows))

    def points(self, reader: metrics.Reader | None = None) -> Iterator[tuple[int, int, dict[str, float]]]:
        """Attempt, step and values, read from the logs. Where a step comes twice, the later counts."""
        attempt, reader = 1, reader or metrics.Reader()
        while self.log(attempt).exists():
            for step, values in reader.points(lines(self.log(attempt))):
                yield attempt, step, values
            attempt += 1

    def series(self, *names: str) -> dict[str, dict[int, float]]:
        found: dict[str, dict[int, float]] = {name: {} for name in names}
        for _, step, values in self.points():
            for name in found.keys() & values.keys():
                found[name][step] = values[name]
        return found


def has_ended(run: Run) -> bool:
    """Whether the command has exited and will not be run again. A job from the user's own file may be."""
    if run.record.spec.get("file"):
        return False
    return any("exit_code" in attempt for attempt in run.attempts())


def name_taken(name: str, how: str) -> UsageError:
    return UsageError(f"the name {name!r} is taken {how}", fix="give this run another with --name")


def lines(path: Path) -> Iterator[str]:
    """One line at a time, however large the file. A carriage return ends a line too."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            while line := file.readline(LONGEST_LINE):
                yield line.rstrip("\n")


def _as(kind: type[T], stored: Obj | None) -> T | None:
    try:
        return cast(T, _shape(kind).validate_python(stored))
    except ValidationError:
        return None


_shape: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def _read_json(path: Path) -> Obj | None:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def _write_json(path: Path, value: Obj) -> None:
    paths.write_atomically(path, json.dumps(value, indent=1) + "\n")
