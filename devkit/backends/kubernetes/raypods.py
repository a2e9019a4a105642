"""The pod templates of a job, one for each of its roles."""

from dataclasses import dataclass, field
from functools import cached_property

from devkit.clusters import builders
from devkit.clusters.profile import Profile
from devkit.core import pins
from devkit.core.objects import GPU, QUEUE_LABEL, RUN_LABEL, SCHEDULER, Obj, dig, requested
from devkit.jobs.resolved import GYM, HEAD, WORKER, Invocation, JobEnvironment, ResolvedJob, Role, resolve
from devkit.jobs.spec import JobSpec
from devkit.pod.agent.contract import (
    AGENT_FILE,
    CACHE,
    CHECKPOINTS,
    DASHBOARD_PORT,
    INPUTS,
    LOCKS,
    MODEL,
    RAYLET_PORT,
    RUN,
    SECRETS,
)
from devkit.queues.gangs import Member, members_of

CONTAINER = "ray"
SUBMITTER = "ray-job-submitter"  # the container that KubeRay adds to the head
AGENT = ["python", f"{INPUTS}/{AGENT_FILE}"]
INPUTS_VOLUME = "devkit-job"
SMALL_OBJECT_STORE = 200_000_000

# Small enough that two jobs fit on two cores, beside the half core that KubeRay's submitter asks for.
_DEFAULT_REQUESTS = {
    HEAD: {"cpu": "100m", "memory": "1Gi"},
    WORKER: {"cpu": "250m", "memory": "2Gi"},
    GYM: {"cpu": "100m", "memory": "2Gi"},
}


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
    spec: JobSpec  # with its preset spelt out
    inputs: Inputs
    profile: Profile

    @cached_property
    def resolved(self) -> ResolvedJob:
        return resolve(self.spec)

    @property
    def environment(self) -> JobEnvironment:
        return self.resolved.environment

    @property
    def invocation(self) -> Invocation:
        return self.resolved.invocation

    @property
    def queue(self) -> str:
        """The queue that was asked for, or else the one in the user's own RayJob."""
        return self.resolved.queue or dig(self.inputs.rayjob, "metadata", "labels", QUEUE_LABEL, default="")

    @property
    def companion(self) -> str:
        """The name of its ConfigMap, and of its account if it has one."""
        return f"{self.name}-devkit"

    @property
    def report_to(self) -> str | None:
        """The ConfigMap that stands in for the run's folder where the pods cannot reach it."""
        return None if self.profile.runs_path else report_name(self.name)

    @property
    def image(self) -> str | None:
        return self.environment.image or self.profile.image

    def metadata(self, name: str) -> Obj:
        """The metadata of an object that belongs to the job."""
        return builders.metadata(name, self.namespace, {RUN_LABEL: self.name})


@dataclass(frozen=True)
class RolePods:
    """Pods of one role that are made from one template. The template is the very one in the manifest."""

    role: str
    count: int  # how many must start together
    template: Obj
    group: str | None = None  # the name of a group of workers

    @property
    def spec(self) -> Obj:
        spec: Obj = self.template["spec"]
        return spec

    @property
    def gpus(self) -> float:
        """What they take from the queue in all. A patch may have changed what the role asked for."""
        member = Member(name=self.role, minimum=self.count, pods=self.count, template=self.template, keys=())
        return self.count * member.request()


@dataclass(frozen=True)
class _Volume:
    name: str
    source: Obj
    mount: Obj


def report_name(run: str) -> str:
    """The ConfigMap to which a run's pods report if they cannot reach its folder."""
    return f"{run}-outcome"


def pods_of(workload: Obj) -> list[RolePods]:
    """The pods of a RayJob or RayCluster that was made elsewhere, such as in the user's own file."""
    head, *workers = members_of(workload)
    return [
        RolePods(HEAD, head.minimum, head.template),
        *(RolePods(WORKER, group.minimum, group.template, group.name) for group in workers),
    ]


def with_role(pods: list[RolePods], role: str) -> list[RolePods]:
    """Those of `pods` that have this role."""
    return [role_pods for role_pods in pods if role_pods.role == role]


def ray_container(pod_template: Obj) -> Obj:
    """The container in which KubeRay starts Ray: the first, whatever its name."""
    container: Obj = pod_template["spec"]["containers"][0]
    return container


