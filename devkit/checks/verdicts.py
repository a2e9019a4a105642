"""The record of one `devkit test`, which is kept in DEVKIT_HOME/verdicts."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from devkit.checks.environment import Environment
from devkit.checks.suite import Result
from devkit.core import jsontext, paths


def summarize(results: Sequence[Result], environment: Environment) -> dict[str, Any]:
    """Return the JSON object that `devkit test` prints and saves."""
    return {
        "passed": all(result.passed for result in results),
        "checks": [asdict(result) for result in results],
        "finished": time.time(),
        "environment": asdict(environment),
    }


def save(summary: dict[str, Any]) -> Path:
    """Write a new file, under a name that sorts by time, and return its path."""
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(summary["finished"]))
    file = paths.home() / "verdicts" / f"{moment}-{secrets.token_hex(2)}.json"
    paths.write_atomically(file, jsontext.dumps(summary, indent=2) + "\n")
    return file
