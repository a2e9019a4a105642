"""Submitting a job. Everything that can be refused is refused before anything is created."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from devkit.backends.kubernetes import admission, creation, inputs, otel, ownership, rayjob, raypods, sharing
from devkit.backends.kubernetes.raypods import Job, RolePods
from devkit.clusters.cluster import Cluster
from devkit.clusters.profile import Profile
from devkit.core import documents
from devkit.core.errors import UsageError
from devkit.core.manifests import Manifest
from devkit.core.names import check_name
from devkit.core.objects import QUEUE_LABEL, Obj, dig
from devkit.core.progress import Progress
from devkit.jobs import presets
from devkit.jobs.run import KUBERNETES, Record, Run
from devkit.jobs.spec import LONGEST_NAME, SAVED, JobSpec

_LOOKS_SECRET = re.compile("HF_TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY")


@dataclass(frozen=True)
class Draft:
    """A job's manifests, before any has been sent."""

    asked: JobSpec  # as the user gave it, to be saved; the manifests are built from `job`
    job: Job
    objects: list[Obj]
    pods: list[RolePods] = field(default_factory=list)

    @property
    def rayjob(self) -> Obj:
        (found,) = (obj for obj in self.objects if obj["kind"] == "RayJob")
        return found

    @property
    def companions(self) -> list[Obj]:
        """The objects that the RayJob will own."""
        return [obj for obj in self.objects if obj["kind"] != "RayJob"]

    @property
    def gpus(self) -> float:
        """What the pods of all its roles take from the queue."""
        pods = self.pods or raypods.pods_of(self.rayjob)
        return round(sum(role_pods.gpus for role_pods in pods), 6)

    def manifests(self) -> list[Manifest]:
        """The objects as lint takes them."""
        return [Manifest(obj, self.asked.file or self.job.name) for obj in self.objects]


def draft(
    asked: JobSpec,
    profile: Profile,
    namespace: str = "default",
    *,
    stem: str | None = None,
    patches: Sequence[Obj] = (),
) -> Draft:
    """The job's manifests, made with no cluster. `stem` begins the name of a job that has none."""
    asked.check()
    own_rayjob = inputs.own_rayjob(Path(asked.file)) if asked.file else None
    own_metadata = dig(own_rayjob, "metadata", default={})
    name = _choose_name(asked, own_metadata, stem)
    spec = presets.expand(asked.model_copy(update={"name": name}))
    spec = otel.passed_on(spec, name)
    _check_complete(spec, own_metadata, profile)
    read = inputs.read(spec, profile)
    job = Job(
        name=name,
        namespace=spec.namespace or own_metadata.get("namespace") or namespace,
        spec=spec,
        inputs=replace(read, rayjob=own_rayjob, patches=[*read.patches, *patches]),
        profile=profile,
    )
    built = rayjob.assemble(job)
    return Draft(asked, job, built.in_order(), built.pods)


def submit(cluster: Cluster, drafted: Draft, progress: Progress) -> Run:
    """Create the run's folder and the job's objects. It can be killed at any moment, and repeated."""
    job = drafted.job
    companions = [*otel.secrets(job), *drafted.companions]
    with ownership.submitting(job.name, progress):
        resumed = creation.take_over(cluster.kube, _record(cluster, drafted), companions)
        if resumed:
            progress.note(f"An earlier `submit` had started {job.name} before it was cut off")
            return resumed
        admission.check(cluster, job, drafted.manifests(), progress)
        for note in [*_notes(job), *otel.caveats(job), *sharing.warnings(job, drafted.rayjob)]:
            progress.note(note)
        record = _record(cluster, drafted)
        pods_are_other_users = cluster.profile.provider in ("kind", "nvkind")
        run = Run.create(record, _files(drafted, record), any_user_writes=pods_are_other_users)
        creation.create(cluster.kube, run, drafted.rayjob, companions)
    return run


def _choose_name(asked: JobSpec, own_metadata: Obj, stem: str | None) -> str:
    """A named job or a saved run may be submitted again and again, so it never takes its file's name."""
    if asked.name:
        name = asked.name
    elif own_metadata.get("name") and not stem:
        name = own_metadata["name"]
    else:
        name = asked.make_up_name(stem or own_metadata.get("generateName"))
    return check_name(name, "job", longest=LONGEST_NAME)


def _check_complete(spec: JobSpec, own_metadata: Obj, profile: Profile) -> None:
    if not spec.command and not spec.file:
        raise UsageError(
            "there is nothing to run", fix="give a command after `--`, or --preset, --job, -f or --from"
        )
    if not spec.queue and not dig(own_metadata, "labels", QUEUE_LABEL):
        raise UsageError(
            "the job has no queue", fix="pass --queue, such as team-a, or set `queue` in devkit.yaml"
        )
    if not (spec.file or spec.image or profile.image):
        raise UsageError(
            "this cluster has no workload image", fix="pass --image, or set `image` in devkit.yaml"
        )


def _notes(job: Job) -> list[str]:
    notes = [
        f"{name} is saved with the run and visible in the cluster; --secret passes a secret by reference"
        for name in job.invocation.env
        if _LOOKS_SECRET.search(name)
    ]
    if dig(job.inputs.rayjob, "spec", "shutdownAfterJobFinishes") is False:
        notes.append("shutdownAfterJobFinishes is false, so the GPUs stay held until you delete the RayJob")
    packed_code = job.inputs.files.get(SAVED["code"])
    if packed_code:
        notes.append(f"Sending {job.invocation.code} with the job ({math.ceil(len(packed_code) / 1024)} KiB)")
    if job.report_to:
        note = "Pods here cannot reach the run's folder: if you detach, only the log's tail is kept"
        if not job.environment.pvc:
            note += ", and without --pvc an eviction loses the checkpoints"
        notes.append(note)
    return notes


def _record(cluster: Cluster, drafted: Draft) -> Record:
    job = drafted.job
    return Record(
        name=job.name,
        namespace=job.namespace,
        queue=job.queue,
        spec=drafted.asked.to_saved(),
        expect=job.invocation.expect,
        gpus=drafted.gpus,
        simulated_gpus=cluster.profile.simulated_gpus,
        cluster=cluster.local.name if cluster.local else None,
        context=None if cluster.local else cluster.name,
        backend=KUBERNETES,
    )


def _files(drafted: Draft, record: Record) -> dict[str, str | bytes]:
    """What a new run's folder holds besides its record: the manifests, and copies of the user's files."""
    read = drafted.job.inputs
    objects = [creation.labelled(obj, record) for obj in drafted.objects]
    files: dict[str, str | bytes] = {"manifest.yaml": documents.dump(*objects)}
    for name, content in read.files.items():
        if name in SAVED.values():
            files[f"inputs/{name}"] = content
    if drafted.job.environment.patch:
        files[f"inputs/{SAVED['patch']}"] = documents.dump(*read.patches)
    if read.rayjob:
        files[f"inputs/{SAVED['file']}"] = documents.dump(read.rayjob)
    return files
