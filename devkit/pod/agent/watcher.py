"""A sidecar on each head of a pair. When the other half goes or fails, or `error` is set, it ends both.

SELF_CLUSTER_NAME and PEER_CLUSTER_NAME name the halves, and JOB_ID the registry. A change is noticed at once,
by watching; POLL_INTERVAL and MAX_PEER_FAILURES say how long the API server may fail to answer.

After SIGTERM it does nothing. An eviction takes both halves, and they are to queue again.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time

from . import clusters
from .kube import ApiError, Client
from .registry import ERROR, Registry, RegistryError

REASON = "devkit.dev/pair-ended"  # an annotation on the trainer's RayJob


class Watcher:
    def __init__(self, client: Client, own: str, peer: str, registry: Registry) -> None:
        self._client, self._own, self._peer, self._registry = client, own, peer, registry
        self._seen: dict[str, str] = {}  # the uid of each half's cluster

    def run(self, interval: float, most_failures: int) -> None:
        changed = threading.Event()
        for path in (clusters.path_of(self._peer), self._registry.path):
            threading.Thread(target=self._watch, args=[path, changed], daemon=True).start()
        failures, announced = 0, False
        while True:
            changed.clear()
            try:
                reason, failures = self.look(), 0
            except (ApiError, RegistryError) as error:
                failures += 1
                _say(f"failed poll {failures} of {most_failures}: {error}")
                if failures < most_failures:
                    time.sleep(interval)
                    continue
                reason = f"{failures} polls of the peer failed in a row: {error}"
            if reason is not None:
                return self.end(reason, interval)
            if not announced:
                _say(f"watching {self._peer}")
                announced = True
            changed.wait(interval)

    def look(self) -> str | None:
        """None while all is well, and else why the pair must end. That is empty if training has finished."""
        own, peer = self._trouble(self._own), self._trouble(self._peer)
        if "" in (own, peer):
            return ""
        if own or peer:  # the peer's watcher acts on our own trouble, unless the peer is gone too
            return peer
        if not self._client.get(self._registry.path):
            self._registry.set(ERROR, None, timeout=10)  # it goes with the trainer's cluster, which wakes us
        error = self._registry.get_nowait(ERROR)
        return f"an error was signalled: {error}" if error else None

    def end(self, reason: str, interval: float) -> None:
        """The peer goes first: once this half is gone, no one is left to remove it."""
        _say(f"ending the pair: {reason or 'training has finished'}")
        for half in (self._peer, self._own):
            while True:
                try:
                    self._remove(half, reason)
                    break
                except ApiError as error:
                    _say(f"cannot remove {half}: {error}")
                    if error.status == 403:
                        break
                    time.sleep(interval)

    def _trouble(self, half: str) -> str | None:
        """A half that waits in its queue has none."""
        found = self._client.get(clusters.path_of(half)) or {}
        status, name = found.get("status", {}), half.rpartition("/")[2]
        if status.get("jobDeploymentStatus") == "Complete":
            return ""
        if found.get("spec", {}).get("suspend"):
            return f"{name} was suspended"
        if "failed" in (status.get("state"), status.get("jobDeploymentStatus", "").lower()):
            return f"{name} failed"
        cluster = clusters.current(self._client, half)
        if cluster and self._seen.setdefault(half, cluster["metadata"]["uid"]) == cluster["metadata"]["uid"]:
            return None
        if half in self._seen:
            return (
                f"the cluster of {name} was deleted"
                if found.get("kind") == "RayJob"
                else f"{name} was deleted"
            )
        if not found:  # it may be about to be created
            raise ApiError(404, f"{name} does not exist")
        return None

    def _remove(self, half: str, reason: str) -> None:
        """A RayJob is suspended, since KubeRay would make its cluster again. The first reason stays."""
        if not half.startswith("rayjobs/"):
            self._client.delete(clusters.path_of(half))
        elif reason and not (self._client.get(half) or {}).get("spec", {}).get("suspend"):
            self._client.merge(
                half, {"metadata": {"annotations": {REASON: reason[:2000]}}, "spec": {"suspend": True}}
            )

    def _watch(self, path: str, changed: threading.Event) -> None:
        while True:
            with contextlib.suppress(ApiError):
                for _ in self._client.changes(path, 300):
                    changed.set()
            time.sleep(1)


def _say(text: str) -> None:
    print(text, flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    env = os.environ
    watcher = Watcher(Client(), env["SELF_CLUSTER_NAME"], env["PEER_CLUSTER_NAME"], Registry())
    watcher.run(float(env.get("POLL_INTERVAL", 10)), int(env.get("MAX_PEER_FAILURES", 3)))
    signal.pause()  # a container that exited would be started again


if __name__ == "__main__":
    main()
