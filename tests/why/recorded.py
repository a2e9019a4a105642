"""Saving what `why` reads from a live cluster, and giving it to `why` again with no cluster."""

import csv
import json
import math
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

from devkit.clusters.profile import Profile
from devkit.core.objects import dig, name_of, requested
from devkit.system.api import Forbidden
from devkit.system.kube import API_VERSION
from devkit.why.gather import explain

CASES = Path(__file__).parents[1] / "cases/why"
ROWS = {
    row["file"]: row
    for row in csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t")
}
_OF_THE_CLUSTER = ("Node", "Queue")
_OF_THE_NAMESPACE = ("Pod", "PodGroup", "Event", "Job", "RayCluster", "RayJob")
_ROUTINE = ("Scheduled", "Bound", "Created", "Started", "SuccessfulCreate")
_NOT_READ = {  # by `why`, and most of an object's size or particular to a host
    "managedFields", "resourceVersion", "volumes", "volumeMounts", "env", "ports", "nodeInfo", "images",
    "addresses", "containerID", "imageID", "user", "source", "reportingInstance", "rayClusterStatus",
}  # fmt: skip


def save(record, cluster, name, namespace):
    """Write the cluster's objects to a file, one to a line, after a line that says what to ask and when."""
    profile = asdict(cluster.profile)
    kept = {key: profile[key] for key in ("provider", "simulated_gpus", "image", "runs_charts", "runs_path")}
    question = {"name": name, "now": math.ceil(time.time()), "profile": kept}
    objects = [
        {"apiVersion": API_VERSION[kind], "kind": kind} | _trimmed(obj)
        for kind in (*_OF_THE_CLUSTER, *_OF_THE_NAMESPACE)
        for obj in cluster.kube.list(kind, namespace)
    ]
    lines = [question, *_bearing_on(name, objects)]
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    (CASES / "recorded" / f"{record}.jsonl").write_text(text.replace(namespace, "ns"))


def _bearing_on(name, objects):
    """Leave out routine events, and the test's other workloads unless some hold GPUs."""
    has_rivals = any(requested(obj["spec"]) for obj in objects if obj["kind"] == "Pod")
    return [
        obj
        for obj in objects
        if obj.get("reason") not in _ROUTINE
        and (has_rivals or obj["kind"] in _OF_THE_CLUSTER or name in name_of(obj))
    ]


def _trimmed(value):
    if isinstance(value, dict):
        return {key: _trimmed(inner) for key, inner in value.items() if key not in _NOT_READ}
    return list(map(_trimmed, value)) if isinstance(value, list) else value


class RecordedCluster:
    """Answers reads from a record. A test may change `objects`, `profile` and `forbidden` before it asks."""

    def __init__(self, record):
        lines = (CASES / "recorded" / f"{record}.jsonl").read_text().splitlines()
        self.question, *self.objects = map(json.loads, lines)
        self.name, self.profile, self.forbidden = record, Profile(**self.question["profile"]), set()
        self.kube, self.api, self.log = self, SimpleNamespace(text=lambda *_, **__: self.log), ""

    def why(self, monkeypatch, *, later=0):
        monkeypatch.setattr(time, "time", lambda: self.question["now"] + later)
        monkeypatch.setattr("devkit.why.gather._snapshots", {})
        return explain(self, self.question["name"], "ns")

    def path(self, *_):
        return ""

    def find(self, kind, name, namespace=None):
        return next(iter(self.list(kind, fields=f"metadata.name={name}")), None)

    def list(self, kind, namespace=None, *, labels=None, fields=None):
        kind = kind.rpartition("/")[2]
        if kind in self.forbidden:
            raise Forbidden(403, f"no right to list each {kind}")
        terms = [term.partition("=") for term in (fields or "").split(",") if term]
        terms = [(key.rstrip("!").split("."), not key.endswith("!"), value) for key, _, value in terms]
        if labels:
            key, _, value = labels.partition("=")
            terms.append((["metadata", "labels", key], True, value))
        return [
            obj
            for obj in self.objects
            if obj["kind"] == kind
            and all((dig(obj, *keys) == value) == equal for keys, equal, value in terms)
        ]

    each = list
