"""What Helm remembers of a release. It keeps each revision in a Secret, as gzipped JSON."""

import base64
import gzip
import json
from dataclasses import dataclass, field

from devkit.core.objects import Obj, dig, name_of
from devkit.system.kube import Kube


@dataclass(frozen=True)
class Record:
    secret: str
    status: str  # deployed, failed, pending-upgrade, ...
    ours: bool  # helmfile.yaml installed it
    version: str  # of the chart
    values: Obj = field(repr=False)
    manifest: str = field(repr=False)  # its objects and hooks

    @property
    def unfinished(self) -> bool:
        """Helm is at work on it, or was killed at work. Either way it refuses to begin again."""
        return self.status.startswith("pending")


def latest(kube: Kube, name: str, namespace: str) -> Record | None:
    secrets = kube.list("Secret", namespace, labels=f"owner=helm,name={name}")
    secret = max(secrets, key=lambda secret: int(secret["metadata"]["labels"]["version"]), default=None)
    if not secret or (labels := secret["metadata"]["labels"])["status"] == "uninstalled":
        return None
    stored = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    hooks = [hook["manifest"] for hook in stored.get("hooks") or [] if hook["events"] != ["test"]]
    return Record(
        secret=name_of(secret),
        status=labels["status"],
        ours=labels.get("installer") == "devkit",
        version=dig(stored, "chart", "metadata", "version"),
        values=stored.get("config") or {},
        manifest="\n---\n".join([stored.get("manifest", ""), *hooks]),
    )


def forget_unfinished(kube: Kube, name: str, namespace: str) -> None:
    """For `up`, which runs alone: a revision that is under way was left by one that was interrupted."""
    if (record := latest(kube, name, namespace)) and record.unfinished:
        kube.delete("Secret", record.secret, namespace)


def owner_of(obj: Obj) -> tuple[str | None, str | None]:
    """The name and namespace of the release that a live object belongs to."""
    annotations = dig(obj, "metadata", "annotations", default={})
    return annotations.get("meta.helm.sh/release-name"), annotations.get("meta.helm.sh/release-namespace")
