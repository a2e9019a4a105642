"""What the agent needs from the system that started it. KubeRay is the only such system so far."""

from __future__ import annotations

import os
import socket
from typing import Protocol

from . import dashboard, job, registry
from .folders import Folders

_CLUSTER_NAME_IN_POD_NAMES = 50  # KubeRay begins a pod's name with this many characters of its cluster's


class Platform(Protocol):
    """The system that places a job on machines, evicts it, and starts it again."""

    def job_id(self) -> str:
        """The platform's name for the current attempt."""

    def own_address(self) -> str:
        """The IP address at which the job's other machines reach this one."""

    def head_address(self) -> str:
        """The host name or IP address of Ray's head."""

    def is_head(self) -> bool:
        """Whether Ray's head runs on this machine."""

    def local_ray_is_up(self) -> bool:
        """On the head: whether Ray takes connections yet."""

    def joined_nodes(self) -> list[str]:
        """The addresses of the Ray nodes that are alive, the head included. Empty if that is not known."""

    def host_name_prefixes(self) -> list[str]:
        """The host name of each of the job's machines begins with one of these."""

    def is_leaving(self) -> bool:
        """Whether this machine has been told to stop, as in an eviction."""

    def end_without_retry(self, exit_code: int) -> int:
        """Keep the job from being started again, and return the status with which the runner is to exit."""


class KubeRay:
    """The `Platform` of a pod that KubeRay made. It reads the variables that KubeRay and Ray set."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def job_id(self) -> str:
        return dashboard.job_id()

    def own_address(self) -> str:
        return registry.own_address()

    def head_address(self) -> str:
        return os.environ["FQ_RAY_IP"]

    def is_head(self) -> bool:
        return "--head" in os.environ["KUBERAY_GEN_RAY_START_CMD"].split()

    def local_ray_is_up(self) -> bool:
        return job.accepts("127.0.0.1", int(os.environ["RAY_PORT"]))

    def joined_nodes(self) -> list[str]:
        return [node["node_ip"] for node in dashboard.nodes()]

    def host_name_prefixes(self) -> list[str]:
        prefixes = [socket.gethostname()]
        cluster = os.environ.get("RAY_CLUSTER_NAME")
        if cluster:
            prefixes.append(cluster[:_CLUSTER_NAME_IN_POD_NAMES])
        return prefixes

    def is_leaving(self) -> bool:
        """The pod's preStop hook, in leave.py, makes this file."""
        return self._folders.leaving_flag.exists()

    def end_without_retry(self, exit_code: int) -> int:
        """KubeRay retries a job that failed, but takes one that was stopped as complete."""
        if exit_code != 0:
            dashboard.stop_this_job()
        return 0
