"""The JSON files between the host and the node. Running nodes read them, so keys may only be added."""

from typing import TypedDict


class ProcessSpec(TypedDict):
    """One program for the supervisor to run."""

    argv: list[str]
    env: dict[str, str]
    address: str  # it is ready once this accepts connections; if empty, once it runs
    once: bool  # it does a job and exits
    version: str
    optional: bool  # the cluster is usable without it
    id: str  # changes with the rest, and with the files that the program reads


class NodePlan(TypedDict):
    """plan.json: what the host wants the supervisor to do."""

    processes: dict[str, ProcessSpec]
    memory_floor: int  # with fewer bytes free on the host, the largest pod is ended


class ProcessState(TypedDict):
    """How one program of the plan is doing."""

    ready: bool
    restarts: int
    id: str  # of the ProcessSpec that it runs by


class NodeReport(TypedDict):
    """report.json: the supervisor's answer to the plan."""

    processes: dict[str, ProcessState]
    ended_pods: list[str]  # the latest that were ended for lack of memory


class HostShares(TypedDict):
    """lent.json: what containers get from the host. A mount is a path in the container and its source."""

    ro: dict[str, str]  # mounts of the host's programs, for bare images
    rw: dict[str, str]  # mounts of the user's folders, for every container
    driver: dict[str, str]  # mounts of NVIDIA's driver, for containers that have a card
    cards: dict[str, list[str]]  # the device files of each card that may be shared, by its UUID
