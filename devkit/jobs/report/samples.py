"""The metrics that the runner saved: read as series, and written out for Prometheus and Grafana."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from prometheus_client.core import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.core.objects import Obj
from devkit.monitoring import grafana

Labels = tuple[tuple[str, str], ...]
Series = dict[float, float]  # a time and its value

_SAMPLE = re.compile(
    r'\s*([A-Za-z_:][\w:]*(?:\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\})?)\s+(\S+)(?:\s+(\d+))?', re.ASCII
)


@dataclass
class Source:
    readings: int = 0
    errors: Counter[str] = field(default_factory=Counter)


class Samples:
    def __init__(self, run: str) -> None:
        self.run = run
        self.series: dict[str, dict[Labels, Series]] = defaultdict(lambda: defaultdict(dict))
        self.sources: dict[str, Source] = defaultdict(Source)
        self._identify = cache(self._parse)  # every reading repeats the names and labels of the last

    def add(self, reading: Obj) -> None:
        job, instance, time = str(reading["job"]), str(reading["instance"]), float(reading["time"])
        lines = str(reading.get("text", "")).strip().splitlines()
        kept = sum(self._add_line(line, job, instance, time) for line in lines)
        error = reading.get("error") or ("the answer is not metrics" if lines and not kept else None)
        self.sources[job].readings += 1
        self.sources[job].errors.update([str(error)] if error else [])
        if instance:
            self._add_line(f"up {0 if error else 1}", job, instance, time)

    def of(self, name: str) -> list[tuple[dict[str, str], list[tuple[float, float]]]]:
        return [
            (dict(labels), sorted(values.items())) for labels, values in self.series.get(name, {}).items()
        ]

    def failed_sources(self) -> dict[str, str]:
        """The sources whose every reading failed, each with its first error."""
        return {
            job: next(iter(source.errors))
            for job, source in sorted(self.sources.items())
            if source.errors.total() == source.readings
        }

    def _add_line(self, line: str, job: str, instance: str, time: float) -> bool:
        try:
            if not (sample := _SAMPLE.match(line)):
                return False
            value, (name, labels) = float(sample[2]), self._identify(sample[1], job, instance)
        except ValueError:
            return False
        self.series[name][labels][int(sample[3]) / 1000 if sample[3] else time] = value
        return True

    def _parse(self, identity: str, job: str, instance: str) -> tuple[str, Labels]:
        ((sample,),) = (family.samples for family in text_string_to_metric_families(f"{identity} 0"))
        labels = dict(sample.labels)
        ours = {"job": job, "instance": instance} if instance else {}  # Prometheus's series have their own
        for key, value in (ours | {"run": self.run}).items():
            labels |= {f"exported_{key}": labels[key]} if key in labels else {}
            labels[key] = value
        return sample.name, tuple(sorted(labels.items()))


def export(samples: Samples, folder: Path) -> list[Path]:
    """Write OpenMetrics, and the dashboard with the panels that they fill."""
    times = [time for found in samples.series.values() for values in found.values() for time in values]
    if not times:
        raise UsageError(f"{samples.run} has no saved metrics", fix="leave out --export")
    board = grafana.cut_down(samples.run, samples.series, math.floor(min(times)), math.ceil(max(times)))
    files = {"metrics.om": _open_metrics(samples), "dashboard.json": json.dumps(board, indent=1).encode()}
    for name, content in files.items():
        paths.write_atomically(folder / name, content)
    return [folder / name for name in files]


def _open_metrics(samples: Samples) -> bytes:
    """Prometheus stores no types, so each name is a family of its own, of type `unknown`."""

    class Saved:
        def collect(self) -> Iterable[Metric]:
            return _families(samples)

    return bytes(generate_latest(Saved()))  # type: ignore[no-untyped-call]


def _families(samples: Samples) -> Iterator[Metric]:
    for name in sorted(samples.series):
        family = Metric(name, "", "unknown")
        for labels, points in samples.of(name):
            for time, value in points:
                family.add_sample(name, labels, value, time)
        yield family