def head_only_cluster(job: Job, head: RolePods, *, lends_cpus: bool) -> Obj:
    """The spec of a Ray cluster with no workers yet. Tasks can run on its head only if it `lends_cpus`."""
    options = {"include-dashboard": "true"}  # or Ray goes on without one that fails, and takes no job
    if not lends_cpus:
        options["num-cpus"] = "0"
    options["num-gpus"] = "0"
    options["object-store-memory"] = str(SMALL_OBJECT_STORE)
    return {
        "rayVersion": job.inputs.ray_version or pins.python_version("ray"),
        "authOptions": {"mode": "token"},
        "headGroupSpec": {"rayStartParams": options, "template": head.template},
    }


def access_rule(group: str, resource: str, verbs: list[str], *, only: str | None = None) -> Obj:
    """A rule of the job's Role, for every such resource or `only` the one of that name."""
    rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs}
    if only:
        rule["resourceNames"] = [only]
    return rule


def template(job: Job, role: str, gpus: int = 0) -> Obj:
    """The pod template for the role of this name, before any patch. All but the workers are Ray heads."""
    port = RAYLET_PORT if role == WORKER else DASHBOARD_PORT
    # Ready at once: KubeRay never notices the end of a job whose cluster it has not yet seen ready.
    listening = {"tcpSocket": {"port": port}, "periodSeconds": 1}
    container = {
        "name": CONTAINER,
        "image": job.image,
        "command": [f'eval "$({" ".join(AGENT)} prepare)"'],  # KubeRay adds `ray start` to this shell line
        "resources": _resources(job.environment.role(role), gpus),
        "env": variables(_ray_variables(job, role)),
        "readinessProbe": listening | {"failureThreshold": 30},
        "livenessProbe": listening | {"periodSeconds": 60, "failureThreshold": 1440},  # setup may take hours
    }
    if job.profile.provider in ("kind", "nvkind"):  # or a loaded image whose tag is `latest` would be pulled
        container["imagePullPolicy"] = "IfNotPresent"
    pod: Obj = {"schedulerName": SCHEDULER, "containers": [container]}
    if gpus:
        pod["tolerations"] = [builders.ON_GPU_NODES]
    if job.resolved.priority:
        pod["priorityClassName"] = job.resolved.priority
    return equip({"spec": pod}, job)


def equip(pod_template: Obj, job: Job) -> Obj:
    """Add what the runner and the user's command need to a template, in place."""
    pod = pod_template["spec"]
    container = ray_container(pod_template)
    metadata = pod_template["metadata"] = pod_template.get("metadata") or {}  # a user's may be null
    metadata["labels"] = (metadata.get("labels") or {}) | {RUN_LABEL: job.name}
    if job.profile.runtime_class and requested(pod):
        pod.setdefault("runtimeClassName", job.profile.runtime_class)
    pod["serviceAccountName"] = pod.get("serviceAccountName") or pod.get("serviceAccount") or job.companion
    lifecycle = container["lifecycle"] = container.get("lifecycle") or {}
    lifecycle["preStop"] = lifecycle.get("preStop") or {"exec": {"command": [*AGENT, "leave"]}}
    _add_volumes(pod, container, job)
    _add_variables(container, job)
    return pod_template


def start_ray_through_agent(pod_template: Obj) -> None:
    """Have the agent run the `ray start` of a user's own template, in place, and so see Ray fail.

    KubeRay joins `command`, `args` and its `ray start` into one shell line, unless the template has its own.
    """
    container = ray_container(pod_template)
    words = [*(container.get("command") or []), *(container.get("args") or [])]
    line = " ".join(map(str, words))
    define_ray = f'eval "$({" ".join(AGENT)} raystart)"'
    if "ray start" in line or define_ray in line:  # templates may share a container by a YAML alias
        return
    container["command"] = [f"{define_ray} &&" if words else define_ray, *(container.get("command") or [])]


def variables(values: dict[str, str]) -> list[Obj]:
    """A container's `env` for these values. Each $ is doubled, or Kubernetes would expand $(NAME)."""
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in values.items()]


def worker_cpus(spec: JobSpec) -> int:
    """The CPUs that Ray may hand out on a worker: by default, one for each GPU."""
    return resolve(spec).environment.role(WORKER).whole_cpus


def _resources(role: Role, gpus: int) -> Obj:
    limits: Obj = {}
    if role.memory:
        limits["memory"] = role.memory
    if gpus:
        limits[GPU] = gpus
    requests = _DEFAULT_REQUESTS[role.name] | limits
    if role.cpus:
        requests["cpu"] = role.cpus
    return {"requests": requests, "limits": limits} if limits else {"requests": requests}


