"""The pod's preStop hook: it tells the runner that this is an eviction, and lets the command finish."""

import fcntl

from . import job, store


def main() -> None:
    job.SCRATCH.mkdir(exist_ok=True)
    job.LEAVING.touch()
    with job.RUNNING.open("a") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
    store.hand_over()  # a pod that never ran an attempt has written files too
