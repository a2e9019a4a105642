"""Each rule, shown by a few edits to objects that are otherwise sound."""

import copy
import math
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devkit.core.manifests import Manifest, read_manifests
from devkit.lint import ClusterObjects, lint

SOUND = {
    m.obj["metadata"]["name"]: m.obj for m in read_manifests([Path(__file__).parents[1] / "cases/sound.yaml"])
}

QUEUE = "kai.scheduler/queue"
GPU = "nvidia.com/gpu"
RAY = "sft spec rayClusterSpec"
HEAD = f"{RAY} headGroupSpec"
GROUP = f"{RAY} workerGroupSpecs 0"
WORKER = f"{GROUP} template spec containers 0"
BY_HAND = {
    "sft metadata annotations kai.scheduler/skip-podgrouper": "true",
    f"{HEAD} template metadata annotations pod-group-name": "pair",
    f"{GROUP} template metadata annotations pod-group-name": "pair",
}
LOOSE_PODS = {
    name: {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": {"pod-group-name": "pair"}},
        "spec": {
            "schedulerName": "kai-scheduler",
            "containers": [{"name": "main", "image": "torch", "resources": {"limits": {GPU: 1}}}],
        },
    }
    for name in "abc"
}


def findings(edits, cluster=None):
    """Lint the sound objects after setting each space-separated path to its value."""
    objects = copy.deepcopy(SOUND)
    for path, value in edits.items():
        *way, last = (int(key) if key.isdigit() else key for key in path.split())
        holder = objects
        for key in way:
            holder = holder[key] if isinstance(holder, list) else holder.setdefault(key, {})
        holder[last] = value
    found = lint([Manifest(obj, "f") for obj in objects.values() if obj], cluster)
    return [f"{finding.severity}: {finding.message}; {finding.fix}" for finding in found]


def assert_only(found, pattern):
    assert len(found) == 1 and re.search(pattern, found[0]), found


@pytest.mark.parametrize(
    "edits",
    [
        {},
        BY_HAND,
        {**BY_HAND, "pair": None, f"{GROUP} minReplicas": 1},
        {"org": None, "team": None},
        {"sft kind": "RayCronJob", "eval kind": "CronJob"},
        {f"sft metadata labels {QUEUE}": "default-queue"},
        {f"{GROUP} minReplicas": 1, f"{RAY} enableInTreeAutoscaling": True},
        {f"{GROUP} minReplicas": 0},
        {
            "sft spec entrypointResources": '{"h100": 1, "accelerator_type:H100": 1}',
            f"{GROUP} resources h100": "1",
        },
        {**LOOSE_PODS, "pair spec minMember": 2, "pair spec priorityClassName": "build"},
        {f"{GROUP} rayStartParams num-gpus": "4", "sft spec entrypointNumGpus": 4},
        {f"{WORKER} resources requests {GPU}": "1000m"},
        {"sft metadata labels priorityClassName": "build", "team spec resources gpu quota": 3},
        {"eval metadata annotations kai.scheduler/batch-min-member": "1"},
        {"eval metadata ownerReferences": [{"kind": "JobSet"}], "eval metadata annotations": None},
        {"eval apiVersion": "batch.volcano.sh/v1alpha1", "eval spec": {"tasks": []}},
    ],
)
def test_valid_objects_are_clean(edits):
    assert findings(edits) == []


