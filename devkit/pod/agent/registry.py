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
