"""Finds the Ray cluster of one half of a pair.

A half is written `NAME` for a RayCluster, and `rayjobs/NAME` for the current cluster of a RayJob.
"""

from __future__ import annotations

from .kube import Client, Obj


def path_of(half: str) -> str:
    """The API path of the half's RayJob or RayCluster."""
    return half if half.startswith("rayjobs/") else f"rayclusters/{half}"


def current(client: Client, half: str) -> Obj | None:
    """The half's RayCluster, or None if it has none or that is being deleted."""
    found = client.get(path_of(half))
    if found and found["kind"] == "RayJob":
        name = found.get("status", {}).get("rayClusterName")
        found = client.get(path_of(name)) if name else None
    if not found or "deletionTimestamp" in found["metadata"]:
        return None
    return found
