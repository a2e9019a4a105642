"""kubectl's verbs over plain dicts. Waiting is watching: nothing here polls."""

import contextlib
import json
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

import urllib3

from devkit.core.errors import TimedOut
from devkit.core.objects import Obj, condition_holds, dig, name_of
from devkit.core.units import show_seconds
from devkit.system.api import Api, NotFound

T = TypeVar("T")
Objects = list[Obj]

_API_VERSIONS = {
    "v1": "ConfigMap Event Namespace Node PersistentVolumeClaim Pod Secret Service ServiceAccount",
    "admissionregistration.k8s.io/v1": "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apps/v1": "DaemonSet Deployment StatefulSet",
    "batch/v1": "Job",
    "coordination.k8s.io/v1": "Lease",
    "kai.scheduler/v1alpha1": "Topology",
    "node.k8s.io/v1": "RuntimeClass",
    "ray.io/v1": "RayCluster RayJob",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "scheduling.k8s.io/v1": "PriorityClass",
    "scheduling.run.ai/v2": "Queue",
    "scheduling.run.ai/v2alpha2": "PodGroup",
}
API_VERSION = {kind: version for version, kinds in _API_VERSIONS.items() for kind in kinds.split()}


class Kube:
    """A `kind` is a name from API_VERSION, or any other as `apiVersion/Kind`."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self._resources: dict[tuple[str, str], Obj] = {}

    def get(self, kind: str, name: str, namespace: str | None = None) -> Obj:
        return dict(self.api.json("GET", self.path(kind, name, namespace)))

    def find(self, kind: str, name: str, namespace: str | None = None) -> Obj | None:
        try:
            return self.get(kind, name, namespace)
        except NotFound:
            return None

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str | None = None, fields: str | None = None
    ) -> Objects:
        return list(self.each(kind, namespace, labels=labels, fields=fields))

    def each(
        self, kind: str, namespace: str | None = None, *, labels: str | None = None, fields: str | None = None
    ) -> Iterator[Obj]:
        """Like `list`, holding one page at a time. With no namespace, it reads them all."""
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        for page in self._pages(self.path(kind, None, namespace), selectors):
            yield from page["items"]

    def create(self, obj: Obj, *, dry_run: bool = False) -> Obj:
        query = {"fieldManager": "devkit", "fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
        return dict(self.api.json("POST", self._path_of(obj, None), query=query, body=obj))

    def apply(self, obj: Obj, *, dry_run: bool = False, manager: str = "devkit") -> Obj:
        """Create or update, on the server's side."""
        query = {"fieldManager": manager, "force": "true", "dryRun": "All" if dry_run else None}
        path = self._path_of(obj, name_of(obj))
        form = "application/apply-patch+yaml"
        return dict(self.api.json("PATCH", path, query=query, body=obj, content_type=form))

    def patch(self, kind: str, name: str, namespace: str | None = None, *, merge: Obj, part: str = "") -> Obj:
        """Merge into an object, or into a `part` of it such as `status`."""
        path = self.path(kind, name, namespace) + (f"/{part}" if part else "")
        return dict(self.api.json("PATCH", path, body=merge, content_type="application/merge-patch+json"))

    def delete(self, kind: str, name: str, namespace: str | None = None, *, grace: int | None = None) -> None:
        """Delete an object, if it is there, and what it owns."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        with contextlib.suppress(NotFound):
            self.api.json("DELETE", self.path(kind, name, namespace), body=options)

    def delete_all(
        self, kind: str, namespace: str | None, *, labels: str | None = None, grace: int | None = None
    ) -> None:
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        with contextlib.suppress(NotFound):
            path = self.path(kind, None, namespace)
            self.api.json("DELETE", path, query={"labelSelector": labels}, body=options)

    def watch(
        self,
        kind: str,
        namespace: str | None = None,
        *,
        seconds: float,
        labels: str | None = None,
        fields: str | None = None,
    ) -> Iterator[Objects]:
        """All matching objects: as they are now, then after each change, for `seconds`."""
        deadline = time.monotonic() + seconds
        path = self.path(kind, None, namespace)
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        while True:
            current: dict[str, Obj] = {}
            for page in self._pages(path, selectors):
                current |= {obj["metadata"]["uid"]: obj for obj in page["items"]}
            yield list(current.values())
            since = {"resourceVersion": page["metadata"]["resourceVersion"]}
            for change, obj in self._changes(path, selectors | since, deadline):
                current[obj["metadata"]["uid"]] = obj
                if change == "DELETED":
                    del current[obj["metadata"]["uid"]]
                yield list(current.values())
            if time.monotonic() >= deadline:
                return

    def wait(
        self,
        kind: str,
        namespace: str | None = None,
        *,
        until: Callable[[Objects], T | None],
        what: str,
        seconds: float,
        labels: str | None = None,
        fields: str | None = None,
    ) -> T:
        """Return the first true value that `until` makes of the matching objects."""
        for objects in self.watch(kind, namespace, seconds=seconds, labels=labels, fields=fields):
            if found := until(objects):
                return found
        raise TimedOut(
            f"waited {show_seconds(seconds)} for {what}", fix="see which component `devkit status` marks"
        )

    def wait_established(self, crd: str, *, seconds: float = 120) -> None:
        self.wait(
            "CustomResourceDefinition",
            fields=f"metadata.name={crd}",
            until=lambda found: all(condition_holds(obj, "Established") for obj in found),
            what=f"the CRD {crd}",
            seconds=seconds,
        )

    def logs(self, pod: str, namespace: str, container: str, *, follow: bool = False) -> Iterator[str]:
        """A container's output, line by line."""
        query = {"container": container, "follow": "true" if follow else None}
        path = f"{self.path('Pod', pod, namespace)}/log"
        response = self.api.open("GET", path, query=query, timeout=None if follow else 60)
        with contextlib.closing(response), contextlib.suppress(urllib3.exceptions.HTTPError):
            for line in response:
                yield line.decode(errors="replace").rstrip("\n")

    def path(self, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        version, _, kind = kind.rpartition("/")
        version = version or API_VERSION[kind]
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        if (version, kind) not in self._resources:
            with contextlib.suppress(NotFound):
                for resource in self.api.json("GET", root)["resources"]:
                    if "/" not in resource["name"]:
                        self._resources[version, resource["kind"]] = resource
        if not (resource := self._resources.get((version, kind))):
            raise NotFound(404, f"the cluster does not know the kind {kind} ({version})")
        scope = ["namespaces", namespace] if namespace and resource["namespaced"] else []
        return "/".join([root, *(quote(part, safe=":") for part in [*scope, resource["name"], name] if part)])

    def _path_of(self, obj: Obj, name: str | None) -> str:
        namespace = dig(obj, "metadata", "namespace", default=self.api.namespace)
        return self.path(f"{obj['apiVersion']}/{obj['kind']}", name, namespace)

    def _pages(self, path: str, selectors: dict[str, Any]) -> Iterator[Obj]:
        position = None
        while True:
            page = self.api.json("GET", path, query=selectors | {"limit": 500, "continue": position})
            page["items"] = page["items"] or []
            yield page
            if not (position := page["metadata"].get("continue")):
                return

    def _changes(self, path: str, query: dict[str, Any], deadline: float) -> Iterator[tuple[str, Obj]]:
        """Ends at the deadline, or early when the server breaks off; the caller then lists again."""
        seconds = min(deadline - time.monotonic(), 300)
        if seconds <= 0:
            return
        query = query | {"watch": "true", "timeoutSeconds": math.ceil(seconds)}
        response = self.api.open("GET", path, query=query, timeout=seconds + 10)
        with contextlib.closing(response), contextlib.suppress(urllib3.exceptions.HTTPError):
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    time.sleep(0.2)
                    return
                yield event["type"], event["object"]
