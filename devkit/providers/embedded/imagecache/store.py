"""The folder in the cache that holds images.

names/KEY.json   an image: its name, its config, and which tree has its files
trees/KEY/       its files in root/, and its passwd and group; images with the same layers share one
work/KEY/        a download or an unpacking that is under way
"""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from devkit.core import paths
from devkit.core.errors import UsageError
from devkit.core.imagenames import ImageName
from devkit.core.objects import Obj
from devkit.providers.embedded import tools
from devkit.providers.embedded.imagecache.oci import PackedImage
from devkit.system import programs


@dataclass(frozen=True)
class CachedImage:
    """An unpacked image, under one of its names."""

    name: str
    tree: str
    size: int  # of its files, in bytes
    added: float  # seconds since 1970
    digest: str | None  # in its registry; None if it was loaded, and then no registry is asked about it
    config: Obj = field(repr=False)

    @property
    def folder(self) -> Path:
        """The folder of its tree."""
        return folder() / "trees" / self.tree


def folder() -> Path:
    """The image cache. Each user has their own, since images can be private and the cache shared."""
    return paths.cache() / f"images-{os.getuid()}"


def find(name: ImageName) -> CachedImage | None:
    """The image of this name, or None."""
    return _read(_record(name))


def everything() -> list[CachedImage]:
    """All images, sorted by name."""
    images = filter(None, map(_read, folder().glob("names/*.json")))
    return sorted(images, key=lambda image: image.name)


@contextlib.contextmanager
def workspace(purpose: str) -> Iterator[Path]:
    """An empty folder on the cache's disk. A second caller with the same purpose waits for the first."""
    from filelock import FileLock  # slow to import, and `status` takes no lock

    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    work = folder() / "work" / _key(purpose)
    with FileLock(work.with_suffix(".lock")):
        _remove_if_there(work)
        work.mkdir()
        try:
            yield work
        finally:
            _remove_if_there(work)


def add(name: ImageName, image: PackedImage, *, digest: str | None) -> CachedImage:
    """Keep an image under a name, and unpack it unless its layers are here already."""
    key = _key(" ".join(image.layer_digests))
    tree = folder() / "trees" / key
    with workspace(key) as work:  # while this is held, `_collect_garbage` spares the tree
        if not tree.exists():
            _unpack(name, image, work / "tree")
            tree.parent.mkdir(exist_ok=True)
            (work / "tree").rename(tree)
        size = int((tree / "size").read_text())
        added = CachedImage(
            str(name), tree=key, size=size, added=time.time(), digest=digest, config=image.config
        )
        paths.write_atomically(_record(name), json.dumps(asdict(added)))
    _collect_garbage()
    return added


def add_name(name: ImageName, image: CachedImage) -> CachedImage:
    """Give an image that is here one more name."""
    added = replace(image, name=str(name), added=time.time())
    paths.write_atomically(_record(name), json.dumps(asdict(added)))
    _collect_garbage()
    return added


def remove(image: CachedImage) -> None:
    """Forget a name. Its files go too, unless another name or a running container needs them."""
    _record(ImageName.parse(image.name)).unlink(missing_ok=True)
    _collect_garbage()


def in_use(tree: str) -> bool:
    """Whether a container of any cluster has this tree as its root."""
    for table in Path("/proc").glob("[0-9]*/mountinfo"):
        with contextlib.suppress(OSError):  # the process has ended
            if f"/trees/{tree}/root".encode() in table.read_bytes():
                return True
    return False


def _unpack(name: ImageName, image: PackedImage, tree: Path) -> None:
    try:
        digests = programs.run([tools.image_program(), "unpack", tree, *image.layers], timeout=6 * 3600)
    except programs.ProgramFailed as error:
        raise UsageError(
            f"cannot unpack {name}: {error.reason}",
            fix=f"check that the disk of {paths.cache()} has room, and save or push the image again",
        ) from error
    if digests.split() != image.layer_digests:
        raise UsageError(f"the layers of {name} do not match their checksums", fix="save or push it again")
    (tree / "size").write_text(str(_size(tree / "root")))


def _size(root: Path) -> int:
    """The bytes in a tree. Hard links to one file count once."""
    files = (Path(parent, name).lstat() for parent, _, names in os.walk(root) for name in names)
    return sum({status.st_ino: status.st_size for status in files}.values())


def _collect_garbage() -> None:
    """Delete trees that nothing needs, and what a killed download left."""
    from filelock import FileLock, Timeout

    for tree in folder().glob("trees/*"):
        work = folder() / "work" / _key(tree.name)
        with contextlib.suppress(Timeout), FileLock(work.with_suffix(".lock"), blocking=False):
            if all(image.tree != tree.name for image in everything()) and not in_use(tree.name):
                _remove_if_there(work)
                tree.rename(work)  # so that half a tree never passes for a whole one
    for lock in folder().glob("work/*.lock"):
        with contextlib.suppress(Timeout), FileLock(lock, blocking=False):
            _remove_if_there(lock.with_suffix(""))


def _read(record: Path) -> CachedImage | None:
    try:
        image = CachedImage(**json.loads(record.read_text()))
    except (FileNotFoundError, ValueError, TypeError):  # a damaged record counts as none, and is pulled again
        return None
    return image if image.folder.exists() else None


def _record(name: ImageName) -> Path:
    return folder() / "names" / f"{_key(str(name))}.json"


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _remove_if_there(path: Path) -> None:
    if path.exists():
        paths.remove_tree(path)
