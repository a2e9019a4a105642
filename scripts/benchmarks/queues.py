from pathlib import Path

from devkit.clusters import builders
from devkit.core import documents

from ._tools import Devkit, Figures, seconds


def measure(devkit: Devkit) -> Figures:
    for count in (100, 1000):
        departments = [builders.queue(f"d{n}", quota=9) for n in range(count // 10)]
        teams = [builders.queue(f"t{n}", quota=1, parentQueue=f"d{n // 9}") for n in range(count // 10 * 9)]
        Path("queues.yaml").write_text(documents.dump(*departments, *teams))
        demand = [f"--demand=t{n}={n % 7}" for n in range(len(teams))]
        yield f"lint of {count} queues", seconds(devkit, "lint", "queues.yaml", runs=5), "s"
        yield (
            f"plan of {count} queues",
            seconds(devkit, "plan", "queues.yaml", "--gpus", count, *demand, runs=5),
            "s",
        )
