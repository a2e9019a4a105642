"""What the runner asks of its own Ray cluster."""

from __future__ import annotations

import contextlib
import json
import os
import time
import urllib.request
from typing import Any

PORT = 8265


def job_id() -> str:
    return str(json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]["job_submission_id"])


def nodes() -> list[dict[str, Any]]:
    """Those that are alive, or none if Ray does not say."""
    try:
        known = _call("GET", "/api/v0/nodes?limit=10000")["data"]["result"]["result"]
    except (OSError, KeyError, TypeError, ValueError):
        return []
    return [node for node in known if node["state"] == "ALIVE"]


def stop_this_job() -> None:
    """KubeRay retries a job that failed, and takes one that was stopped as complete."""
    with contextlib.suppress(OSError):
        _call("POST", f"/api/jobs/{job_id()}/stop")
        time.sleep(30)  # Ray ends this process


def login() -> dict[str, str]:
    return {"Authorization": f"Bearer {os.environ.get('RAY_AUTH_TOKEN', '')}"}


def _call(method: str, path: str) -> Any:
    head = os.environ.get("FQ_RAY_IP") or "127.0.0.1"
    request = urllib.request.Request(f"http://{head}:{PORT}{path}", headers=login(), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=10) as response:
        return json.load(response)