@pytest.mark.parametrize(
    ("edits", "pattern"),
    [
        ({"team spec resources cpu quota": "4"}, r"error.*millicores \(4\)"),
        ({"team spec resources cpu quota": "1.5k"}, r"error.*millicores \(1500000\)"),
        ({"org spec resources gpu limit": -2}, "error.*-1"),
        ({"org spec reclaimMinRuntime": "1d"}, "error.*duration"),
        ({"team spec parentqueue": "org"}, "error.*did you mean 'parentQueue'"),
        ({"sft kind": "Rayjob"}, "error.*did you mean 'RayJob'"),
        ({"team spec colour": "red"}, "warning.*no field 'colour'"),
        ({"team apiVersion": "scheduling.run.ai/v1"}, "error.*scheduling.run.ai/v2"),
        ({"org spec resources gpu quota": 9}, "warning.*above its limit"),
        ({"team spec resources gpu quota": -1}, "warning.*'org'.*unlimited GPUs"),
        ({"twin": {**SOUND["team"], "spec": {**SOUND["team"]["spec"], "priority": 1}}}, "error.*duplicate"),
        ({"org spec resources memory limit": 50_000}, "error.*'org', above 'team'.*limit of 50000 MB"),
        ({"sft metadata labels priorityClassName": "urgent"}, "error.*non-preemptible.*quota of 2 GPUs"),
        ({"eval metadata labels kai.scheduler/preemptibility": "non-preemptible"}, "error.*cannot borrow"),
        ({**BY_HAND, "pair spec priorityClassName": "build"}, "error.*cannot borrow"),
        (LOOSE_PODS, "warning.*minMember is 4, and only 3 pods"),
        (
            {**LOOSE_PODS, "pair spec minMember": 3, "pair spec priorityClassName": "build"},
            "error: PodGroup.*3 GPUs",
        ),
        ({"sft metadata labels": {"project": "team"}}, "warning.*policy rejects it"),
        ({"sft spec entrypointResources": '{"h100": 1}'}, "warning.*no group declares 'h100'"),
        ({f"{HEAD} resources h100": "1"}, "error.*num-cpus.*together with"),
        ({f"{GROUP} rayStartParams labels": "a=b"}, "error.*refuses labels"),
        (
            {f"{HEAD} template spec containers 0 env": [{"name": "RAY_REDIS_ADDRESS"}]},
            "error.*fault tolerance",
        ),
        (
            {
                f"{RAY} enableInTreeAutoscaling": True,
                f"{RAY} autoscalerOptions version": "v2",
                f"{GROUP} template spec restartPolicy": "Always",
            },
            "error.*autoscaler v2",
        ),
        ({"pair spec queue": "org"}, "error.*PodGroup.*leaf; use one of: team"),
        ({**BY_HAND, f"{GROUP} template metadata": None}, "error.*'workers' name none"),
        ({"sft metadata labels priorityClassName": "trian"}, "warning.*did you mean 'train'"),
        ({f"{GROUP} template spec priorityClassName": "build-preemptible"}, "warning.*a gang has one"),
        ({"sft metadata labels": None}, "warning.*lands in 'default-queue'"),
        ({f"{GROUP} template metadata labels {QUEUE}": "org"}, "warning.*KAI uses 'team'"),
        ({"sft metadata labels": None, f"{GROUP} template metadata labels {QUEUE}": "team"}, "only workers"),
        ({"sft metadata annotations priorityClassName": "build"}, "warning.*only as a label"),
        ({"sft metadata labels kai.scheduler/topology": "racks"}, "warning.*only as an annotation"),
        ({f"{GROUP} template spec schedulerName": None}, "error.*never sees the whole gang"),
        ({"eval spec template spec schedulerName": None}, "warning.*outside the queue"),
        ({f"{GROUP} groupName": "gpuWorkers"}, "error.*DNS label"),
        ({f"{GROUP} groupName": "headgroup"}, "error.*duplicate"),
        ({f"{GROUP} replicas": None}, "error.*minReplicas 3 and replicas 0"),
        ({f"{GROUP} maxReplicas": 2}, "error.*above its maxReplicas"),
        ({f"{GROUP} maxReplicas": 2, f"{GROUP} minReplicas": 0}, "error.*pods never made"),
        ({f"{GROUP} suspend": True, "sft spec entrypointNumGpus": 0}, "warning.*suspended"),
        (
            {f"{HEAD} template metadata annotations kai.scheduler/topology-required-placement": "rack"},
            "no topology",
        ),
        ({"eval metadata annotations": None}, "warning.*not a gang"),
        ({"eval spec completions": 1}, "error.*runs 1 at a time"),
        ({"eval spec template spec volumes": None}, "warning.*/dev/shm"),
        ({"sft metadata name": "3b"}, "error.*start with a letter"),
        ({"sft metadata name": None, "sft metadata generateName": "x" * 43}, "error.*48 characters"),
        ({"sft spec suspend": True, "sft spec shutdownAfterJobFinishes": False}, "error.*refuses suspend"),
        ({"sft spec submissionMode": "InteractiveMode"}, "error.*backoffLimit together with"),
        ({f"{HEAD} template spec restartPolicy": "Always"}, "error.*Never"),
        ({f"{RAY} rayVersion": "2.9.0"}, "error.*2.52.0"),
        ({RAY: None}, "error.*no cluster"),
        ({"sft spec runtimeEnvYAML": "env_vars: {DEBUG: y}"}, "error.*DEBUG is the boolean true"),
        ({"sft spec runtimeEnvYAML": "pip: ["}, "error.*runtimeEnvYAML: not valid YAML"),
        ({f"{WORKER} env 0 value": 2e-5}, "error.*must be text"),
        ({f"{HEAD} rayStartParams num-cpus": 0}, "error.*num-cpus.*must be text"),
        ({"sft spec entrypointNumCpus": 3}, "error.*largest pod offers 2"),
        ({f"{HEAD} rayStartParams num-cpus": "8", "sft spec entrypointNumCpus": 3}, "error.*no one pod"),
        ({"sft spec entrypointResources": "TPU: 1"}, "error.*JSON"),
        ({f"{WORKER} resources requests memory": "64Gi"}, "error.*above its limit"),
        ({f"{WORKER} resources limits memory": "32GB"}, "error.*quantity"),
        ({f"{WORKER} resources requests rdma/hca": 1}, "error.*no limit"),
        ({f"{WORKER} resources limits gpu": 1}, "error.*not a resource"),
        ({f"{WORKER} resources limits {GPU}": 1.5}, "error.*whole number"),
        ({f"{HEAD} rayStartParams object-store-memory": "1Gi"}, "error.*plain bytes"),
        (
            {
                f"{GROUP} rayStartParams object-store-memory": "4000000000",
                f"{GROUP} template spec volumes": [
                    {"name": "m", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}
                ],
                f"{WORKER} volumeMounts": [{"name": "m", "mountPath": "/dev/shm"}],
            },
            "warning.*holds 1.0 GiB.*on disk",
        ),
        (
            {
                "sft metadata labels": None,
                f"{HEAD} template spec schedulerName": None,
                f"{GROUP} template spec schedulerName": None,
            },
            "warning.*outside the queues",
        ),
    ],
)
def test_one_fault_gives_one_finding(edits, pattern):
    assert_only(findings(edits), pattern)


