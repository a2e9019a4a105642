"""A job with its preset spelt out and its shape worked out: what a backend builds from.

Two jobs with equal environments could run on the same pods. What differs between them is the invocation.
"""

import math
from dataclasses import dataclass

from devkit.core.units import quantity
from devkit.jobs import presets
from devkit.jobs.spec import DEFAULT_TOPOLOGY, JobSpec, SecretReference

HEAD = "head"
WORKER = "worker"
GYM = "gym"
SERVE = "serve"

SMALL_OBJECT_STORE = 200_000_000
_DEFAULT_OBJECT_STORE = 2**30


@dataclass(frozen=True)
class Service:
    """A shell command that serves the job on a port for as long as the job runs."""

    command: str
    port: int


@dataclass(frozen=True)
class Role:
    """Pods that are alike. `gpus`, `cpus` and `memory` are for each pod; None leaves it to the backend."""

    name: str
    pods: int = 1
    gpus: int = 0
    cpus: str | None = None
    memory: str | None = None
    service: Service | None = None
    least_cpus: int = 1  # that Ray must have to hand out, whatever the pod requests

    @property
    def whole_cpus(self) -> int:
        """The CPUs that Ray may hand out on one pod: by default, one for each GPU."""
        if self.cpus:
            return math.ceil(quantity(self.cpus))
        return max(self.gpus, self.least_cpus)

    @property
    def object_store(self) -> int:
        """The bytes of Ray's object store on one pod."""
        if self.memory:
            return max(int(quantity(self.memory) / 4), SMALL_OBJECT_STORE)
        return _DEFAULT_OBJECT_STORE


@dataclass(frozen=True)
class Segments:
    """Each `size` workers must share the value of the node label `level`, which is a level of `topology`."""

    size: int
    topology: str
    level: str


@dataclass(frozen=True)
class JobEnvironment:
    """The pods of a job, and what is on them before its command starts."""

    image: str | None  # None for the cluster's own
    roles: tuple[Role, ...]
    segments: Segments | None
    setup: str | None
    requirements: str | None
    venv: str | None
    mounts: tuple[str, ...]
    pvc: str | None
    patch: str | None
    tolerate: tuple[str, ...] = ()
    pull_secrets: tuple[str, ...] = ()
    graph: str | None = None  # the file of a server that has pods of its own
    sandbox: bool = False
    sandbox_image: str | None = None  # None for devkit's own

    def role(self, name: str) -> Role:
        """The role of this name. Every job has a head and a worker."""
        return {role.name: role for role in self.roles}[name]

    def service(self, role: str) -> Service | None:
        """What the role of this name serves, or None if the job has no such role."""
        return {one.name: one.service for one in self.roles}.get(role)


@dataclass(frozen=True)
class Invocation:
    """What runs in the environment, and how it is judged."""

    command: list[str]
    code: str | None
    driver: bool  # the command leaves a lone worker's GPUs to its Ray actors
    env: dict[str, str]
    secrets: list[SecretReference]
    gym_url: str | None
    timeout: float | None
    expect: list[str]
    scrape: list[str]
    each_worker: bool = False
    server_url: str | None = None  # of one that runs already; it ends in /v1


@dataclass(frozen=True)
class ResolvedJob:
    """An environment, an invocation, and their place in the queue."""

    queue: str | None  # None if the user's own file names it
    priority: str | None
    environment: JobEnvironment
    invocation: Invocation


def resolve(spec: JobSpec) -> ResolvedJob:
    """Divide a spec, whose preset has been expanded, into its environment and its invocation."""
    environment = JobEnvironment(
        image=spec.image,
        roles=_roles(spec),
        segments=_segments(spec),
        setup=spec.setup,
        requirements=spec.requirements,
        venv=spec.venv,
        mounts=tuple(spec.mount),
        pvc=spec.pvc,
        patch=spec.patch,
        tolerate=tuple(spec.tolerate),
        pull_secrets=tuple(spec.pull_secret),
        graph=spec.server_file(),
        sandbox=spec.sandbox or bool(spec.sandbox_image),
        sandbox_image=spec.sandbox_image,
    )
    invocation = Invocation(
        command=spec.command,
        code=spec.code,
        driver=spec.driver,
        env=spec.env,
        secrets=spec.secrets(),
        gym_url=spec.gym_url,
        timeout=spec.timeout,
        expect=spec.expect,
        scrape=spec.scrape,
        each_worker=spec.runs_on_each_worker(),
        server_url=_base_url(spec.serve_url) if spec.serve_url else None,
    )
    return ResolvedJob(spec.queue, spec.priority, environment, invocation)


def ray_variables(job: ResolvedJob, role: str) -> dict[str, str]:
    """What Ray and the command are told on the machines of a role, whichever backend starts them."""
    worker = job.environment.role(WORKER)
    values = {
        "DEVKIT_WORKERS": str(worker.pods),
        "DEVKIT_GPUS_PER_WORKER": str(worker.gpus),
        "RAY_AUTH_SKIP_METRICS": "1",  # each job has its own token, so Prometheus could never log in
        "RAY_enable_worker_prestart": "0",  # a job's processes have its own environment, so none is reused
        "RAY_DEDUP_LOGS": "0",  # it would swallow metrics that look alike
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # or the GPUs stay held for 30 s after the end
        # These two are for a driver that hands its whole environment on to Ray, as NeMo-RL does.
        "RAY_OVERRIDE_JOB_RUNTIME_ENV": "1",  # or Ray refuses the variables that it has set itself
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # or an empty CUDA_VISIBLE_DEVICES reaches every actor
    }
    if job.invocation.gym_url:
        values["DEVKIT_GYM_URL"] = job.invocation.gym_url
    if role == WORKER:
        values["RAY_OVERRIDE_RESOURCES"] = '{"devkit-worker": 1}'
        if worker.cpus and not job.invocation.driver:
            values["OMP_NUM_THREADS"] = str(worker.whole_cpus)  # Ray's default is 1
    return values


def _roles(spec: JobSpec) -> tuple[Role, ...]:
    workers, gpus = spec.shape()
    least_cpus = presets.least_cpus(spec)
    worker = Role(WORKER, pods=workers, gpus=gpus, cpus=spec.cpus, memory=spec.memory, least_cpus=least_cpus)
    roles = [Role(HEAD), worker]
    if spec.gym:
        roles.append(Role(GYM, service=Service(spec.gym, spec.gym_port)))
    if spec.server_file():
        roles.append(Role(SERVE))  # it only watches the server's pods
    elif spec.serve:
        roles.append(Role(SERVE, gpus=spec.serve_gpus, service=Service(spec.serve, spec.serve_port)))
    return tuple(roles)


def _base_url(url: str) -> str:
    """OpenAI's API is at /v1, unless the URL has another path."""
    url = url.rstrip("/")
    return url if url.count("/") > 2 else f"{url}/v1"


def _segments(spec: JobSpec) -> Segments | None:
    if not spec.segment_size:
        return None
    topology, _, level = (spec.topology or DEFAULT_TOPOLOGY).partition(":")
    return Segments(spec.segment_size, topology, level)
