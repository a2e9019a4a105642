import os
from pathlib import Path

from devkit.system import programs

from ._tools import Devkit, Figures, seconds


def measure(devkit: Devkit) -> Figures:
    before = os.environ.get("DEVKIT_CACHE", "")
    os.environ["DEVKIT_CACHE"] = str(Path("cache").absolute())
    yield "first up, with an empty cache", seconds(devkit, "up") / 60, "min"
    devkit("down")
    for folder in ("cache", "cache/tools"):
        yield (
            f"disk of {folder}",
            int(programs.run(["du", "-sb", folder], timeout=600).split()[0]) / 1e9,
            "GB",
        )
    os.environ["DEVKIT_CACHE"] = before
