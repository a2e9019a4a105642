"""The dashboard's panels, filled from Prometheus, for a cluster that has no Grafana."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from devkit.clusters.cluster import Cluster
from devkit.core.objects import Obj, dig
from devkit.core.units import counted, show_seconds
from devkit.monitoring import grafana
from devkit.monitoring.page import Page, Panel, charts
from devkit.monitoring.prometheus import Prometheus

MOST_QUEUES = 24  # that get a chart; the table has them all
_POINTS = 400


def page(cluster: Cluster, prometheus: Prometheus, seconds: float, *, refresh: int = 0) -> Page:
    """The last `seconds`, or as much of them as the scheduler has been watched for."""
    board, end = grafana.load(), time.time()
    age = prometheus.now(
        f"time() - min(min_over_time(timestamp(up)[{math.ceil(seconds)}s:{_step(seconds)}s]))"
    )
    seconds = min(seconds, max(age[0][1] if age else 0, 60))
    held = sorted((-gpus, labels["queue_metadata_name"]) for labels, gpus in prometheus.now(grafana.QUEUES))
    queues = sorted(name for _, name in held[:MOST_QUEUES])

    def fill(panel: Obj, queue: str) -> Panel:
        if panel["type"] == "table":
            return Panel(panel["title"], panel["description"], table=table(prometheus, panel), wide=True)
        figure = _figure(prometheus, panel, queue, end - seconds, end)
        return Panel(panel["title"].replace("$queue", queue), panel["description"], figure)

    wanted = [
        (panel, queue) for panel in board["panels"] for queue in (queues if "repeat" in panel else [""])
    ]
    with ThreadPoolExecutor(4) as pool:
        panels = list(pool.map(lambda pair: fill(*pair), wanted))
    simulated = " The GPUs are simulated." if cluster.profile.simulated_gpus else ""
    subtitle = f"{cluster.name}, over the last {show_seconds(seconds)}. Times are in UTC.{simulated}"
    left_out = f"Only the {MOST_QUEUES} busiest of {counted(len(held), 'queue')} have a chart."
    return Page(
        board["title"], subtitle, panels, warnings=[left_out] * (len(held) > MOST_QUEUES), refresh=refresh
    )


def table(prometheus: Prometheus, panel: Obj) -> list[list[str]]:
    """A row for each queue, and a column for each query."""
    (mapping,) = panel["fieldConfig"]["defaults"]["mappings"]
    words = {number: option["text"] for number, option in mapping["options"].items()}
    columns = {
        target["refId"]: {
            labels["queue_metadata_name"]: f"{round(value, 2):g}"
            for labels, value in prometheus.now(target["expr"])
        }
        for target in panel["targets"]
    }
    queues = sorted({queue for column in columns.values() for queue in column})
    rows = ([column.get(queue, "") for column in columns.values()] for queue in queues)
    return [
        ["Queue", *columns],
        *([queue, *(words.get(cell, cell) for cell in row)] for queue, row in zip(queues, rows, strict=True)),
    ]


def _figure(prometheus: Prometheus, panel: Obj, queue: str, start: float, end: float) -> Obj | None:
    series = {
        grafana.legend(target, labels): points
        for target in panel["targets"]
        for labels, points in prometheus.between(grafana.query(target, queue), start, end, _step(end - start))
    }
    look = panel["fieldConfig"]["defaults"]
    stairs = dig(look, "custom", "lineInterpolation") == "stepAfter"
    return charts.lines(
        series, x="clock", unit=look.get("unit", ""), style="stairs" if stairs else "level", span=(start, end)
    )


def _step(seconds: float) -> int:
    return math.ceil(seconds / _POINTS)
