"""The CRDs in a chart's `crds/` folder, which devkit applies in Helm's place.

Helm never upgrades them, leaves them out of a preview, and gives up if they are not established within a
minute, whatever its timeout is. A busy API server takes longer than that over KubeRay's: it establishes one
CRD at a time, by two writes, and each write works through a megabyte of schema.
"""

import re
from collections.abc import Sequence

from devkit.core import documents
from devkit.core.objects import Obj, dig, name_of
from devkit.stack import records
from devkit.stack.helmfile import Release
from devkit.system.api import ApiError
from devkit.system.kube import Kube

KIND = "CustomResourceDefinition"
MANAGER = "devkit-charts"  # the field manager, by which a later run knows that these CRDs are devkit's

_TIMEOUT = 900  # seconds, as helmfile.yaml gives Helm
_ATTEMPTS = 5
_START_OF_FILE = re.compile(r"^(?=---\n# Source: )", re.MULTILINE)
_IN_CRDS_FOLDER = re.compile(r"---\n# Source: [^/\n]+(/charts/[^/\n]+)*/crds/")


def split(rendered: str, release: Release) -> tuple[list[Obj], str]:
    """Divide a chart that was rendered with its CRDs into those CRDs, and the manifest that Helm keeps."""
    definitions, manifest = [], []
    for text in _START_OF_FILE.split(rendered):
        if _IN_CRDS_FOLDER.match(text):
            definitions += documents.parse(text, f"the CRDs of {release.name}")
        else:
            manifest.append(text)
    for definition in definitions:
        definition.pop("status", None)  # generators leave an empty one
    return definitions, "".join(manifest)


def apply(kube: Kube, definitions: Sequence[Obj]) -> None:
    """Create or upgrade the CRDs, and wait until the cluster serves their kinds."""
    for definition in definitions:
        if not belongs_to_a_release(kube.find(KIND, name_of(definition))):
            write(kube, definition)
    for definition in definitions:
        kube.wait_established(name_of(definition), seconds=_TIMEOUT)


def write(kube: Kube, definition: Obj, *, dry_run: bool = False) -> Obj:
    """Apply one CRD. The server gives up on a write after 34 s, so on a busy host it may take several."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return kube.apply(definition, dry_run=dry_run, manager=MANAGER)
        except ApiError as error:
            if error.status < 500:
                raise
    return kube.apply(definition, dry_run=dry_run, manager=MANAGER)


def belongs_to_a_release(live: Obj | None) -> bool:
    """Whether some other chart has this CRD among its templates. That chart then upgrades it."""
    if not live:
        return False
    release, _ = records.owner_of(live)
    return bool(release)


def managers(live: Obj) -> set[str]:
    """The programs that have written this CRD."""
    return {entry["manager"] for entry in dig(live, "metadata", "managedFields", default=[])}
