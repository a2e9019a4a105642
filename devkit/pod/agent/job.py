"""The job that this pod belongs to, as `devkit submit` described it."""

from __future__ import annotations

import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

INPUTS = Path("/opt/devkit/job")  # the job's ConfigMap
SECRETS = Path("/opt/devkit/secrets")
RUN = Path("/opt/devkit/run")  # the run's folder on the host, or else an empty volume
CACHE = Path("/opt/devkit/cache")

SCRATCH = Path("/tmp/devkit")
LEAVING = SCRATCH / "leaving"  # appears when the pod is told to stop
RUNNING = SCRATCH / "running"  # locked while the command runs


def load() -> dict[str, Any]:
    SCRATCH.mkdir(exist_ok=True)
    return dict(json.loads((INPUTS / "job.json").read_text()))


def redact(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def secret_values() -> list[str]:
    """What must not reach a log, longest first. Hiding very short values would shred the log."""
    texts = [path.read_text(errors="replace") for path in SECRETS.glob("*/*") if path.is_file()]
    lines = {
        line.strip() for text in [*texts, os.environ.get("RAY_AUTH_TOKEN", "")] for line in text.splitlines()
    }
    return sorted((line for line in lines if len(line) >= 6), key=len, reverse=True)


def start(argv: list[str]) -> subprocess.Popen[str]:
    """Start a program whose output, errors included, can be read as lines."""
    return subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def accepts(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=2).close()
    except OSError:
        return False
    return True
