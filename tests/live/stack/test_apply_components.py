"""`apply` and `status` among other people's components, and under other people's logins."""

import json
import re
import sys
from pathlib import Path

import pytest

from devkit.clusters import builders
from devkit.clusters.cluster import Cluster
from devkit.clusters.profile import Profile
from devkit.core import documents, pins
from devkit.core.errors import TimedOut
from devkit.core.objects import SCHEDULER, name_of
from devkit.core.progress import Progress
from devkit.providers.embedded import tools
from devkit.stack import upstream
from devkit.stack.helmfile import Release
from devkit.system import clients, programs
from devkit.system.cache import golang, store
from tests.live.stack import charts
from tests.live.stack.charts import deployment, plain

NAMESPACE = "kuberay-system"


def write_chart(*objects):
    """A chart of these objects, and a values file that installs it in KubeRay's place."""
    Path("chart/templates").mkdir(parents=True, exist_ok=True)
    Path("chart/Chart.yaml").write_text("{apiVersion: v2, name: stand-in, version: 1.0.0}")
    Path("chart/templates/all.yaml").write_text(documents.dump(*objects))
    off = {"enabled": False}
    values = {"kuberay": {"chart": str(Path("chart").absolute())}, "kyverno": off, "prometheus": off}
    Path("values.yaml").write_text(documents.dump(values))
    return "--values", "values.yaml"


@pytest.fixture
def as_external(kube):
    """Take the profile away, as on a cluster that devkit did not make."""
    profile = Cluster.at(kube).profile
    kube.delete("ConfigMap", "devkit-profile", "devkit-system")
    yield
    kube.apply(profile.to_config_map())
    for namespace in (NAMESPACE, "default"):
        kube.delete_all("Deployment", namespace)


@pytest.fixture
def intern_token(kube):
    """The token of an account that has no rights of its own."""
    kube.apply(plain("ServiceAccount", "intern"))
    path = kube.path("ServiceAccount", "intern", "default")
    return kube.api.json("POST", f"{path}/token", body={"spec": {}})["status"]["token"]


def test_prod_leaves_others_components_alone_and_stores_the_image(
    apply, kube, as_external, log_in, intern_token
):
    result = apply(*write_chart(), "--image", "registry.example/ml/train:7", "--yes")

    assert {release["name"]: release["action"] for release in result["releases"]} == {
        "gpu-operator": "left alone",
        "kai-scheduler": "left alone",
        "kuberay-operator": "left alone",
        "devkit-base": "install",
        "devkit-monitoring": "install",
        "devkit-policy": "install",
    }
    assert kube.list("Queue") == []
    profile = Cluster.at(log_in({"token": intern_token})).profile
    assert profile == Profile(image="registry.example/ml/train:7")


@pytest.mark.full
def test_everyone_may_read_where_the_clusters_own_prometheus_is(apply, kube, log_in, intern_token):
    address = "http://thanos.observability:9090"
    apply("--only", "devkit-base", "--yes")
    config_map = plain("ConfigMap", "devkit-prometheus", data={"address": address})
    config_map["metadata"]["namespace"] = "devkit-system"
    kube.create(config_map)

    seen = Cluster.at(log_in({"token": intern_token})).profile.prometheus

    kube.delete("ConfigMap", "devkit-prometheus", "devkit-system")
    assert seen == address