def _ray_variables(job: Job, role: str) -> dict[str, str]:
    worker = job.environment.role(WORKER)
    values = {
        "DEVKIT_WORKERS": str(worker.pods),
        "DEVKIT_GPUS_PER_WORKER": str(worker.gpus),
        "RAY_AUTH_SKIP_METRICS": "1",  # each job has its own token, so Prometheus could never log in
        "RAY_enable_worker_prestart": "0",  # a job's processes have its own environment, so none is reused
        "RAY_DEDUP_LOGS": "0",  # it would swallow metrics that look alike
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # or the GPUs stay held for 30 s after the end
    }
    if job.invocation.gym_url:
        values["DEVKIT_GYM_URL"] = job.invocation.gym_url
    if role == WORKER:
        values["RAY_OVERRIDE_RESOURCES"] = '{"devkit-worker": 1}'
        if worker.cpus and not job.invocation.driver:
            values["OMP_NUM_THREADS"] = str(worker.whole_cpus)  # Ray's default is 1
    return values


def _add_variables(container: Obj, job: Job) -> None:
    """Where a name comes twice, the later value counts."""
    ours = {"DEVKIT_RUN": job.name, "DEVKIT_RUN_DIR": RUN, "DEVKIT_CHECKPOINT_DIR": CHECKPOINTS}
    env = [*(container.get("env") or []), *variables(ours | job.invocation.env)]
    for secret in job.invocation.secrets:
        if secret.variable:
            reference = {"name": secret.name, "key": secret.key}
            env.append({"name": secret.variable, "valueFrom": {"secretKeyRef": reference}})
        else:
            _append(container, "envFrom", {"secretRef": {"name": secret.name}})
    container["env"] = list({entry["name"]: entry for entry in env}.values())


def _add_volumes(pod: Obj, container: Obj, job: Job) -> None:
    """A path at which the template already mounts something is left to it."""
    taken_paths = {mount["mountPath"] for mount in container.get("volumeMounts") or []}
    for volume in _volumes(job):
        if volume.mount["mountPath"] in taken_paths:
            continue
        if all(existing["name"] != volume.name for existing in pod.get("volumes") or []):
            _append(pod, "volumes", {"name": volume.name, **volume.source})
        _append(container, "volumeMounts", {"name": volume.name, **volume.mount})


def _append(parent: Obj, key: str, entry: Obj) -> None:
    """Make a new list, as a user's may be null, or be shared between templates by a YAML alias."""
    parent[key] = [*(parent.get(key) or []), entry]


def _volumes(job: Job) -> list[_Volume]:
    environment, runs_path = job.environment, job.profile.runs_path
    claim = {"persistentVolumeClaim": {"claimName": environment.pvc}}
    run_folder = _on_node(f"{runs_path}/{job.name}") if runs_path else {"emptyDir": {}}
    volumes = [
        _Volume(INPUTS_VOLUME, {"configMap": {"name": job.companion}}, {"mountPath": INPUTS}),
        _Volume("devkit-run", run_folder, {"mountPath": RUN}),
    ]
    if environment.pvc:
        volumes.append(
            _Volume("devkit-pvc", claim, {"mountPath": CHECKPOINTS, "subPath": f"devkit/{job.name}"})
        )
        locks = {"mountPath": LOCKS, "subPath": f"devkit/.locks/{job.name}"}
        volumes.append(_Volume("devkit-pvc", claim, locks))
    if environment.requirements and runs_path:
        cache = _on_node(f"{runs_path}/.cache", "DirectoryOrCreate")
        volumes.append(_Volume("devkit-cache", cache, {"mountPath": CACHE}))
    elif environment.requirements and environment.pvc:
        volumes.append(_Volume("devkit-pvc", claim, {"mountPath": CACHE, "subPath": "devkit/.cache"}))
    if job.profile.model_path:
        model = _on_node(job.profile.model_path)
        volumes.append(_Volume("devkit-model", model, {"mountPath": MODEL, "readOnly": True}))
    folders = {path: path for path in job.profile.mounts} | job.inputs.folders
    for index, (path, path_on_node) in enumerate(folders.items()):
        volumes.append(_Volume(f"devkit-mount-{index}", _on_node(path_on_node), {"mountPath": path}))
    for index, secret in enumerate(job.invocation.secrets):  # so that the runner can hide their values
        source: Obj = {"secretName": secret.name}
        if secret.key:
            source["items"] = [{"key": secret.key, "path": secret.key}]
        volumes.append(
            _Volume(f"devkit-secret-{index}", {"secret": source}, {"mountPath": f"{SECRETS}/{index}"})
        )
    return volumes


def _on_node(path: str, kind: str = "Directory") -> Obj:
    return {"hostPath": {"path": path, "type": kind}}
