"""Where a job leaves word for the host and for its next attempt: the run's folder, or else a ConfigMap."""

from __future__ import annotations

import base64
import contextlib
import gzip
import os
import sys
import time
from pathlib import Path
from typing import Any

from . import job, kube

LOGS = job.RUN / "logs"
TELEMETRY = job.RUN / "telemetry"
TELEMETRY_BYTES = 2**17  # for each file, packed
TAIL_BYTES = 2**19  # a ConfigMap holds 1 MiB


class FolderStore:
    def read(self) -> dict[str, str]:
        return {path.name: path.read_text() for path in LOGS.glob("*.json")}

    def write(self, name: str, text: str) -> None:
        LOGS.mkdir(exist_ok=True)
        draft = LOGS / f".{name}.{os.uname().nodename}"
        draft.write_text(text)
        draft.replace(LOGS / name)

    def keep_tail(self, log: Path) -> None:
        """The whole log is in the folder already."""

    def keep_telemetry(self, attempt: int) -> None:
        """So are the readings and spans."""


class ConfigMapStore:
    def __init__(self, name: str) -> None:
        self._client, self._path = kube.Client(), f"configmaps/{name}"

    def read(self) -> dict[str, str]:
        return dict((self._client.get(self._path) or {}).get("data", {}))

    def write(self, name: str, text: str) -> None:
        self._merge({"data": {name: text}})

    def keep_tail(self, log: Path) -> None:
        """Only the latest attempt's tail is kept."""
        with log.open("rb") as file:
            skipped = file.seek(max(0, log.stat().st_size - TAIL_BYTES))
            tail = base64.b64encode(gzip.compress(file.read())).decode()
        self._merge(
            {"data": {"tail-of": log.name, "tail-skipped": str(skipped)}, "binaryData": {"tail.gz": tail}}
        )

    def keep_telemetry(self, attempt: int) -> None:
        """The end of the latest attempt's readings, and of its first rank's spans."""
        files: dict[str, str | None] = {}
        for name in (f"readings-{attempt}.jsonl", f"spans-{attempt}-0.jsonl"):
            with contextlib.suppress(OSError), (TELEMETRY / name).open("rb") as file:
                file.seek(max(0, (TELEMETRY / name).stat().st_size - 32 * TELEMETRY_BYTES))
                lines = file.readlines()[bool(file.tell() > 32 * TELEMETRY_BYTES) :]
                while len(packed := gzip.compress(b"".join(lines))) > TELEMETRY_BYTES:
                    del lines[: len(lines) // 4 + 1]
                files[f"{name}.gz"] = base64.b64encode(packed).decode()
        for number in range(1, attempt):
            files.update(dict.fromkeys([f"readings-{number}.jsonl.gz", f"spans-{number}-0.jsonl.gz"]))
        self._merge({"binaryData": files})

    def _merge(self, patch: kube.Obj) -> None:
        """An API server that is away for a while must not end the training."""
        for pause in (1, 2, 4, 0):
            try:
                self._client.merge(self._path, patch)
                return
            except kube.ApiError as error:
                print(f"[devkit] could not save to the job's ConfigMap: {error}", file=sys.stderr)
                time.sleep(pause)


def of(described: dict[str, Any]) -> FolderStore | ConfigMapStore:
    return ConfigMapStore(described["report_to"]) if described["report_to"] else FolderStore()


def hand_over(folder: Path | None = None) -> None:
    """Give `folder`, by default the run's, to the user who owns the run. Under Docker, pods write as root."""
    owner = job.RUN.stat()
    if os.geteuid() != 0 or owner.st_uid == 0:
        return
    folder = folder or job.RUN
    for path in [folder, *folder.rglob("*")]:
        with contextlib.suppress(OSError):
            os.lchown(path, owner.st_uid, owner.st_gid)
