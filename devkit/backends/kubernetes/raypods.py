"""The pod templates of a job."""

import math
from dataclasses import dataclass, field

from devkit.clusters.builders import ON_GPU_NODES
from devkit.clusters.profile import MODEL_PATH, Profile
from devkit.core.objects import GPU, RUN_LABEL, SCHEDULER, Obj, requested
from devkit.core.units import quantity
from devkit.jobs.places import CACHE, CHECKPOINTS, INPUTS, RUN, SECRETS
from devkit.jobs.spec import JobSpec

CONTAINER, SUBMITTER = "ray", "ray-job-submitter"
AGENT = ["python", f"{INPUTS}/agent.pyz"]

DASHBOARD_PORT, RAYLET_PORT = 8265, 6380
# Small enough that two jobs fit on two cores, beside the half core that KubeRay's submitter asks for.
_HEAD = {"cpu": "100m", "memory": "1Gi"}
_WORKER = {"cpu": "250m", "memory": "2Gi"}


@dataclass(frozen=True)
class Inputs:
    """What was read on the host for a job."""

    files: dict[str, bytes]  # for its ConfigMap: the agent, and perhaps code and requirements
    patches: list[Obj] = field(default_factory=list)
    folders: dict[str, str] = field(default_factory=dict)  # a path in the pods: its path on the node
    workdir: str | None = None
    python_bin: str | None = None  # the folder of the user's own Python
    ray_version: str | None = None  # if it is not the workload image's
    rayjob: Obj | None = None  # the user's own manifest


@dataclass(frozen=True)
class Job:
    """Everything that decides a job's manifests."""

    name: str
    namespace: str
    spec: JobSpec
    inputs: Inputs
    profile: Profile

    @property
    def companion(self) -> str:
        """The name of its ConfigMap, and of its account if it has one."""
        return f"{self.name}-devkit"

    @property
    def report_to(self) -> str | None:
        """The ConfigMap that stands in for the run's folder where the pods cannot reach it."""
        return None if self.profile.runs_path else f"{self.name}-outcome"

    @property
    def image(self) -> str | None:
        return self.spec.image or self.profile.image


def template(job: Job, role: str, gpus: int = 0) -> Obj:
    spec = job.spec
    resources: Obj = {"requests": dict(_HEAD if role == "head" else _WORKER), "limits": {}}
    if role == "worker":
        resources["requests"] |= {"cpu": spec.cpus} if spec.cpus else {}
        for side in resources.values():
            side |= ({"memory": spec.memory} if spec.memory else {}) | ({GPU: gpus} if gpus else {})
    # Ready at once: KubeRay never notices the end of a job whose cluster it has not yet seen ready.
    listening = {"tcpSocket": {"port": DASHBOARD_PORT if role == "head" else RAYLET_PORT}, "periodSeconds": 1}
    container = {
        "name": CONTAINER,
        "image": job.image,
        "command": [f'eval "$({" ".join(AGENT)} prepare)"'],  # KubeRay adds `ray start` to this shell line
        "resources": {side: amounts for side, amounts in resources.items() if amounts},
        "env": variables(_ray_variables(job, role)),
        "readinessProbe": listening | {"failureThreshold": 30},
        "livenessProbe": listening | {"periodSeconds": 60, "failureThreshold": 1440},  # setup may take hours
    }
    if job.profile.provider in ("kind", "nvkind"):  # or a loaded image whose tag is `latest` would be pulled
        container["imagePullPolicy"] = "IfNotPresent"
    pod: Obj = {"schedulerName": SCHEDULER, "containers": [container]}
    if gpus:
        pod["tolerations"] = [ON_GPU_NODES]
    if spec.priority:
        pod["priorityClassName"] = spec.priority
    return equip({"spec": pod}, job)


