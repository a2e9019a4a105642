"""A job's manifests: a gang-scheduled RayJob, and the ConfigMap that holds its command and its runner."""

import base64
import copy
import json

from devkit.backends.kubernetes import pair, patches, raypods, readings
from devkit.backends.kubernetes.raypods import AGENT, RAYLET_PORT, Job
from devkit.clusters.builders import metadata
from devkit.core import pins
from devkit.core.objects import MANAGED, QUEUE_LABEL, RUN_LABEL, Obj, dig
from devkit.core.units import quantity
from devkit.jobs.spec import DEFAULT_TOPOLOGY
from devkit.queues.gangs import RAY_PRIORITY_LABEL, members_of

EVICTIONS_SURVIVED = 100
_SMALL_OBJECT_STORE = 200_000_000
# KubeRay pastes the entrypoint into a shell line, and Ray into another. The command goes by ConfigMap.
_ENTRYPOINT = " ".join([*AGENT, "runner"])
# KubeRay's sidecar submits once, and Ray gives the head's job agent only 10 s to appear, which is too little
# on a busy host. So the sidecar's shell waits for the agent's port, in a word that expands to nothing.
_SIDECAR_ENTRYPOINT = _ENTRYPOINT + " $(until true 2>/dev/null </dev/tcp/localhost/52365; do sleep 0.2; done)"


def build(job: Job) -> list[Obj]:
    """The RayJob first, then what it needs."""
    rayjob = _adopt(job, job.inputs.rayjob) if job.inputs.rayjob else _rayjob(job)
    companions, rules = [_config_map(job, rayjob)], []
    if job.report_to:
        companions.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": _own(job, job.report_to)})
        rules.append(
            {
                "apiGroups": [""],
                "resources": ["configmaps"],
                "verbs": ["get", "patch"],
                "resourceNames": [job.report_to],
            }
        )
    others = pair.join(job, rayjob) if job.spec.gym else []
    if rules := rules + (pair.rules(job) if job.spec.gym else []):
        companions += _account(job, rules, [rayjob, *others[1:]])
    return [rayjob, *companions, *others]


def cluster_spec(job: Job) -> Obj:
    """A head, and workers that start all together or not at all."""
    workers, gpus = job.spec.shape()
    size = job.spec.segment_size or workers
    memory = job.spec.memory
    worker_options = {
        "num-cpus": str(raypods.worker_cpus(job.spec)),
        "node-manager-port": str(RAYLET_PORT),
        "object-store-memory": str(max(int(quantity(memory) / 4), _SMALL_OBJECT_STORE) if memory else 2**30),
    }
    groups = [
        {
            "groupName": f"segment-{index}" if job.spec.segment_size else "workers",
            **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), size),
            "rayStartParams": worker_options,
            "template": patches.apply(_worker(job, gpus), job.inputs.patches, "worker"),
        }
        for index in range(workers // size)
    ]
    version = job.inputs.ray_version or pins.python_version("ray")
    return {
        "rayVersion": version,
        "authOptions": {"mode": "token"},
        "headGroupSpec": {
            "rayStartParams": {
                "include-dashboard": "true",  # or Ray goes on without one that fails, and takes no job
                "num-cpus": "0",
                "num-gpus": "0",
                "object-store-memory": str(_SMALL_OBJECT_STORE),
            },
            "template": patches.apply(raypods.template(job, "head"), job.inputs.patches, "head"),
        },
        "workerGroupSpecs": groups,
    }


def _own(job: Job, name: str) -> Obj:
    """The metadata of an object that belongs to the job."""
    return metadata(name, job.namespace, {RUN_LABEL: job.name})


def _account(job: Job, rules: list[Obj], workloads: list[Obj]) -> list[Obj]:
    """A ServiceAccount and a Role. The Role also goes to any account that the user has set instead."""
    group, named = "rbac.authorization.k8s.io", _own(job, job.companion)
    users = {member.spec["serviceAccountName"] for workload in workloads for member in members_of(workload)}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named},
        {"apiVersion": f"{group}/v1", "kind": "Role", "metadata": named, "rules": rules},
        {
            "apiVersion": f"{group}/v1",
            "kind": "RoleBinding",
            "metadata": named,
            "roleRef": {"apiGroup": group, "kind": "Role", "name": job.companion},
            "subjects": [
                {"kind": "ServiceAccount", "name": name, "namespace": job.namespace} for name in sorted(users)
            ],
        },
    ]


