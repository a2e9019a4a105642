"""What the groups share. Each has `measure(devkit)`, which starts with no cluster and yields its figures."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

Devkit = Callable[..., subprocess.CompletedProcess[str]]
Figures = Iterator[tuple[str, float, str]]  # name, value, unit


def seconds(action: Callable[..., object], *args: object, runs: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        action(*args)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
