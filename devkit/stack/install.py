"""Putting releases on a cluster, in an order that works on an empty one."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from devkit.core.errors import DevkitError
from devkit.core.manifests import Manifest
from devkit.core.progress import Progress
from devkit.model.objects import Obj
from devkit.stack import crds, helmfile, records, tree, unchanged, upstream
from devkit.stack.helmfile import Helmfile, Release
from devkit.system.kube import Kube


def roll_out(
    kube: Kube, stack: Helmfile, releases: Sequence[Release], progress: Progress, *, adopt: bool = False
) -> None:
    """Upstream's releases go first, because their webhooks judge what ours hold."""
    theirs = [release for release in releases if release.name in upstream.BY_RELEASE]
    ours = [release for release in releases if release not in theirs]
    if theirs:
        with progress.step(f"Applying the CRDs of {_names(theirs)}"), ThreadPoolExecutor() as pool:
            for applied in [pool.submit(_apply_crds, kube, stack, release) for release in theirs]:
                applied.result()
        with progress.step(f"Installing {_names(theirs)}", expect=180):
            stack.sync(theirs, adopt=adopt, skip_crds=True)
        with progress.step("Waiting for their pods and webhooks"):
            upstream.wait(kube, theirs)
    if ours:
        with progress.step(f"Installing {_names(ours)}"):
            stack.sync(ours, adopt=adopt)


def on_own_cluster(
    kube: Kube, environment: str, queues: Sequence[Manifest], progress: Progress, *layers: Obj
) -> None:
    """For `up`, which asks no questions: the tree is replaced whole, though never from under a job."""
    replacement = tree.plan(kube, tree.objects(queues), prune=True) if queues else None
    if replacement:
        if replacement.refusals:
            raise replacement.refusals[0]
        for exposed in replacement.exposed:
            progress.note(f"{exposed.job} becomes reclaimable: {exposed.reason}")
        if saved := tree.save_previous(kube, replacement):
            progress.note(f"The previous queues are saved in {saved}")
    values = tree.state_values(kube, replacement.queues if replacement else [])
    values |= upstream.state_values(kube)
    values["devicePlugin"] = {"enabled": False}  # a provider with cards has installed it, to count them
    with helmfile.opened(kube.api, environment, values, *layers) as stack:
        releases = [release for release in stack.releases() if release.enabled]
        for release in releases:
            records.forget_unfinished(kube, release.name, release.namespace)
        current = unchanged.among(kube, stack, releases)
        if current:
            with progress.step(f"Keeping {_names(current)}"):
                upstream.wait(kube, current)
        outdated = [release for release in releases if release not in current]
        roll_out(kube, stack, outdated, progress, adopt=bool(replacement))
    if replacement:
        tree.finish(kube, replacement)


def _apply_crds(kube: Kube, stack: Helmfile, release: Release) -> None:
    definitions, _ = crds.split(stack.render(release, installed=False, crds=True), release)
    try:
        crds.apply(kube, definitions)
    except DevkitError as error:
        problem = f"the CRDs of {release.name} could not be applied: {error.problem}"
        raise DevkitError(problem, fix=error.fix) from error


def _names(releases: Sequence[Release]) -> str:
    return ", ".join(release.name for release in releases)
