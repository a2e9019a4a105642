"""One half of a pair: `NAME` is a RayCluster, and `rayjobs/NAME` the current cluster of a RayJob."""

from __future__ import annotations

from .kube import Client, Obj


def path_of(half: str) -> str:
    return half if half.startswith("rayjobs/") else f"rayclusters/{half}"


def current(client: Client, half: str) -> Obj | None:
    """Its RayCluster, unless it has none or that is being deleted."""
    found = client.get(path_of(half))
    if found and found["kind"] == "RayJob":
        name = found.get("status", {}).get("rayClusterName")
        found = client.get(path_of(name)) if name else None
    return None if not found or "deletionTimestamp" in found["metadata"] else found
