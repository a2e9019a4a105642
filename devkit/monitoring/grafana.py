"""The Grafana dashboard of the chart devkit-monitoring, read as panels and their queries."""

import json
import re
from collections.abc import Collection, Mapping
from datetime import datetime, timezone

from devkit.core import documents, pins
from devkit.core.objects import Obj
from devkit.monitoring import serving

CHART = pins.CLUSTER / "charts/devkit-monitoring"
QUEUES = "max by (queue_metadata_name) (kai_queue_allocated_gpus)"  # the values of $queue

_METRIC = re.compile(r"\b(?:kai_|ray_|node_|DCGM_|ALERTS)\w*")


def load() -> Obj:
    """Read the dashboard, in Grafana's JSON model."""
    (dashboard,) = documents.read(CHART / "files/dashboard.yaml")
    return dict(dashboard)


def query(target: Obj, queue: str) -> str:
    """A target's PromQL for one queue. The name is escaped, so that it matches only itself."""
    return str(target["expr"]).replace('"$queue"', json.dumps(re.escape(queue), ensure_ascii=False))


def legend(target: Obj, labels: Mapping[str, str]) -> str:
    """The name of one series of a target, from the series' labels."""
    return re.sub(r"{{(\w+)}}", lambda slot: labels.get(slot[1], ""), target["legendFormat"])


def metrics(target: Obj) -> set[str]:
    """The names of the metrics that a target's query reads."""
    return set(_METRIC.findall(target["expr"]))


def cut_down(title: str, saved: Collection[str], start: float, end: float) -> Obj:
    """The dashboard for a past stretch of time, with only the queries that the `saved` metrics answer."""
    whole = load()
    panels = []
    for panel in whole["panels"]:
        targets = [target for target in panel["targets"] if metrics(target) <= set(saved)]
        if targets:
            panels.append(panel | {"targets": targets})
    bottom = max((panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in panels), default=0)
    panels += serving.for_grafana(saved, below=bottom)
    since, until = (datetime.fromtimestamp(time, timezone.utc).isoformat() for time in (start, end))
    return whole | {
        "uid": None,
        "title": title,
        "refresh": "",
        "time": {"from": since, "to": until},
        "panels": panels,
    }