def _worker(job: Job, gpus: int) -> Obj:
    template = raypods.template(job, "worker", gpus)
    if job.spec.segment_size:  # KAI ignores its segment annotation on Ray, but keeps a group in one domain
        name, _, level = (job.spec.topology or DEFAULT_TOPOLOGY).partition(":")
        placement = {"kai.scheduler/topology": name, "kai.scheduler/topology-required-placement": level}
        template["metadata"]["annotations"] = placement
    return template


def _rayjob(job: Job) -> Obj:
    workers, gpus = job.spec.shape()
    # Ray runs a command that asks for nothing on the head. A lone worker's command belongs on that worker.
    place: Obj = {}
    if workers == 1:
        holds_gpus = gpus and not job.spec.driver
        place = (
            {"entrypointNumGpus": gpus} if holds_gpus else {"entrypointResources": '{"devkit-worker": 0.01}'}
        )
    named = _own(job, job.name)
    named["labels"] |= _labels(job)
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": named,
        "spec": {
            "entrypoint": _SIDECAR_ENTRYPOINT,
            **place,
            "submissionMode": "SidecarMode",  # the one mode in which an evicted job queues again whole
            "backoffLimit": EVICTIONS_SURVIVED,
            "shutdownAfterJobFinishes": True,
            "rayClusterSpec": cluster_spec(job),
        },
    }


def _adopt(job: Job, original: Obj) -> Obj:
    """The user's own RayJob, with the runner around its entrypoint so that it leaves a run folder."""
    rayjob = copy.deepcopy({key: original[key] for key in ("apiVersion", "kind", "spec")})
    labels = dig(original, "metadata", "labels", default={}) | MANAGED | {RUN_LABEL: job.name} | _labels(job)
    notes = dig(original, "metadata", "annotations", default={})
    rayjob["metadata"] = _own(job, job.name) | {"labels": labels} | ({"annotations": notes} if notes else {})
    spec = rayjob["spec"]
    if "deletionStrategy" not in spec:
        spec.setdefault("shutdownAfterJobFinishes", True)  # by default KubeRay keeps the GPUs
    own_port = dig(spec, "rayClusterSpec", "headGroupSpec", "rayStartParams", "dashboard-agent-listen-port")
    can_wait = spec.get("submissionMode") == "SidecarMode" and not own_port
    spec["entrypoint"] = _SIDECAR_ENTRYPOINT if can_wait else _ENTRYPOINT
    for index, member in enumerate(members_of(rayjob)):
        equipped = raypods.equip(member.template, job)
        member.template.update(patches.apply(equipped, job.inputs.patches, "worker" if index else "head"))
    return {key: rayjob[key] for key in ("apiVersion", "kind", "metadata", "spec")}


def _labels(job: Job) -> dict[str, str]:
    labels = {QUEUE_LABEL: job.spec.queue, RAY_PRIORITY_LABEL: job.spec.priority}
    return {key: value for key, value in labels.items() if value}


def _config_map(job: Job, rayjob: Obj) -> Obj:
    theirs = job.inputs.rayjob
    described = {
        "command": ["bash", "-c", theirs["spec"]["entrypoint"]] if theirs else job.spec.command,
        "workdir": job.inputs.workdir,
        "python_bin": job.inputs.python_bin,
        "setup": job.spec.setup,
        "image": job.image,
        "timeout": job.spec.timeout,
        "nodes": 0 if theirs else sum(member.minimum for member in members_of(rayjob)),
        "kuberay_retries": bool(theirs),  # their backoffLimit is theirs to set
        "report_to": job.report_to,
        "readings": readings.wanted(job, rayjob["metadata"]["labels"][QUEUE_LABEL]),
        "gym": job.spec.gym and {"command": job.spec.gym, "port": job.spec.gym_port},
    }
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": _own(job, job.companion),
        "data": {"job.json": json.dumps(described)},
        "binaryData": {name: base64.b64encode(data).decode() for name, data in job.inputs.files.items()},
    }
