"""Kyverno's admission controller on the embedded cluster, as a process with its chart's rights."""

from devkit.core import pins, threads
from devkit.core.objects import Obj, dig, name_of
from devkit.providers.embedded.node.layout import CONFIG
from devkit.providers.embedded.processes import Process, service_account
from devkit.system.api import ApiError
from devkit.system.cache import addons
from devkit.system.kube import Kube

_NAMESPACE, _ACCOUNT, _PORT = "kyverno", "kyverno-admission-controller", 9443
_BUILD = "devkit.dev/build"
# By default Kyverno ignores these kinds, but each is a way into a queue.
_UNFILTERED = ("[Binding,*,*]", "[Pod/binding,*,*]", "[ReplicaSet,*,*]", "[ReplicaSet/?*,*,*]")


def process() -> Process:
    """How the node runs Kyverno. It calls only the API server: tracing, metrics and Sigstore are off."""
    secret = f"kyverno-svc.{_NAMESPACE}.svc.kyverno-tls"
    return Process(
        "kyverno",
        pins.go_version(pins.KYVERNO, "kyverno.mod"),
        f"kyverno/bin/kyverno --kubeconfig {CONFIG}/kyverno.kubeconfig --serverIP 127.0.0.1:{_PORT}"
        f" --webhookServerHost 127.0.0.1 --webhookServerPort {_PORT} --tlsKeyAlgorithm ECDSA"
        f" --caSecretName {secret}-ca --tlsSecretName {secret}-pair"
        f" --backgroundServiceAccountName {service_account(_NAMESPACE, 'kyverno-background-controller')[0]}"
        " --disableMetrics --controllerRuntimeMetricsAddress 0 --enableTracing=false --enableTuf=false"
        " --admissionReports=false --autoMemLimitEnabled=false --disableLogColor",
        address=f"127.0.0.1:{_PORT}",
        user=service_account(_NAMESPACE, _ACCOUNT),
        env={
            "KYVERNO_NAMESPACE": _NAMESPACE,
            "KYVERNO_SERVICEACCOUNT_NAME": _ACCOUNT,
            "KYVERNO_DEPLOYMENT": _ACCOUNT,
            "KYVERNO_POD_NAME": _ACCOUNT,
            "INIT_CONFIG": "kyverno",
            "METRICS_CONFIG": "kyverno-metrics",
        },
    )


def install(kube: Kube) -> None:
    """Apply what its chart would, less the pods. The namespace remembers which build that was."""
    build = addons.kyverno().path.name
    if dig(kube.find("Namespace", _NAMESPACE), "metadata", "annotations", _BUILD) == build:
        return
    objects = [obj for obj in addons.kyverno_objects() if obj["kind"] not in ("Deployment", "Service")]
    namespace, *rest = objects
    kube.apply(namespace)
    threads.map_all(kube.apply, [_unfiltered(obj) for obj in rest], at_once=4)
    for obj in rest:
        if obj["kind"] == "CustomResourceDefinition":
            kube.wait_established(name_of(obj))
    kube.patch("Namespace", _NAMESPACE, merge={"metadata": {"annotations": {_BUILD: build}}})


def serves(kube: Kube) -> bool:
    """Whether it refuses a bad policy. Its port opens earlier, before it has a certificate or a webhook."""
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    spec = {"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": "("}]}
    broken = {"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "spec": spec}
    try:
        kube.create(broken | {"metadata": {"name": "devkit-probe"}}, dry_run=True)
    except ApiError as error:
        return "denied the request" in error.problem
    return False


def unhook(kube: Kube) -> None:
    """Delete its webhooks. With the process gone, they would refuse every request that they cover."""
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        labels = "webhook.kyverno.io/managed-by=kyverno"
        kube.delete_all(f"admissionregistration.k8s.io/v1/{kind}", None, labels=labels)


def _unfiltered(obj: Obj) -> Obj:
    if filters := dig(obj, "data", "resourceFilters"):
        obj["data"]["resourceFilters"] = " ".join(word for word in filters.split() if word not in _UNFILTERED)
    return obj
