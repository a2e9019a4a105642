import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from devkit.core import paths
from devkit.core.errors import DevkitError
from devkit.core.progress import Progress
from devkit.system.cache import store


def item(make, name="tool", recipe="1", gib=0, needs=()):
    return store.Item(name, recipe, f"Making {name}", 1, gib, make, needs)


def test_an_item_is_made_once_however_many_ask_at_once():
    made = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.ensure([item(made.append)], Progress()), range(4)))
    assert made == [item(None).path]
    assert not item(None, recipe="2").ready


def test_items_are_made_side_by_side_each_after_what_it_needs():
    both = threading.Barrier(2, timeout=30)
    compiler = item(lambda folder: (folder / "cc").touch(), "compiler")
    build = item(lambda _: ((compiler.path / "cc").stat(), both.wait()), "build", needs=(compiler,))
    store.ensure([build, item(lambda _: both.wait(), "download")], Progress())
    assert build.ready


def test_what_a_killed_install_left_does_not_count():
    tool = item(lambda folder: (folder / "whole").touch())
    tool.path.mkdir(parents=True)
    (tool.path / "half").touch()
    store.ensure([tool], Progress())
    assert {path.name for path in tool.path.iterdir()} == {"whole", ".complete"}


def test_a_failure_leaves_nothing():
    def fail(folder):
        (folder / "half").touch()
        raise store.offline("it", "no route")

    with pytest.raises(DevkitError, match="cannot download it: no route"):
        store.ensure([item(fail)], Progress())
    assert not item(fail).path.exists()


def test_a_disk_too_small_is_refused_before_anything_is_made(tmp_path):
    too_much = shutil.disk_usage(tmp_path).total / 2**30 + 1
    with pytest.raises(DevkitError, match="free, and the tools need") as refusal:
        store.ensure([item(pytest.fail, gib=too_much)], Progress())
    assert "DEVKIT_CACHE" in refusal.value.fix and not paths.cache().exists()