@pytest.mark.parametrize(("parent", "cause"), [("gone", "'gone' does not exist"), ("team", "cycle")])
def test_a_broken_ancestor_is_blamed(parent, cause):
    found = findings({"org spec parentQueue": parent})
    for subject in ("Queue 'org'", "RayJob 'sft'"):
        assert any(re.match(f"error: {subject}.*{cause}", finding) for finding in found)


def nodes(*gpus):
    return [{"status": {"allocatable": {GPU: str(n), "cpu": "64", "memory": "512Gi"}}} for n in gpus]


@pytest.mark.parametrize(
    ("edits", "cluster", "pattern"),
    [
        ({}, ClusterObjects(nodes=nodes(3, 1)), "error: Job.*2 pods of 2 GPUs.*hold 1"),
        ({"eval": None}, ClusterObjects(nodes=nodes(3)), "warning: Queue 'org'.*the nodes have 3"),
        ({"eval": None}, ClusterObjects(runtime_class="nvidia"), "warning.*runtimeClassName: nvidia"),
        ({"sft metadata labels " + QUEUE: "default-queue"}, ClusterObjects(), "error.*does not exist"),
        (
            {"org": None, "team": None, "eval spec template spec containers 0 resources limits " + GPU: 8},
            ClusterObjects(queues=[SOUND["org"], SOUND["team"]]),
            "error.*16 GPUs.*limit of 8",
        ),
        (
            {"eval spec template spec priorityClassName": "build"},
            ClusterObjects(priority_classes=[SOUND["urgent"]]),
            "error.*Kubernetes refuses its pods",
        ),
    ],
)
def test_against_a_cluster(edits, cluster, pattern):
    assert_only(findings(edits, cluster), pattern)


def paths(value, way=""):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield f"{way} {key}"
        yield from paths(item, f"{way} {key}")


PATHS = [path for path in paths(SOUND) if len(path.split()) > 1 and not path.endswith(" kind")]
JUNK = [None, "", "x", "-1", 0, -3, 0.5, 10**400, math.nan, math.inf, True, [], [None], {}, {"a": []}, b"x"]


@settings(max_examples=400)
@given(st.sampled_from(PATHS), st.sampled_from(JUNK))
def test_a_malformed_object_is_reported_or_harmless(path, junk):
    found = findings({path: junk}, ClusterObjects(nodes=nodes(8)))
    if path.endswith((" spec", " template", " containers")) and junk != {}:
        assert any(finding.startswith("error") for finding in found)