@pytest.mark.full
def test_a_release_of_the_same_name_is_upgraded_only_when_named(apply, kube, tmp_path):
    def hook(setting):
        config_map = plain("ConfigMap", "hook", data={"config": f"one\n{setting}\n"})
        config_map["metadata"]["annotations"] = {"helm.sh/hook": "post-install,post-upgrade"}
        return config_map

    write_chart(
        plain("Secret", "login", stringData={"key": "old-secret"}), plain("ConfigMap", "gone"), hook("a")
    )
    helm = [clients.program("helm"), f"--kube-context={kube.api.context}", f"--namespace={NAMESPACE}"]
    argv = [*helm, "install", "kuberay-operator", "./chart", "--create-namespace"]
    programs.run(argv, timeout=60, env={"KUBECACHEDIR": tmp_path, "HELM_CACHE_HOME": tmp_path})
    operator = deployment("operator", {})
    values = write_chart(plain("Secret", "login", stringData={"key": "new-secret"}), operator, hook("b"))

    untouched = {release["name"]: release for release in apply(*values, "--dry-run")["releases"]}
    assert untouched["kuberay-operator"]["action"] == "left alone"

    named = apply(*values, "--only", "kuberay-operator", "--yes")
    assert {c["name"]: (c["action"], *c["details"]) for c in named["releases"][0]["changes"]} == {
        "login": ("change", "data.key: (hidden)"),
        "operator": ("add",),
        "hook": ("change", "data.config:", "  -a", "  +b"),
        "gone": ("remove",),
    }
    assert kube.get("Deployment", "operator", NAMESPACE)["status"]["availableReplicas"] == 1
    assert not kube.find("ConfigMap", "gone", NAMESPACE)

    now_ours = {release["name"]: release for release in apply(*values, "--dry-run")["releases"]}
    assert now_ours["kuberay-operator"]["action"] == "unchanged"
    kube.delete_all("Deployment", NAMESPACE)


@pytest.fixture
def kai_deployments():
    """The Deployments that KAI's operator makes, by the names in its own source and its chart's shard."""
    store.ensure([tools.stack(), golang.toolchain()], Progress())
    golang.fetch("KAI", ["mod", "download", pins.KAI])

    def named_in(file):
        source = (golang.source(pins.KAI) / "pkg/operator/operands" / file).read_text()
        return re.search(r'defaultResourceName\s*= "(.+)"', source)[1]

    services = ("admission", "binder", "pod_grouper", "pod_group_controller", "queue_controller")
    shard = (tools.stack().path / "kai-chart/templates/default-shard.yaml").read_text()
    shard_name = re.search(r"^  name: (\S+)", shard, re.MULTILINE)[1]
    scheduler = f"{SCHEDULER}-{shard_name}"
    return [scheduler, *(named_in(f"{service}/resources.go") for service in services)]


