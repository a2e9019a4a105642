"""The web pages inside a cluster: finding Grafana and Ray's dashboard, and bringing one to loopback."""

import base64
import contextlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from devkit.core.objects import GYM_LABEL, RUN_LABEL, Obj, dig, is_leaving, name_of
from devkit.core.progress import Progress
from devkit.monitoring import grafana as dashboard
from devkit.system import clients, programs
from devkit.system.api import Forbidden
from devkit.system.cache import store
from devkit.system.kube import Kube

_RAY_PORT = 8265
_FORWARD_TIMEOUT = 30  # seconds


@dataclass(frozen=True)
class Console:
    """A web page inside the cluster, and how to log in to it."""

    title: str
    namespace: str
    target: str  # as kubectl names it
    port: int
    login: dict[str, str]
    path: str = "/"


def grafana(kube: Kube, namespace: str) -> Console | None:
    """Find the Grafana in a namespace. Its chart gives the Service and the Secret the same name."""
    for service in kube.each("Service", namespace, labels="app.kubernetes.io/name=grafana"):
        if dig(service, "spec", "clusterIP") != "None":
            name, port = name_of(service), service["spec"]["ports"][0]["port"]
            login = _secrets(kube, namespace, name, user="admin-user", password="admin-password")
            path = f"/d/{dashboard.load()['uid']}"
            return Console("Grafana", namespace, target=f"service/{name}", port=port, login=login, path=path)
    return None


def ray(kube: Kube, namespace: str, run: str) -> Console | None:
    """Find Ray's dashboard for a run. Return None while the run has no head."""
    for head in kube.each("Pod", namespace, labels=f"{RUN_LABEL}={run},ray.io/node-type=head,!{GYM_LABEL}"):
        if dig(head, "status", "phase") == "Running" and not is_leaving(head):
            container: Obj = head["spec"]["containers"][0]
            ports = {entry.get("name"): entry["containerPort"] for entry in container.get("ports", [])}
            env = {entry["name"]: entry for entry in container.get("env", [])}
            source = dig(env, "RAY_AUTH_TOKEN", "valueFrom", "secretKeyRef")
            login = _secrets(kube, namespace, source["name"], token=source["key"]) if source else {}
            port = ports.get("dashboard", _RAY_PORT)
            return Console(
                f"Ray's dashboard for {run}", namespace, target=f"pod/{name_of(head)}", port=port, login=login
            )
    return None


@contextlib.contextmanager
def forwarded(
    kube: Kube, console: Console, port: int, progress: Progress
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Forward a console to a port on loopback; 0 is any free one.

    Yields the page's address, and a function that waits until the forwarding ends.
    """
    store.ensure([clients.item()], progress)
    with tempfile.TemporaryDirectory(prefix="devkit-forward-") as folder:
        log = Path(folder, "log")
        argv: programs.Argv = [
            clients.program("kubectl"),
            f"--context={kube.api.context}",
            f"--namespace={console.namespace}",
            f"--cache-dir={folder}",
            "port-forward",
            "--address=127.0.0.1",
            console.target,
            f"{port or ''}:{console.port}",
        ]
        with programs.detach(["env", f"KUBECONFIG={kube.api.kubeconfig}", *argv], log=log) as kubectl:
            try:
                deadline = time.monotonic() + _FORWARD_TIMEOUT
                while not (listening := re.search(r"Forwarding from (\S+) ->", log.read_text())):
                    if kubectl.poll() is not None or time.monotonic() > deadline:
                        raise programs.ProgramFailed(argv, "could not forward the port", log.read_text())
                    time.sleep(0.05)
                yield f"http://{listening[1]}{console.path}", kubectl.wait
            finally:
                kubectl.kill()


def _secrets(kube: Kube, namespace: str, name: str, **keys: str) -> dict[str, str]:
    """Read the given keys of a Secret, each under the label of its keyword."""
    try:
        data = dig(kube.find("Secret", name, namespace), "data", default={})
    except Forbidden:
        return {"login": f"it is in the Secret {namespace}/{name}, which you may not read"}
    return {label: base64.b64decode(data[key]).decode() for label, key in keys.items() if key in data}
