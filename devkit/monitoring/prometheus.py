"""The cluster's Prometheus, asked through the API server, which is the one way in that every cluster has."""

import math
from urllib.parse import urlsplit

from devkit.clusters.cluster import Cluster
from devkit.core.errors import DevkitError
from devkit.core.objects import Obj, dig, name_of
from devkit.system.api import ApiError, Forbidden, NotFound, Unauthorized
from devkit.system.kube import Kube

Labels = dict[str, str]

_FIX = "see `devkit status`; if the cluster brings its own Prometheus, set its address (docs/monitoring.md)"


class NoPrometheus(DevkitError):
    """Nothing answers at the profile's address."""


class Prometheus:
    def __init__(self, cluster: Cluster) -> None:
        self.address = cluster.profile.prometheus
        self._api, kube, url = cluster.kube.api, cluster.kube, urlsplit(self.address)
        name, self.namespace, *_ = [*(url.hostname or "").split("."), ""]
        if name.isdigit():  # a process on a node
            self.namespace = ""
            nodes = (node for node in kube.each("Node") if url.hostname in _addresses(node))
            kind, name = "Node", next(map(name_of, nodes), name)
        else:
            kind = "Service"
        self._path = f"{kube.path(kind, f'{url.scheme}:{name}:{url.port}', self.namespace)}/proxy{url.path}"

    def now(self, query: str) -> list[tuple[Labels, float]]:
        return [(found["metric"], float(found["value"][1])) for found in self._ask("query", query=query)]

    def between(
        self, query: str, start: float, end: float, step: int
    ) -> list[tuple[Labels, list[tuple[float, float]]]]:
        """Each series has a point at every step, which is NaN where it has no value."""
        times = range(math.floor(end), math.floor(start), -step)[::-1]
        series = []
        for found in self._ask("query_range", query=query, start=times[0], end=times[-1], step=step):
            values = dict(found["values"])
            series.append((found["metric"], [(float(t), float(values.get(t, "nan"))) for t in times]))
        return series

    def _ask(self, verb: str, **parameters: object) -> list[Obj]:
        try:
            answer = self._api.json("GET", f"{self._path.rstrip('/')}/api/v1/{verb}", query=parameters)
            return list(answer["data"]["result"])
        except (Forbidden, Unauthorized):
            raise
        except (ApiError, KeyError) as error:
            if isinstance(error, ApiError) and error.status in (
                400,
                422,
            ):  # it answered, and blames the query
                raise
            raise NoPrometheus(f"no Prometheus answers at {self.address}: {error}", fix=_FIX) from error


def has_operator(kube: Kube) -> bool:
    try:
        return bool(kube.path("monitoring.coreos.com/v1/ServiceMonitor"))
    except NotFound:
        return False


def _addresses(node: Obj) -> set[str]:
    return {entry["address"] for entry in dig(node, "status", "addresses", default=[])}
