# The peer watcher and the endpoint registry. scripts/lock copies them from devkit/pod/agent.
apiVersion: v1
kind: ConfigMap
metadata:
  name: devkit-agent
data:
  __init__.py: |
    """Helpers that run in any image: the standard library alone, and any Python from 3.9.

    They travel in a job's ConfigMap as one archive, which runs as `python agent.pyz MODULE ARGS...`.
    """
  clusters.py: |
    """One half of a pair: `NAME` is a RayCluster, and `rayjobs/NAME` the current cluster of a RayJob."""

    from __future__ import annotations

    from .kube import Client, Obj


    def path_of(half: str) -> str:
        return half if half.startswith("rayjobs/") else f"rayclusters/{half}"


    def current(client: Client, half: str) -> Obj | None:
        """Its RayCluster, unless it has none or that is being deleted."""
        found = client.get(path_of(half))
        if found and found["kind"] == "RayJob":
            name = found.get("status", {}).get("rayClusterName")
            found = client.get(path_of(name)) if name else None
        return None if not found or "deletionTimestamp" in found["metadata"] else found
  kube.py: |
    """The Kubernetes API, with the pod's own ServiceAccount."""

    from __future__ import annotations

    import http.client
    import json
    import os
    import ssl
    import urllib.error
    import urllib.request
    from collections.abc import Iterator
    from pathlib import Path
    from typing import Any

    ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
    Obj = dict[str, Any]


    class ApiError(Exception):
        """`status` is the HTTP status, or 0 if no answer came."""

        def __init__(self, status: int, message: str) -> None:
            super().__init__(message)
            self.status = status


    class Client:
        """Paths are below the pod's namespace, as in `configmaps/NAME` or `rayjobs/NAME`."""

        def __init__(self, server: str | None = None, account: Path = ACCOUNT) -> None:
            host = os.environ.get("KUBERNETES_SERVICE_HOST", "")
            host = f"[{host}]" if ":" in host else host
            self._server = server or f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT')}"
            self._account = account
            self.namespace = (account / "namespace").read_text().strip()
            trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=account / "ca.crt"))
            self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

        def get(self, path: str) -> Obj | None:
            return self._unless_missing("GET", path)

        def delete(self, path: str, options: Obj | None = None) -> None:
            self._unless_missing("DELETE", path, options)

        def merge(self, path: str, patch: Obj) -> Obj | None:
            return self._unless_missing("PATCH", path, patch, "application/merge-patch+json")

        def apply(self, path: str, obj: Obj, manager: str) -> Obj:
            """Create or update in one request. A Role can limit this to one name, which it cannot do for POST."""
            query = f"?fieldManager={manager}&force=true"
            return next(self._request("PATCH", path + query, obj, "application/apply-patch+yaml"))

        def changes(self, path: str, seconds: int) -> Iterator[Obj]:
            """Watch one object. An empty event says that from now on no change is missed."""
            kind, name = path.split("/")
            query = f"?watch=true&timeoutSeconds={seconds}&fieldSelector=metadata.name%3D{name}"
            return self._request("GET", kind + query, timeout=seconds + 5)

        def _unless_missing(self, *request: Any) -> Obj | None:
            try:
                return next(self._request(*request))
            except ApiError as error:
                if error.status == 404:
                    return None
                raise

        def _request(
            self,
            method: str,
            path: str,
            body: Obj | None = None,
            form: str = "application/json",
            timeout: int = 10,
        ) -> Iterator[Obj]:
            root = "apis/ray.io/v1" if path.startswith("ray") else "api/v1"
            token = (self._account / "token").read_text().strip()  # the kubelet renews it
            request = urllib.request.Request(
                f"{self._server}/{root}/namespaces/{self.namespace}/{path}",
                None if body is None else json.dumps(body).encode(),
                {"Authorization": f"Bearer {token}", "Content-Type": form, "User-Agent": "devkit-agent"},
                method=method,
            )
            try:
                with self._opener.open(request, timeout=timeout) as response:
                    if "?watch=" in path:
                        yield {}
                    yield from map(json.loads, response)
            except urllib.error.HTTPError as error:
                raise ApiError(error.code, f"{method} {path}: {error.read().decode(errors='replace')}") from error
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise ApiError(0, f"{method} {path}: {error}") from error
  registry.py: |
    """Where a trainer and its Gym leave their addresses for each other: one ConfigMap, with NeMo-RL's names.

    python agent.pyz registry get KEY | set KEY VALUE | error TEXT
    """

    from __future__ import annotations

    import contextlib
    import itertools
    import math
    import os
    import socket
    import sys
    import time
    from collections.abc import Iterator

    from . import clusters
    from .kube import ApiError, Client, Obj

    GYM_ADDRESS = "gym_head_server"
    POLICY_ADDRESSES = "vllm_base_urls"  # a JSON list
    ERROR = "error"


    class RegistryError(Exception):
        pass


    class Registry:
        """The map belongs to the trainer's RayCluster. One left by an earlier cluster counts as empty."""

        def __init__(
            self, job_id: str | None = None, trainer: str | None = None, client: Client | None = None
        ) -> None:
            self.name = f"nemo-rl-endpoints-{job_id or os.environ['JOB_ID']}"
            self.path = f"configmaps/{self.name}"
            self._trainer = trainer or os.environ.get("TRAINER_CLUSTER_NAME") or os.environ["RAY_CLUSTER_NAME"]
            self._client = client or Client()
            self._attempt: str | None = None  # the uid of the trainer's cluster, as first seen

        def set(self, key: str, value: str | None, timeout: float = 600) -> None:
            """Write one key and leave the others alone. None removes it."""
            deadline = time.monotonic() + timeout
            while True:
                with _unless_passing():
                    if self._write(key, value):
                        return
                if time.monotonic() > deadline:
                    raise RegistryError(f"could not write {key} to {self.name} in {timeout:g} s")
                time.sleep(0.2)

        def get(self, key: str, timeout: float = 600) -> str:
            """Wait for a key. Gives up at once if the other side has signalled an error."""
            deadline = time.monotonic() + timeout
            while (left := deadline - time.monotonic()) > 0:
                with _unless_passing():
                    for _ in itertools.chain([None], self._client.changes(self.path, math.ceil(min(left, 10)))):
                        data = self._read()
                        if data.get(ERROR) and key != ERROR:
                            raise RegistryError(f"the pair has failed: {data[ERROR]}")
                        if key in data:
                            return data[key]
                time.sleep(0.2)
            raise RegistryError(f"no {key} appeared in {self.name} in {timeout:g} s")

        def get_nowait(self, key: str) -> str | None:
            return self._read().get(key)

        def signal_error(self, text: str) -> None:
            """Have the watchers end the pair."""
            self.set(ERROR, text or "no reason was given")

        def _read(self) -> dict[str, str]:
            found, owner = self._client.get(self.path), self._owner()
            return dict(found.get("data", {})) if found and owner and not self._is_stale(found, owner) else {}

        def _write(self, key: str, value: str | None) -> bool:
            found, owner = self._client.get(self.path), self._owner()
            if not owner:
                return False
            if found and self._is_stale(found, owner):
                self._client.delete(self.path, {"preconditions": {"uid": found["metadata"]["uid"]}})
                found = None
            if not found:
                bare = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}}
                self._client.apply(self.path, bare, "devkit-registry")
            reference = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "controller": True}
            reference.update(name=owner["metadata"]["name"], uid=owner["metadata"]["uid"])
            return bool(
                self._client.merge(
                    self.path, {"metadata": {"ownerReferences": [reference]}, "data": {key: value}}
                )
            )

        def _owner(self) -> Obj | None:
            cluster = clusters.current(self._client, self._trainer)
            if cluster:
                self._attempt = self._attempt or cluster["metadata"]["uid"]
                if cluster["metadata"]["uid"] != self._attempt:
                    raise RegistryError(
                        "the trainer has been started again, and this process belongs to the last attempt"
                    )
            return cluster

        def _is_stale(self, found: Obj, owner: Obj) -> bool:
            """Another writer may have made the map with no owner, or with the Gym as its owner."""
            references = found["metadata"].get("ownerReferences", [])
            if any(reference["uid"] == self._attempt for reference in references):
                return False
            for reference in references:
                living = clusters.current(self._client, reference["name"])
                if not living or living["metadata"]["uid"] != reference["uid"]:
                    return True
            return bool(found["metadata"]["creationTimestamp"] < owner["metadata"]["creationTimestamp"])


    def own_address() -> str:
        """This pod's IP address."""
        return socket.gethostbyname(socket.gethostname())


    @contextlib.contextmanager
    def _unless_passing() -> Iterator[None]:
        """Waiting cures a conflict or an outage. It does not cure a missing right."""
        try:
            yield
        except ApiError as error:
            if error.status not in (0, 409, 429) and error.status < 500:
                raise RegistryError(str(error)) from error


    def main() -> None:
        verb, *words = sys.argv[1:] or [""]
        if (verb, len(words)) not in (("get", 1), ("set", 2), ("error", 1)):
            sys.exit(__doc__)
        try:
            if verb == "get":
                print(Registry().get(words[0]))
            elif verb == "set":
                Registry().set(words[0], words[1])
            else:
                Registry().signal_error(words[0])
        except RegistryError as error:
            sys.exit(str(error))
  watcher.py: |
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
