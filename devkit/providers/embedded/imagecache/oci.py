"""Finding the images in an OCI layout: a folder with an index, and blobs that are named by their digest."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from devkit.core.errors import UsageError
from devkit.core.objects import Obj, dig

PLATFORM = "linux/amd64"
_DEEPEST_INDEX = 4


@dataclass(frozen=True)
class PackedImage:
    """An image in a layout, whose layers are still archives."""

    name: str | None
    config: Obj
    layers: list[Path]

    @property
    def layer_digests(self) -> list[str]:
        """What the config says each layer's digest is, once it is decompressed."""
        return list(self.config["rootfs"]["diff_ids"] or [])


def images(layout: Path, source: str) -> list[PackedImage]:
    """One image for each entry of the index. `source` is what the user calls the layout."""
    try:
        entries = json.loads((layout / "index.json").read_bytes())["manifests"]
        return [_for_this_platform(layout, entry, source) for entry in entries]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{source} holds a damaged image ({error!r})", fix="save or push it again"
        ) from error


def _for_this_platform(layout: Path, entry: Obj, source: str) -> PackedImage:
    others = []
    for manifest in _manifests(layout, entry, _DEEPEST_INDEX):
        config = json.loads(_blob(layout, manifest["config"]).read_bytes())
        platform = f"{config['os']}/{config['architecture']}"
        if platform == PLATFORM:
            layers = [_blob(layout, layer) for layer in manifest["layers"] or []]
            return PackedImage(_name(entry), config, layers)
        others.append(platform)
    raise UsageError(
        f"{source} is for {', '.join(others) or 'another platform'}, and the node is {PLATFORM}",
        fix=f"build it with `docker build --platform {PLATFORM}`",
    )


def _manifests(layout: Path, entry: Obj, depth: int) -> list[Obj]:
    """Docker saves the index of all platforms, but the manifests of only those that it has."""
    if depth == 0 or not _blob(layout, entry).exists():
        return []
    content = json.loads(_blob(layout, entry).read_bytes())
    if "manifests" not in content:
        return [content]
    return [found for inner in content["manifests"] for found in _manifests(layout, inner, depth - 1)]


def _name(entry: Obj) -> str | None:
    if name := dig(entry, "annotations", "io.containerd.image.name"):
        return str(name)
    reference = str(dig(entry, "annotations", "org.opencontainers.image.ref.name", default=""))
    is_only_a_tag = "/" not in reference and ":" not in reference
    return None if is_only_a_tag else reference


def _blob(layout: Path, descriptor: Obj) -> Path:
    if not re.fullmatch("sha256:[0-9a-f]{64}", descriptor["digest"]):
        raise ValueError(f"{descriptor['digest']!r} is not a digest")
    return layout / "blobs" / str(descriptor["digest"]).replace(":", "/")