def test_status_reads_deployments_wherever_they_are(devkit, kube, as_external, kai_deployments):
    def status(code):
        found = json.loads(devkit("status", "--context", kube.api.context, "--json", code=code).stdout)
        return {component["name"]: component["detail"] for component in found["components"]}

    assert status(3) == {"kai-scheduler": "not installed", "kuberay-operator": "not installed"}

    kai = Release("kai-scheduler", "default", "", "", "kai", True)
    *others, last = kai_deployments
    kube.create(deployment("kai-operator", {"app": "kai-operator"}))
    kube.create(deployment("ray", {"app.kubernetes.io/name": "kuberay-operator"}))
    for name in others:
        kube.create(deployment(name, {}))
    assert status(3)[last] == "not started"
    with pytest.raises(TimedOut, match=f"{last} .not started."):
        upstream.wait(kube, [kai], seconds=1)

    kube.create(deployment(last, {}))
    upstream.wait(kube, [kai], seconds=90)
    assert set(status(0)) == {"kai-operator", "ray", *others, last}

    webhooks = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": ["scheduling.run.ai"], "apiVersions": ["*"], "resources": ["queues"]}
    dead = {
        "name": "queues.devkit.test",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [{**rule, "operations": ["CREATE"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = "ValidatingWebhookConfiguration"
    kube.create({"apiVersion": webhooks, "kind": kind, "metadata": {"name": "dead"}, "webhooks": [dead]})
    try:
        status(0)  # gives the API server a moment to take the webhook in
        with pytest.raises(TimedOut, match="the webhook of kai-scheduler does not answer"):
            upstream.wait(kube, [kai], seconds=1)
    finally:
        kube.delete(f"{webhooks}/{kind}", "dead")


def test_status_counts_the_gpus_of_tainted_nodes(devkit, kube):
    (node,) = map(name_of, kube.list("Node"))
    kube.patch("Node", node, merge={"spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}})
    found = devkit("status", "--context", kube.api.context, "--json", code=None).stdout
    kube.patch("Node", node, merge={"spec": {"taints": None}})
    assert json.loads(found)["gpus"] == 2


def test_logins_that_fail_are_not_called_unready(apply, devkit, kube, log_in, intern_token):
    Path("queues.yaml").write_text(documents.dump(builders.queue("a")))
    for token, cause, fix in [
        (intern_token, "forbidden", "administrator"),
        ("expired", "401", "log in again"),
    ]:
        log_in({"token": token})
        status = devkit("status", "--context", kube.api.context, code=3)
        for said in (status.stderr, apply("--queues", "queues.yaml", "--yes", code=3)["said"]):
            assert cause in said and fix in said
        assert "not ready" not in status.stdout
    assert kube.list("Queue") == []


def test_a_user_who_may_only_read_is_stopped_before_any_change(apply, kube, log_in, intern_token):
    rbac = "rbac.authorization.k8s.io"
    head = {"apiVersion": f"{rbac}/v1", "metadata": {"name": "reader"}}
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    kube.apply({**head, "kind": "ClusterRole", "rules": [rule]})
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "reader"}
    intern = {"kind": "ServiceAccount", "name": "intern", "namespace": "default"}
    kube.apply({**head, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": [intern]})
    Path("queues.yaml").write_text(documents.dump(builders.queue("a")))
    log_in({"token": intern_token})

    said = apply("--only", "devkit-queues", "--queues", "queues.yaml", "--yes", code=3)["said"]

    kube.delete("ClusterRoleBinding", "reader")
    assert 'cannot patch resource "queues"' in said
    assert kube.list("Secret", labels="owner=helm") == []


@pytest.mark.full
def test_an_exec_login_from_a_relative_kubeconfig(apply, kube, log_in):
    (config,) = documents.read(Path("kubeconfig"))
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]}
    command = {"command": sys.executable, "args": ["-c", f"print({json.dumps(answer)!r})"]}
    log_in({"exec": {"apiVersion": version, "interactiveMode": "Never", **command}})
    Path("queues.yaml").write_text(documents.dump(builders.queue("a")))

    apply("--only", "devkit-queues", "--queues", "queues.yaml", "--yes", env={"KUBECONFIG": "kubeconfig"})

    assert kube.find("Queue", "a")


@pytest.fixture
def define(kube):
    """Teaches the cluster one of the Prometheus operator's kinds, until the test ends."""
    group, made = "monitoring.coreos.com", []
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]

    def define(kind):
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        name = f"{names['plural']}.{group}"
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
        kube.create(plain("CustomResourceDefinition", name, apiVersion="apiextensions.k8s.io/v1", spec=spec))
        made.append(name)
        kube.wait_established(name)

    yield define
    for name in made:
        kube.delete("CustomResourceDefinition", name)


@pytest.mark.full
def test_monitors_are_planned_only_for_a_cluster_with_a_prometheus_operator(apply, define):
    options = ("--only", "devkit-monitoring", "--dry-run")
    assert "ServiceMonitor" not in apply(*options)["said"]

    define("ServiceMonitor")
    define("PodMonitor")
    assert "needs the kind monitoring.coreos.com/v1/PrometheusRule" in apply(*options, code=2)["said"]

    define("PrometheusRule")
    assert "add ServiceMonitor devkit-kai-scheduler" in apply(*options)["said"]


def test_an_installed_chart_of_ours_may_need_kinds_that_the_same_apply_brings(apply):
    apply("--only", "devkit-monitoring", "--yes")
    kinds = ("ServiceMonitor", "PodMonitor", "PrometheusRule")
    crds = [charts.definition("monitoring.coreos.com", kind, f"{kind.lower()}s") for kind in kinds]
    values = charts.values_file({"prometheus": {"chart": str(charts.write("operator", crds=crds))}})
    both = ("--only", "devkit-monitoring", "--only", "kube-prometheus-stack")
    assert "add ServiceMonitor devkit-kai-scheduler" in apply(*both, *values, "--dry-run")["said"]


def test_a_chart_that_needs_a_kind_which_is_not_coming_is_refused(apply):
    said = apply("--only", "devkit-policy", "--dry-run", code=2)["said"]
    assert "policies.kyverno.io/v1/ValidatingPolicy" in said and "policy.engine: native" in said
