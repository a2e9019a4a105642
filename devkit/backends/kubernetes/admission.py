"""Reasons to refuse a job that would otherwise hold GPUs and fail, or wait for ever."""

import contextlib

from devkit import lint
from devkit.backends.kubernetes import otel
from devkit.backends.kubernetes.raypods import Job
from devkit.clusters.cluster import Cluster
from devkit.clusters.local import LocalCluster
from devkit.clusters.profile import WORKLOAD_IMAGE
from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.core.imagenames import ImageName
from devkit.core.manifests import Manifest
from devkit.core.names import suggest
from devkit.core.objects import Obj, dig, name_of
from devkit.core.progress import Progress
from devkit.jobs.run import name_taken
from devkit.jobs.spec import DEFAULT_TOPOLOGY
from devkit.lint.live import for_lint
from devkit.providers.embedded.imagecache import fetch
from devkit.queues.gangs import RAY_KINDS, members_of
from devkit.system.api import ApiError, Conflict, Forbidden, NotFound
from devkit.system.kube import Kube


def check(cluster: Cluster, job: Job, manifests: list[Manifest], progress: Progress) -> None:
    if (folder := paths.runs_dir() / job.name).exists():
        raise name_taken(job.name, f"by the run in {folder}")
    check_offline(manifests, progress, for_lint(cluster))
    if not cluster.profile.pulls_images:
        _check_images(manifests, cluster.profile.image)
    with contextlib.suppress(Forbidden):  # a user may be allowed to use what they may not read
        _check_references(cluster.kube, job)
    for obj in [*(manifest.obj for manifest in manifests), *otel.secrets(job)]:
        _ask_the_server(cluster.kube, obj)
    if cluster.local and cluster.local.provider == "embedded":
        _pull_images(cluster.local, manifests, progress)


def check_offline(
    manifests: list[Manifest], progress: Progress, cluster: lint.ClusterObjects | None = None
) -> None:
    for finding in sorted(lint.lint(manifests, cluster), key=lambda finding: finding.severity):
        place = f"{finding.file}:{finding.line}: " if finding.line else ""
        if finding.severity == "error":
            raise UsageError(place + finding.message, fix=finding.fix)
        progress.note(f"{place}{finding.message}; {finding.fix}")


def _pods(manifests: list[Manifest]) -> list[Obj]:
    workloads = [manifest.obj for manifest in manifests if manifest.obj["kind"] in RAY_KINDS]
    return [member.spec for workload in workloads for member in members_of(workload)]


def _images(pods: list[Obj]) -> list[str]:
    containers = [one for pod in pods for one in [*pod["containers"], *(pod.get("initContainers") or [])]]
    return sorted({str(container.get("image")) for container in containers})


def _check_images(manifests: list[Manifest], only: str | None) -> None:
    """For an embedded cluster that an earlier devkit started."""
    for image in _images(_pods(manifests)):
        if image != only:
            raise UsageError(
                f"this cluster cannot run the image {image}, only {only}",
                fix="run `devkit up`, after which it runs any image",
            )


def _pull_images(local: LocalCluster, manifests: list[Manifest], progress: Progress) -> None:
    """Pull now, where the user sees it and no GPU waits. The kubelet pulls for pods that bring a login."""
    pods = [pod for pod in _pods(manifests) if not pod.get("imagePullSecrets")]
    for image in _images(pods):
        if image != WORKLOAD_IMAGE:
            fetch.newest(ImageName.parse(image), progress, mirror=local.mirror)


def _check_references(kube: Kube, job: Job) -> None:
    where = f"in the namespace {job.namespace}"
    if job.spec.pvc and not kube.find("PersistentVolumeClaim", job.spec.pvc, job.namespace):
        raise UsageError(f"there is no PersistentVolumeClaim {job.spec.pvc!r} {where}", fix="create it first")
    if job.spec.segment_size:
        name, _, level = (job.spec.topology or DEFAULT_TOPOLOGY).partition(":")
        known = {name_of(topology): topology["spec"]["levels"] for topology in kube.list("Topology")}
        if name not in known:
            raise UsageError(f"there is no Topology {name!r}", fix=suggest(name, known))
        if level not in (levels := [entry["nodeLabel"] for entry in known[name]]):
            raise UsageError(f"the Topology {name!r} has no level {level!r}", fix=suggest(level, levels))
        if not any(kube.each("Node", labels=level)):
            raise UsageError(f"no node has the label {level}", fix="label the nodes, or name another level")
    for name, _, key in job.spec.secrets():
        if name == otel.secret_name(job.name):  # it is made with the job
            continue
        if not (secret := kube.find("Secret", name, job.namespace)):
            raise UsageError(
                f"there is no Secret {name!r} {where}",
                fix=f"create it: kubectl create secret generic {name} --from-literal={key or 'KEY'}=VALUE",
            )
        if key and key not in (keys := dig(secret, "data", default={})):
            raise UsageError(f"the Secret {name!r} has no key {key!r}", fix=suggest(key, keys))


def _ask_the_server(kube: Kube, obj: Obj) -> None:
    """A dry run meets the schemas, the user's rights and the cluster's policies."""
    try:
        kube.create(obj, dry_run=True)
    except Conflict as error:
        raise name_taken(name_of(obj), f"by a {obj['kind']} in the cluster") from error
    except ApiError as error:
        if obj["kind"] == "RoleBinding" and isinstance(error, NotFound):  # its Role was only a dry run
            return
        if error.status in (400, 404, 422):
            raise UsageError(f"the cluster refuses the job: {error.problem}", fix=error.fix) from error
        raise
