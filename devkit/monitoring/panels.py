"""The dashboard's panels, filled from Prometheus, for a cluster that has no Grafana."""

import math
import time

from devkit.clusters.cluster import Cluster
from devkit.core import threads
from devkit.core.objects import Obj, dig
from devkit.core.units import counted, show_seconds
from devkit.monitoring import grafana
from devkit.monitoring.page import Page, Panel, charts
from devkit.monitoring.prometheus import Prometheus

MOST_QUEUES = 24  # that get a chart; the table has them all
_POINTS = 400


def page(cluster: Cluster, prometheus: Prometheus, seconds: float, *, refresh: int = 0) -> Page:
    """Build the dashboard for the last `seconds`, or for as long as Prometheus has data."""
    board, end = grafana.load(), time.time()
    seconds = min(seconds, max(_age_of_data(prometheus, seconds), 60))
    gpus = {labels["queue_metadata_name"]: count for labels, count in prometheus.now(grafana.QUEUES)}
    busiest = sorted(gpus, key=lambda name: (-gpus[name], name))
    queues = sorted(busiest[:MOST_QUEUES])

    def fill(panel: Obj, queue: str) -> Panel:
        if panel["type"] == "table":
            return Panel(panel["title"], panel["description"], table=table(prometheus, panel), wide=True)
        figure = _figure(prometheus, panel, queue, end - seconds, end)
        return Panel(panel["title"].replace("$queue", queue), panel["description"], figure)

    wanted = [
        (panel, queue) for panel in board["panels"] for queue in (queues if "repeat" in panel else [""])
    ]
    panels = threads.map_all(lambda pair: fill(*pair), wanted, at_once=4)
    simulated = " The GPUs are simulated." if cluster.profile.simulated_gpus else ""
    subtitle = f"{cluster.name}, over the last {show_seconds(seconds)}. Times are in UTC.{simulated}"
    warnings = []
    if len(busiest) > MOST_QUEUES:
        warnings.append(f"Only the {MOST_QUEUES} busiest of {counted(len(busiest), 'queue')} have a chart.")
    return Page(board["title"], subtitle, panels, warnings=warnings, refresh=refresh)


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
    rows = [["Queue", *columns]]
    for queue in queues:
        cells = [column.get(queue, "") for column in columns.values()]
        rows.append([queue, *(words.get(cell, cell) for cell in cells)])
    return rows


def _age_of_data(prometheus: Prometheus, seconds: float) -> float:
    """How old the oldest sample of the last `seconds` is."""
    window = f"{math.ceil(seconds)}s:{_step(seconds)}s"
    series = prometheus.now(f"time() - min(min_over_time(timestamp(up)[{window}]))")
    return max((age for _, age in series), default=0)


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
