"""Submitting a job. Everything that can be refused is refused before anything is created."""

import contextlib
import math
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from devkit.backends.kubernetes import admission, inputs, otel, rayjob, sharing
from devkit.backends.kubernetes.raypods import Job
from devkit.clusters.cluster import Cluster
from devkit.clusters.profile import Profile
from devkit.core import documents, mounts, paths
from devkit.core.errors import DevkitError, UsageError
from devkit.core.manifests import Manifest
from devkit.core.names import check_name
from devkit.core.objects import QUEUE_LABEL, Obj, dig, name_of
from devkit.core.progress import Progress
from devkit.jobs import presets
from devkit.jobs.run import SAVED, Record, Run
from devkit.jobs.spec import LONGEST_NAME, JobSpec
from devkit.queues.gangs import gang_of


@dataclass(frozen=True)
class Draft:
    asked: JobSpec
    job: Job
    objects: list[Obj]  # the RayJob is the first

    def manifests(self) -> list[Manifest]:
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
    original = inputs.own_rayjob(Path(asked.file)) if asked.file else None
    theirs = dig(original, "metadata", default={})
    given = asked.name or (None if stem else theirs.get("name"))
    name = check_name(
        given or _fresh_name(stem or theirs.get("generateName"), asked), "job", longest=LONGEST_NAME
    )
    spec = otel.passed_on(presets.expand(asked.model_copy(update={"name": name})), name)
    if not spec.command and not spec.file:
        raise UsageError(
            "there is nothing to run", fix="give a command after `--`, or --preset, --job, -f or --from"
        )
    if not spec.queue and not dig(theirs, "labels", QUEUE_LABEL):
        raise UsageError(
            "the job has no queue", fix="pass --queue, such as team-a, or set `queue` in devkit.yaml"
        )
    if not (spec.file or spec.image or profile.image):
        raise UsageError(
            "this cluster has no workload image", fix="pass --image, or set `image` in devkit.yaml"
        )
    read = inputs.read(spec, profile)
    read = replace(read, rayjob=original, patches=[*read.patches, *patches])
    job = Job(name, spec.namespace or theirs.get("namespace") or namespace, spec, read, profile)
    return Draft(asked, job, rayjob.build(job))


def submit(cluster: Cluster, drafted: Draft, progress: Progress) -> Run:
    admission.check(cluster, drafted.job, drafted.manifests(), progress)
    shared = sharing.warnings(drafted.job, drafted.objects[0])
    for note in [*_notes(drafted.job), *otel.caveats(drafted.job), *shared]:
        progress.note(note)
    run = Run.create(_record(cluster, drafted), _files(drafted))
    first, *companions = drafted.objects
    created = None
    try:
        created = cluster.kube.create(first)
        run.save(replace(run.record, uid=created["metadata"]["uid"]))
        owner = {key: first[key] for key in ("apiVersion", "kind")} | {
            "name": run.name,
            "uid": run.record.uid,
        }
        for obj in [*otel.secrets(drafted.job), *companions]:
            cluster.kube.apply(obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner]}})
    except BaseException:
        with contextlib.suppress(DevkitError):
            if created:
                cluster.kube.delete("RayJob", name_of(first), drafted.job.namespace)
        paths.remove_tree(run.folder)
        raise
    return run


def _fresh_name(stem: str | None, spec: JobSpec) -> str:
    script = next((Path(word).stem for word in spec.command if word.endswith((".py", ".sh"))), "job")
    words = re.findall("[a-z0-9]+", re.sub("-[0-9a-f]{4}$", "", stem or spec.preset or script).lower())
    words = words if words and words[0][0].isalpha() else ["job", *words]
    return f"{'-'.join(words)[:30].rstrip('-')}-{secrets.token_hex(2)}"


def _notes(job: Job) -> list[str]:
    notes = [
        f"{name} is saved with the run and visible in the cluster; --secret passes a secret by reference"
        for name in job.spec.env
        if re.search("(HF_TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)", name)
    ]
    if dig(job.inputs.rayjob, "spec", "shutdownAfterJobFinishes") is False:
        notes.append("shutdownAfterJobFinishes is false, so the GPUs stay held until you delete the RayJob")
    if packed := job.inputs.files.get(SAVED["code"]):
        notes.append(f"Sending {job.spec.code} with the job ({math.ceil(len(packed) / 1024)} KiB)")
    if job.report_to:
        lost = "" if job.spec.pvc else ", and without --pvc an eviction loses the checkpoints"
        notes.append(
            f"Pods here cannot reach the run's folder: if you detach, only the log's tail is kept{lost}"
        )
    return notes


def _record(cluster: Cluster, drafted: Draft) -> Record:
    asked, gang = drafted.asked, gang_of(drafted.objects[0])
    folders = {
        key: str(Path(path).expanduser().absolute())
        for key in ("code", "venv")
        if (path := getattr(asked, key))
    }
    lent = [f"{folder}:{path}" for path, folder in mounts.parse(asked.mount).items()]
    return Record(
        name=drafted.job.name,
        namespace=drafted.job.namespace,
        queue=gang.queue,
        spec=asked.model_dump(exclude_defaults=True) | folders | ({"mount": lent} if lent else {}),
        expect=drafted.job.spec.expect,
        gpus=gang.total(),
        simulated_gpus=cluster.profile.simulated_gpus,
        cluster=cluster.local.name if cluster.local else None,
        context=None if cluster.local else cluster.name,
    )


def _files(drafted: Draft) -> dict[str, str | bytes]:
    read = drafted.job.inputs
    copies: dict[str, str | bytes] = {
        name: data for name, data in read.files.items() if name in SAVED.values()
    }
    if drafted.asked.patch:
        copies[SAVED["patch"]] = documents.dump(*read.patches)
    if read.rayjob:
        copies[SAVED["file"]] = documents.dump(read.rayjob)
    return {"manifest.yaml": documents.dump(*drafted.objects)} | {f"inputs/{n}": c for n, c in copies.items()}