def equip(pod_template: Obj, job: Job) -> Obj:
    """Add what the runner and the user's command need to a template, in place."""
    pod = pod_template["spec"]
    container = pod["containers"][0]
    pod_template.setdefault("metadata", {}).setdefault("labels", {})[RUN_LABEL] = job.name
    if job.profile.runtime_class and requested(pod):
        pod.setdefault("runtimeClassName", job.profile.runtime_class)
    if job.report_to:
        pod.setdefault("serviceAccountName", job.companion)
    container.setdefault("lifecycle", {}).setdefault("preStop", {"exec": {"command": [*AGENT, "leave"]}})
    taken = {mount["mountPath"] for mount in container.get("volumeMounts") or []}
    for name, source, mount in _volumes(job):
        if mount["mountPath"] not in taken:
            if all(volume["name"] != name for volume in pod.get("volumes") or []):
                pod["volumes"] = [*(pod.get("volumes") or []), {"name": name, **source}]
            container["volumeMounts"] = [*(container.get("volumeMounts") or []), {"name": name, **mount}]

    ours = {"DEVKIT_RUN": job.name, "DEVKIT_RUN_DIR": RUN, "DEVKIT_CHECKPOINT_DIR": CHECKPOINTS}
    env = [*(container.get("env") or []), *variables(ours | job.spec.env)]
    for secret, variable, key in job.spec.secrets():
        if variable:
            env.append({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
        else:
            container["envFrom"] = [*(container.get("envFrom") or []), {"secretRef": {"name": secret}}]
    container["env"] = list({entry["name"]: entry for entry in env}.values())
    return pod_template


def variables(values: dict[str, str]) -> list[Obj]:
    """Kubernetes expands $(NAME) in a value, and turns $$ into $."""
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in values.items()]


def worker_cpus(spec: JobSpec) -> int:
    """The CPUs that Ray may hand out on a worker: by default, one for each GPU."""
    return math.ceil(quantity(spec.cpus)) if spec.cpus else max(spec.shape()[1], 1)


def _ray_variables(job: Job, role: str) -> dict[str, str]:
    workers, gpus = job.spec.shape()
    values = {
        "DEVKIT_WORKERS": str(workers),
        "DEVKIT_GPUS_PER_WORKER": str(gpus),
        "RAY_AUTH_SKIP_METRICS": "1",  # each job has its own token, so Prometheus could never log in
        "RAY_enable_worker_prestart": "0",  # a job's processes have its own environment, so none is reused
        "RAY_DEDUP_LOGS": "0",  # it would swallow metrics that look alike
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # or the GPUs stay held for 30 s after the end
    }
    if job.spec.gym_url:
        values["DEVKIT_GYM_URL"] = job.spec.gym_url
    if role == "worker":
        values["RAY_OVERRIDE_RESOURCES"] = '{"devkit-worker": 1}'
        if job.spec.cpus and not job.spec.driver:
            values["OMP_NUM_THREADS"] = str(worker_cpus(job.spec))  # Ray's default is 1
    return values


def _volumes(job: Job) -> list[tuple[str, Obj, Obj]]:
    """Each as a name, a source and a mount."""

    def on_node(path: str, kind: str = "Directory") -> Obj:
        return {"hostPath": {"path": path, "type": kind}}

    runs, claim = job.profile.runs_path, {"persistentVolumeClaim": {"claimName": job.spec.pvc}}
    found: list[tuple[str, Obj, Obj]] = [
        ("devkit-job", {"configMap": {"name": job.companion}}, {"mountPath": INPUTS}),
        ("devkit-run", on_node(f"{runs}/{job.name}") if runs else {"emptyDir": {}}, {"mountPath": RUN}),
    ]
    if job.spec.pvc:
        found.append(("devkit-pvc", claim, {"mountPath": CHECKPOINTS, "subPath": f"devkit/{job.name}"}))
    if job.spec.requirements and runs:
        found.append(("devkit-cache", on_node(f"{runs}/.cache", "DirectoryOrCreate"), {"mountPath": CACHE}))
    elif job.spec.requirements and job.spec.pvc:
        found.append(("devkit-pvc", claim, {"mountPath": CACHE, "subPath": "devkit/.cache"}))
    if job.profile.model_path:
        found.append(
            ("devkit-model", on_node(job.profile.model_path), {"mountPath": MODEL_PATH, "readOnly": True})
        )
    folders = {path: path for path in job.profile.mounts} | job.inputs.folders
    for index, (path, source) in enumerate(folders.items()):
        found.append((f"devkit-mount-{index}", on_node(source), {"mountPath": path}))
    for index, (secret, _, key) in enumerate(job.spec.secrets()):  # so that the runner can hide their values
        source_of = {"secretName": secret} | ({"items": [{"key": key, "path": key}]} if key else {})
        found.append((f"devkit-secret-{index}", {"secret": source_of}, {"mountPath": f"{SECRETS}/{index}"}))
    return found
