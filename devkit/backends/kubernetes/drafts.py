"""From a job's description to its manifests, and from there to manifests that suit one namespace."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from devkit.backends.kubernetes import hostsettings, inputs, otel, ownfile, rayjob, raypods, sequence, strict
from devkit.backends.kubernetes.hostsettings import HostSettings
from devkit.backends.kubernetes.raypods import AGENT, Job, RolePods
from devkit.clusters.profile import Profile
from devkit.core.errors import UsageError
from devkit.core.manifests import Manifest
from devkit.core.names import check_name
from devkit.core.objects import QUEUE_LABEL, Obj, dig
from devkit.core.progress import Progress
from devkit.jobs import configs, presets
from devkit.jobs.spec import LONGEST_NAME, JobSpec
from devkit.system.api import ApiError
from devkit.system.kube import Kube


@dataclass(frozen=True)
class Draft:
    """A job's manifests, before any has been sent."""

    asked: JobSpec  # as the user gave it, to be saved; the manifests are built from `job`
    job: Job
    objects: list[Obj]
    pods: list[RolePods] = field(default_factory=list)
    host: HostSettings = field(default_factory=HostSettings)
    left_out: list[Obj] = field(default_factory=list)  # of the user's own file
    patches: Sequence[Obj] = ()  # the caller's, besides the user's

    @property
    def rayjob(self) -> Obj:
        (found,) = (obj for obj in self.objects if obj["kind"] == "RayJob")
        return found

    @property
    def companions(self) -> list[Obj]:
        """The objects that come with the RayJob, less the Secrets."""
        return [obj for obj in self.objects if obj["kind"] != "RayJob"]

    @property
    def secrets(self) -> list[Obj]:
        """They are sent to the cluster, and never printed or saved."""
        return [
            *otel.secrets(self.job),
            *hostsettings.secrets(self.job, self.host),
            *ownfile.secrets(self.job),
        ]

    @property
    def gpus(self) -> float:
        """What the pods of all its roles take from the queue."""
        pods = self.pods or raypods.pods_of(self.rayjob)
        return round(sum(role_pods.gpus for role_pods in pods), 6)

    def manifests(self) -> list[Manifest]:
        """The objects as lint takes them."""
        return [Manifest(obj, self.asked.file or self.job.name) for obj in self.objects]

    def of(self, job: Job) -> "Draft":
        """The same draft, of a job that differs in what needs no file to be read again."""
        built = rayjob.assemble(job)
        return replace(self, job=job, objects=built.in_order(), pods=built.pods)

    def on(self, profile: Profile) -> "Draft":
        """The same job, drafted anew for another profile."""
        job = self.job
        named = self.asked.model_copy(update={"name": job.name})
        again = draft(
            named, profile, job.namespace, patches=self.patches, as_warm_cluster=job.is_warm_cluster
        )
        return replace(again.of(replace(again.job, rules=job.rules)), asked=self.asked)


def draft(
    asked: JobSpec,
    profile: Profile,
    namespace: str = "default",
    *,
    stem: str | None = None,
    patches: Sequence[Obj] = (),
    as_warm_cluster: bool = False,
) -> Draft:
    """The job's manifests, made with no cluster. `stem` begins the name of a job that has none."""
    asked.check()
    own = ownfile.read(Path(asked.file)) if asked.file else None
    own_metadata = dig(own.rayjob, "metadata", default={}) if own else {}
    name = _choose_name(asked, own_metadata, stem)
    spec = asked.model_copy(update={"name": name})
    config_path, config = (configs.read(spec.config) if spec.config else None) or (spec.config, None)
    spec = presets.expand(spec.model_copy(update={"config": config_path}))
    _check_complete(spec, own_metadata, profile)
    earlier = sequence.earlier_checkpoints(spec, profile)
    if earlier and not spec.pvc:
        spec = spec.model_copy(update={"pvc": earlier.pvc})
    if as_warm_cluster:
        spec, earlier = _as_warm_cluster(spec), None
    host = hostsettings.read(spec) if profile.runs_path else HostSettings()
    spec = hostsettings.passed_on(otel.passed_on(spec, name), host)

    read = inputs.read(spec, profile, config)
    read = replace(read, patches=[*read.patches, *patches], saved=host.files, earlier=earlier)
    if own:
        read = replace(read, rayjob=own.rayjob, companions=own.companions)
    job = Job(
        name=name,
        namespace=spec.namespace or own_metadata.get("namespace") or namespace,
        spec=spec,
        inputs=read,
        profile=profile,
        is_warm_cluster=as_warm_cluster,
    )
    return Draft(asked, job, [], host=host, left_out=own.left_out if own else [], patches=patches).of(job)


def fitted(kube: Kube, drafted: Draft, progress: Progress) -> tuple[Draft, UsageError | None]:
    """Change the draft until its namespace would admit its pods. If that cannot be done, also say why."""
    rules = replace(drafted.job.rules, pull_secrets=strict.pull_secrets(kube, drafted.job.namespace))
    drafted = drafted.of(replace(drafted.job, rules=rules))
    if _kuberay_refuses_our_token(kube, drafted):
        drafted = drafted.of(replace(drafted.job, rules=replace(rules, has_tokens=False)))
    while words := strict.refusal(kube, drafted.job, drafted.rayjob, drafted.pods):
        job = drafted.job
        lends_folders = job.inputs.folders or job.inputs.workdir
        if "hostPath" in words and job.profile.runs_path and not lends_folders:
            progress.note(
                "The namespace lets no pod have a folder of the host, so this runs as on another cluster"
            )
            drafted = drafted.on(job.profile.without_the_host())
        elif remedy := strict.remedy(kube, job, drafted.pods, words):
            progress.note(remedy[1])
            drafted = drafted.of(replace(job, rules=remedy[0]))
        else:
            return drafted, strict.as_error(words, job)
    drafted = drafted.of(ownfile.around_what_exists(kube, drafted.job, progress))
    return drafted, None


def _kuberay_refuses_our_token(kube: Kube, drafted: Draft) -> bool:
    """A RayJob of the user's own may have been written for a KubeRay that has no tokens yet."""
    own = drafted.job.inputs.rayjob
    if not own or dig(own, "spec", "rayClusterSpec", "authOptions"):
        return False
    try:
        kube.create(drafted.rayjob, dry_run=True)
    except ApiError as error:
        return "unknown field" in error.problem and "authOptions" in error.problem
    return False


def _as_warm_cluster(spec: JobSpec) -> JobSpec:
    """The same environment, with the command that serves runs."""
    only_a_runs: Obj = {"expect": [], "scrape": [], "timeout": None, "each_worker": False, "serve_url": None}
    return spec.model_copy(update={"command": [*AGENT, "warm"], **only_a_runs})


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
    spec.check_has_a_command()
    if not spec.queue and not dig(own_metadata, "labels", QUEUE_LABEL):
        raise UsageError(
            "the job has no queue", fix="pass --queue, such as team-a, or set `queue` in devkit.yaml"
        )
    if not (spec.file or spec.image or profile.image):
        raise UsageError(
            "this cluster has no workload image", fix="pass --image, or set `image` in devkit.yaml"
        )
