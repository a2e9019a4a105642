"""Live tests share one cluster, and each leaves it as it found it. --provider says where it runs."""

import secrets
from contextlib import contextmanager

import pytest

from devkit.clusters import builders
from devkit.lifecycle.connect import connect


@pytest.fixture(scope="session")
def provider_options(pytestconfig, devkit, tmp_path_factory):
    """The options of `up` for --provider. A host that is not fit for it ends the whole run, as a failure."""
    provider = pytestconfig.getoption("provider")
    if provider == "embedded":
        # The mirror is a closed port, so that no test calls an outside registry. kind has to, for the charts.
        return ["--provider", provider, "--simulate-gpus", "--mirror=127.0.0.1:9"]
    home = tmp_path_factory.mktemp("doctor")
    judged = devkit("doctor", "--provider", provider, env={"DEVKIT_HOME": home}, code=None)
    if judged.returncode:
        pytest.exit(f"this host cannot run {provider}:\n{judged.stdout}{judged.stderr}", returncode=3)
    if provider == "nvkind":
        return ["--provider", provider, "--gpus", 2]  # the first two cards, or two slices of a lone one
    return ["--provider", provider]


@pytest.fixture(scope="session")
def start_cluster(devkit, tmp_path_factory, provider_options):
    """A context manager that runs `devkit up OPTIONS` in a new DEVKIT_HOME, and yields that folder."""

    @contextmanager
    def start(*options, folder="home"):
        home = tmp_path_factory.mktemp("cluster") / folder
        try:
            devkit("up", *provider_options, *options, env={"DEVKIT_HOME": home}, timeout=3600)
            yield home
        finally:
            devkit("down", env={"DEVKIT_HOME": home})

    return start


@pytest.fixture(scope="session")
def lent(tmp_path_factory):
    """A folder that the shared cluster's pods have at /workspace."""
    return tmp_path_factory.mktemp("lent é")


@pytest.fixture(scope="session")
def shared_home(start_cluster, lent):
    with start_cluster("--mount", f"{lent}:/workspace") as home:
        yield home


@pytest.fixture
def cluster(shared_home, monkeypatch):
    """The shared cluster: 2 GPUs, real only on nvkind, for team-a and team-b. Commands find it too."""
    monkeypatch.setenv("DEVKIT_HOME", str(shared_home))
    return connect(None)


@pytest.fixture
def namespace(cluster):
    """A namespace for one test. Its GPUs are free again before the next test starts."""
    kube, name = cluster.kube, f"test-{secrets.token_hex(3)}"
    kube.create(builders.namespace(name))
    kube.wait("ServiceAccount", name, until=bool, what="the default account", seconds=60)
    yield name
    for kind in ("RayJob", "RayCluster", "Job", "Pod", "PodGroup"):
        kube.delete_all(kind, name, grace=0)
    kube.delete("Namespace", name)
    kube.wait("Pod", name, until=lambda pods: not pods, what="the pods to go", seconds=120)
