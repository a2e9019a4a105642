"""The packages of the workload image, for each processor that the image can be built for."""

import pytest

from devkit.core import pins
from devkit.core.progress import Progress
from devkit.system import programs
from devkit.system.cache import store, workload


@pytest.mark.full
@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_the_locks_are_complete_and_have_a_wheel_for_each_package(processor, tmp_path):
    store.ensure([workload.item()], Progress())
    tools = workload.item().path / "bin"
    locks = [pins.CLUSTER / f"locks/{name}.txt" for name in ("workload-cuda", "workload")]
    argv = [tools / "uv", "pip", "install", "--dry-run", "--require-hashes", "--only-binary=:all:"]
    argv += [f"--target={tmp_path}", f"--python={tools}/python"]
    argv += [f"--python-platform={processor}-manylinux_2_36", *(f"--requirement={lock}" for lock in locks)]
    programs.run(
        argv, env={"UV_CACHE_DIR": store.downloads("uv")}, timeout=600
    )  # it raises if one is lacking
