"""What Helm remembers of a release.

Helm keeps each revision in a Secret. Its labels tell whether there is a release and how it stands, which
takes one request and no program. What the revision holds is read through pyhelm3.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from devkit.core import threads
from devkit.core.objects import Obj, dig, name_of
from devkit.stack.helmfile import Release
from devkit.system.kube import Kube


@dataclass(frozen=True)
class ReleaseRecord:
    """The latest revision of a release."""

    secret: str  # the name of the Secret that holds it
    status: str  # deployed, failed, pending-upgrade, ...
    ours: bool  # helmfile.yaml installed it
    version: str  # of the chart
    values: Obj = field(repr=False)
    manifest: str = field(repr=False)  # its objects and hooks

    @property
    def unfinished(self) -> bool:
        """Whether Helm is working on it, or was killed while it did. Helm then refuses to start again."""
        return self.status.startswith("pending")


def latest(kube: Kube, name: str, namespace: str) -> ReleaseRecord | None:
    """Read a release's latest revision. Return None if it is not installed."""
    secret = _latest_secret(kube, name, namespace)
    if not secret:
        return None
    from devkit.system import helm  # pyhelm3 is slow to import, and `status` reads no release

    labels = secret["metadata"]["labels"]
    content = helm.read_revision(kube.api, name, namespace, int(labels["version"]))
    return ReleaseRecord(
        secret=name_of(secret),
        status=labels["status"],
        ours=labels.get("installer") == "devkit",
        version=content.chart_version,
        values=content.values,
        manifest=content.manifest,
    )


def latest_of_each(kube: Kube, releases: Iterable[Release]) -> dict[str, ReleaseRecord | None]:
    """Read several releases side by side, and return what `latest` gives for each name."""

    def read(release: Release) -> tuple[str, ReleaseRecord | None]:
        return release.name, latest(kube, release.name, release.namespace)

    return dict(threads.map_all(read, releases, at_once=4))


def forget_unfinished(kube: Kube, name: str, namespace: str) -> None:
    """Delete a revision that an interrupted Helm left pending. Only for `up`, which runs alone."""
    secret = _latest_secret(kube, name, namespace)
    if secret and secret["metadata"]["labels"]["status"].startswith("pending"):
        kube.delete("Secret", name_of(secret), namespace)


def owner_of(obj: Obj) -> tuple[str | None, str | None]:
    """The name and namespace of the release that a live object belongs to."""
    annotations = dig(obj, "metadata", "annotations", default={})
    return annotations.get("meta.helm.sh/release-name"), annotations.get("meta.helm.sh/release-namespace")


def _latest_secret(kube: Kube, name: str, namespace: str) -> Obj | None:
    secrets = kube.list("Secret", namespace, labels=f"owner=helm,name={name}")
    if not secrets:
        return None
    newest = max(secrets, key=lambda secret: int(secret["metadata"]["labels"]["version"]))
    return None if newest["metadata"]["labels"]["status"] == "uninstalled" else newest
