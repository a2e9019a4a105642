"""Which upstream releases `up` may pass over, decided without fetching their charts."""

from collections.abc import Sequence

from devkit.stack import preview, records, upstream
from devkit.stack.helmfile import Helmfile, Release
from devkit.system.kube import Kube


def among(kube: Kube, stack: Helmfile, releases: Sequence[Release]) -> list[Release]:
    """Return the releases that are deployed with the wanted version and values, intact and ready."""
    published = [release for release in releases if not release.on_disk]  # one on disk may have been edited
    installed = records.latest_of_each(kube, published)
    running = {}
    for release in published:
        record = installed[release.name]
        if record and _is_deployed(record, release) and upstream.is_working(kube, release):
            running[release] = record
    wanted = stack.values(list(running))
    return [
        release
        for release, record in running.items()
        if record.values == wanted[release.name] and _is_intact(kube, release, record)
    ]


def _is_deployed(record: records.ReleaseRecord, release: Release) -> bool:
    return record.ours and record.status == "deployed" and record.version == release.version


def _is_intact(kube: Kube, release: Release, record: records.ReleaseRecord) -> bool:
    """Whether no object of the release has been deleted or edited since Helm applied it."""
    return not preview.changes(kube, release, preview.parse(record.manifest, release), record)
