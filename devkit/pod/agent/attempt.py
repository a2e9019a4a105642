"""One attempt at a job: its log, and a small record of how it went."""

from __future__ import annotations

import importlib.metadata
import json
import sys
import time
from typing import Any

from . import dashboard, job, store


class Attempt:
    def __init__(self, described: dict[str, Any]) -> None:
        self.store = store.of(described)
        records = (
            json.loads(text) for name, text in self.store.read().items() if name.startswith("attempt-")
        )
        self.earlier = sorted(records, key=lambda record: record["number"])
        self.number = len(self.earlier) + 1
        self.record: dict[str, Any] = {
            "number": self.number,
            "job_id": dashboard.job_id(),
            "started": time.time(),
            "ray": _ray_version(),
        }
        self._path = store.LOGS / f"attempt-{self.number}.log"
        self._secrets = job.secret_values()

    def begin(self) -> None:
        self._path.parent.mkdir(exist_ok=True)
        self._path.touch()
        self.save()
        print(f"[devkit] begin of attempt {self.number}", flush=True)  # a host with no volume reads stdout

    def end(self, **facts: Any) -> None:
        print(f"[devkit] end of attempt {self.number}", flush=True)
        self.save(**facts)
        store.hand_over()

    def log(self, text: str) -> None:
        data = job.redact(text, self._secrets).encode()
        with self._path.open("ab") as file:
            file.write(data)
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def save(self, **facts: Any) -> None:
        self.record.update(facts, updated=time.time())
        self.store.keep_tail(self._path)
        self.store.write(f"attempt-{self.number}.json", json.dumps(self.record))

    def seconds_used(self) -> float:
        """By all attempts. Time in the queue does not count."""
        earlier = sum(record["updated"] - record["started"] for record in self.earlier)
        return float(earlier + time.time() - self.record["started"])


def _ray_version() -> str | None:
    try:
        return importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        return None
