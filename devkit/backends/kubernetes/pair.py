"""A trainer and its Gym: two Ray clusters that start as one gang, find each other, and end together."""

from devkit.backends.kubernetes import patches, raypods
from devkit.backends.kubernetes.raypods import AGENT, Job
from devkit.clusters import builders
from devkit.core.objects import GYM_LABEL, Obj
from devkit.jobs.places import INPUTS
from devkit.queues.gangs import DEFAULT_CLASS, POD_GROUP_ANNOTATION, SKIP_GROUPER_ANNOTATION, members_of

REASON_ANNOTATION = "devkit.dev/pair-ended"  # a watcher leaves it on the RayJob
WATCHER = "peer-watcher"
_GYM_MEMORY = "2Gi"


def gym_name(run: str) -> str:
    return f"{run}-gym"


def registry_name(run: str) -> str:
    return f"nemo-rl-endpoints-{run}"


def join(job: Job, trainer: Obj) -> list[Obj]:
    """Make `trainer` one half of a pair, in place, and return the Gym and the PodGroup that they share."""
    gym = _gym(job, trainer)
    # KAI needs PodGroups' names to be unique across namespaces, and an access list needs the queue in them.
    group = f"{job.name}-pair-{job.namespace}.{job.spec.queue}"
    halves = [f"rayjobs/{job.name}", gym_name(job.name)]
    found_at = f"http://{gym_name(job.name)}-head-svc:{job.spec.gym_port}"
    shared = raypods.variables({"JOB_ID": job.name, "TRAINER_CLUSTER_NAME": halves[0]})
    for workload, (own, peer) in ((trainer, halves), (gym, halves[::-1])):
        workload["metadata"]["annotations"] = {SKIP_GROUPER_ANNOTATION: "true"}
        members = members_of(workload)
        for member in members:
            member.template["metadata"].setdefault("annotations", {})[POD_GROUP_ANNOTATION] = group
            member.spec.setdefault("serviceAccountName", job.companion)
            ray = member.spec["containers"][0]
            own_env = ray["env"] if isinstance(ray.get("env"), list) else []
            ray["env"] = [*own_env, *shared, *raypods.variables({"DEVKIT_GYM_URL": found_at})]
        members[0].spec["containers"].append(
            {
                "name": WATCHER,
                "image": members[0].spec["containers"][0].get("image"),
                "command": [*AGENT, "watcher"],
                "env": [*shared, *raypods.variables({"SELF_CLUSTER_NAME": own, "PEER_CLUSTER_NAME": peer})],
                "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
                "volumeMounts": [{"name": "devkit-job", "mountPath": INPUTS}],
            }
        )
    size = sum(member.minimum for workload in (trainer, gym) for member in members_of(workload))
    pod_group = builders.pod_group(
        group, job.namespace, str(job.spec.queue), size, priority=job.spec.priority or DEFAULT_CLASS
    )
    pod_group["metadata"]["labels"][builders.GROUP_LABEL] = job.name  # its own name may be too long for one
    return [pod_group, gym]


def rules(job: Job) -> list[Obj]:
    """What the pair's pods may do. No rule can name the trainer's cluster: KubeRay makes that name up."""

    def rule(group: str, resource: str, verbs: str, name: str | None = None) -> Obj:
        only = {"resourceNames": [name]} if name else {}
        return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split(), **only}

    return [
        rule("", "configmaps", "get watch create patch delete", registry_name(job.name)),
        rule("ray.io", "rayjobs", "get watch patch", job.name),
        rule("ray.io", "rayclusters", "watch delete", gym_name(job.name)),
        rule("ray.io", "rayclusters", "get"),
        # NeMo-RL's own client creates the map with POST, which a Role cannot limit to one name.
        *([rule("", "configmaps", "create")] if job.spec.preset == "nemo-rl-grpo" else []),
    ]


def _gym(job: Job, trainer: Obj) -> Obj:
    """A head with no workers and no GPU. Its name is fixed, so it queues again beside a retried trainer."""
    template = raypods.template(job, "head")
    template["metadata"]["labels"][GYM_LABEL] = "true"
    container = template["spec"]["containers"][0]
    container["command"] = [f"{container['command'][0]} && ({' '.join(AGENT)} gym &)"]
    container["resources"]["requests"]["memory"] = _GYM_MEMORY
    ours = trainer["spec"]["rayClusterSpec"]
    options = {
        key: value for key, value in ours["headGroupSpec"]["rayStartParams"].items() if key != "num-cpus"
    }
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": trainer["metadata"] | {"name": gym_name(job.name)},
        "spec": {
            **{key: ours[key] for key in ("rayVersion", "authOptions")},
            "headGroupSpec": {
                "rayStartParams": options,
                "template": patches.apply(template, job.inputs.patches, "gym"),
            },
        },
    }
