"""Saves metrics with the run: the queue's, Ray's, the host's memory, and the endpoints of `--scrape`.

A reading is one JSON line, with Prometheus's text format in `text` or else an `error`. Whatever goes wrong
here is written down, and never reaches the job.
"""

from __future__ import annotations

import contextlib
import json
import math
import re
import socket
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from . import dashboard, job, store

TIMEOUT = 3
LARGEST_ANSWER = 2**22
SLOWEST = 60  # seconds between readings, which a run reaches after half an hour
_RAY_PORT = 8080
_RAY_KEPT = re.compile(
    r"ray_(node_(cpu_utilization|mem_used|mem_total|gpus_utilization|gram_used)|object_store_memory|resources)\{"
)


class Reader:
    """Reads as the command starts, as it ends, and between the two: often at first, then less so."""

    def __init__(self, described: dict[str, Any], path: Path, since: float) -> None:
        self._wanted, self._path = described["readings"], path
        self._nodes = described["nodes"]
        self._asked_until = since
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._secrets = job.secret_values()
        sources: list[tuple[Callable[[], None], float]] = [(self._host, 1), (self._ray, 5)]
        sources += [(self._queue, 5)] if self._wanted["prometheus"] else []
        sources += [(partial(self._endpoint, endpoint), 1) for endpoint in self._wanted["scrape"]]
        self._threads = [
            threading.Thread(target=self._repeat, args=source, daemon=True) for source in sources
        ]

    def __enter__(self) -> None:
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        deadline = time.monotonic() + TIMEOUT
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _repeat(self, read: Callable[[], None], fastest: float) -> None:
        began = time.monotonic()
        read()
        while not self._ended.wait(min(max((time.monotonic() - began) / 30, fastest), SLOWEST)):
            read()
        read()

    def _host(self) -> None:
        def memory() -> str:
            found = re.findall(r"(MemTotal|MemAvailable): +(\d+) kB", Path("/proc/meminfo").read_text())
            return "\n".join(f"node_memory_{name}_bytes {int(size) * 1024}" for name, size in found)

        self._save("host", "host", memory)

    def _ray(self) -> None:
        def kept(address: str) -> str:
            text = _get(f"http://{address}/metrics", dashboard.login())
            return "\n".join(filter(_RAY_KEPT.match, text.splitlines()))

        for node in dashboard.nodes():
            address = _address(node["node_ip"], _RAY_PORT)
            self._save("ray", address, partial(kept, address))

    def _endpoint(self, endpoint: str) -> None:
        """In this pod. With several workers, the server may be on any of them."""
        port, _, path = endpoint.partition("/")
        hosts = ["127.0.0.1"]
        if self._nodes > 2:
            hosts += [node["node_ip"] for node in dashboard.nodes() if not _is_own(node["node_ip"])]
        for address in (_address(host, port) for host in hosts):
            self._save(f"scrape:{endpoint}", address, partial(_get, f"http://{address}/{path or 'metrics'}"))

    def _queue(self) -> None:
        """Prometheus remembers, so this also covers the time in which the job waited."""

        def history() -> str:
            start, end = math.floor(self._asked_until) + 1, math.floor(time.time())
            span = {"start": min(start, end), "end": end, "step": max(math.ceil((end - start) / 300), 2)}
            url, lines = f"{self._wanted['prometheus'].rstrip('/')}/api/v1/query_range?", []
            for query in self._wanted["queries"]:
                answer = json.loads(_get(url + urllib.parse.urlencode({"query": query, **span})))
                lines += list(_as_text(answer["data"]["result"]))
            self._asked_until = end
            return "\n".join(lines)

        self._save("prometheus", "", history)

    def _save(self, name: str, instance: str, read: Callable[[], str]) -> None:
        row: dict[str, Any] = {"time": round(time.time(), 3), "job": name, "instance": instance}
        try:
            samples = (line for line in read().splitlines() if not line.startswith("#"))
            row["text"] = job.redact("\n".join(samples), self._secrets)
        except Exception as error:  # noqa: BLE001 - the endpoint is anyone's
            row["error"] = job.redact(str(getattr(error, "reason", error)), self._secrets)
        with self._lock, contextlib.suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("a") as file:
                file.write(json.dumps(row) + "\n")


def during(described: dict[str, Any], number: int, earlier: list[dict[str, Any]]) -> Reader:
    """The reader for an attempt. The queue's history goes back to the attempt before, or the submission."""
    since = time.time() - SLOWEST
    with contextlib.suppress(OSError, ValueError, KeyError):
        since = (
            earlier[-1]["updated"] if earlier else json.loads((job.RUN / "run.json").read_text())["created"]
        )
    return Reader(described, store.TELEMETRY / f"readings-{number}.jsonl", since)


def _as_text(result: list[dict[str, Any]]) -> Iterator[str]:
    for series in result:
        name = series["metric"].pop("__name__")
        labels = ",".join(
            f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in series["metric"].items()
        )
        for moment, value in series["values"]:
            yield f"{name}{{{labels}}} {value} {round(moment * 1000)}"


def _get(url: str, headers: dict[str, str] | None = None) -> str:
    request = urllib.request.Request(url, headers=headers or {})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=TIMEOUT) as response:
        body: bytes = response.read(LARGEST_ANSWER + 1)
    if len(body) > LARGEST_ANSWER:
        raise ValueError(f"the answer is over {LARGEST_ANSWER >> 20} MiB")
    return body.decode(errors="replace")


def _address(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_own(host: str) -> bool:
    with contextlib.suppress(OSError):
        return host == socket.gethostbyname(socket.gethostname())
    return False
