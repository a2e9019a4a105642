"""The shapes of the specs of KubeRay's kinds, as of KubeRay 1.6."""

from devkit.lint.podschemas import COUNT, INTEGER, LABELS, POSITIVE, REQUIREMENTS, TEMPLATE, TEXTS
from devkit.lint.shapes import ListOf, Shape, boolean, closed, number, one_of, text

_MANAGER = one_of("ray.io/kuberay-operator", "kueue.x-k8s.io/multikueue")

_GROUP: dict[str, Shape] = {
    "template": TEMPLATE,
    "rayStartParams": TEXTS,
    "resources": TEXTS,
    "labels": LABELS,
}
_WORKERS = closed(
    {
        **_GROUP,
        **dict.fromkeys(
            ["replicas", "minReplicas", "maxReplicas", "numOfHosts", "idleTimeoutSeconds"], COUNT
        ),
        "groupName": text,
        "suspend": boolean,
    },
    "scaleStrategy",
    required=("groupName", "template"),
)
_AUTOSCALER = closed(
    {
        "resources": REQUIREMENTS,
        "version": one_of("v1", "v2"),
        "upscalingMode": one_of("Default", "Aggressive", "Conservative"),
        "idleTimeoutSeconds": COUNT,
    },
    "env envFrom image imagePullPolicy securityContext volumeMounts",
)
_CREDENTIAL = closed({"value": text}, "valueFrom")
_FAULT_TOLERANCE = closed(
    {
        **dict.fromkeys(["redisAddress", "externalStorageNamespace"], text),
        **dict.fromkeys(["redisUsername", "redisPassword"], _CREDENTIAL),
    },
    required=("redisAddress",),
)
RAY_CLUSTER = closed(
    {
        "headGroupSpec": closed(_GROUP, "headService enableIngress serviceType", required=("template",)),
        "workerGroupSpecs": ListOf(_WORKERS),
        "rayVersion": text,
        "enableInTreeAutoscaling": boolean,
        "autoscalerOptions": _AUTOSCALER,
        "authOptions": closed(
            {"mode": one_of("token", "disabled"), "enableK8sTokenAuth": boolean, "secretName": text}
        ),
        "gcsFaultToleranceOptions": _FAULT_TOLERANCE,
        "upgradeStrategy": closed({"type": one_of("Recreate", "None")}),
        "headServiceAnnotations": TEXTS,
        "managedBy": _MANAGER,
        "suspend": boolean,
    },
    required=("headGroupSpec",),
)

_POLICY = one_of("DeleteWorkers", "DeleteCluster", "DeleteSelf", "DeleteNone")
_CONDITION = closed(
    {"jobStatus": one_of("SUCCEEDED", "FAILED"), "jobDeploymentStatus": one_of("Failed"), "ttlSeconds": COUNT}
)
_DELETION_RULE = closed({"policy": _POLICY, "condition": _CONDITION}, required=("policy", "condition"))
_DELETION = closed(
    {
        **dict.fromkeys(["onSuccess", "onFailure"], closed({"policy": _POLICY}, required=("policy",))),
        "deletionRules": ListOf(_DELETION_RULE),
    }
)
RAY_JOB = closed(
    {
        **dict.fromkeys(["entrypoint", "entrypointResources", "runtimeEnvYAML", "jobId"], text),
        **dict.fromkeys(["entrypointNumCpus", "entrypointNumGpus"], number(0)),
        **dict.fromkeys(["backoffLimit", "ttlSecondsAfterFinished"], COUNT),
        **dict.fromkeys(["activeDeadlineSeconds", "preRunningDeadlineSeconds"], POSITIVE),
        **dict.fromkeys(["shutdownAfterJobFinishes", "suspend"], boolean),
        **dict.fromkeys(["clusterSelector", "metadata"], TEXTS),
        "submissionMode": one_of("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"),
        "rayClusterSpec": RAY_CLUSTER,
        "submitterPodTemplate": TEMPLATE,
        "submitterConfig": closed({"backoffLimit": INTEGER}),
        "deletionStrategy": _DELETION,
        "managedBy": _MANAGER,
    }
)

_UPGRADE_TYPE = one_of("NewCluster", "NewClusterWithIncrementalUpgrade", "None")
RAY_SERVICE = closed(
    {
        "rayClusterConfig": RAY_CLUSTER,
        "serveConfigV2": text,
        "rayClusterDeletionDelaySeconds": COUNT,
        "upgradeStrategy": closed({"type": _UPGRADE_TYPE}, "clusterUpgradeOptions"),
        "excludeHeadPodFromServeSvc": boolean,
        "managedBy": _MANAGER,
    },
    "serveService deploymentUnhealthySecondThreshold serviceUnhealthySecondThreshold",
    required=("rayClusterConfig",),
)
