"""Without cgroups no limit holds a pod back, so the node ends the largest before the host thrashes."""

import contextlib
import json
import os
import signal
import ssl
import threading
import time
import urllib.request
from collections import defaultdict
from pathlib import Path

from devkit.providers.embedded.node import layout

CONTAINERS = Path(layout.CONTAINERS)
SMALLEST_VICTIM = 256 * 2**20  # when something else fills the host, ending small pods does not help
Pod = tuple[str, str, str]  # namespace, name, uid


class Guard:
    """Watches the host's free memory, and ends a pod when it runs low."""

    def __init__(self) -> None:
        self._paused_until = 0.0

    def relieve(self, floor: int) -> str | None:
        """If less than `floor` bytes are available, end the largest pod and say which it was."""
        if _bytes(Path("/proc/meminfo"), "MemAvailable") >= floor or time.monotonic() < self._paused_until:
            return None
        pods = _processes_by_pod()
        sizes = {pod: sum(map(_resident_bytes, pids)) for pod, pids in pods.items()}
        largest = max(sizes, key=lambda pod: sizes[pod], default=None)
        if not largest or sizes[largest] < SMALLEST_VICTIM:
            self._paused_until = time.monotonic() + 0.3
            return None
        for pid in pods[largest]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._paused_until = time.monotonic() + 2  # its memory takes a moment to come back
        held = f"{sizes[largest] >> 20} MiB"
        threading.Thread(target=_post_event, args=[largest, held], daemon=True).start()
        namespace, name, _ = largest
        return f"{namespace}/{name} ({held})"


def _processes_by_pod() -> dict[Pod, list[int]]:
    """A container's processes are those that share the mount namespace of its first."""
    owners: dict[Path, Pod] = {}
    for bundle in CONTAINERS.glob("*"):
        with contextlib.suppress(OSError, ValueError):
            notes = json.loads((bundle / "config.json").read_text())["annotations"]
            if notes["io.kubernetes.cri.container-type"] == "container":
                space = Path("/proc", (bundle / "init.pid").read_text(), "ns/mnt").readlink()
                owners[space] = (
                    notes["io.kubernetes.cri.sandbox-namespace"],
                    notes["io.kubernetes.cri.sandbox-name"],
                    notes["io.kubernetes.cri.sandbox-uid"],
                )
    pods = defaultdict(list)
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, KeyError):
            pods[owners[(process / "ns/mnt").readlink()]].append(int(process.name))
    return pods


def _resident_bytes(pid: int) -> int:
    try:
        return _bytes(Path(f"/proc/{pid}/status"), "RssAnon", "RssShmem")
    except OSError:
        return 0


def _bytes(table: Path, *keys: str) -> int:
    """Add up some rows of a table in /proc, which counts in KiB."""
    rows = (line.partition(":") for line in table.read_text().splitlines())
    return sum(int(value.split()[0]) * 1024 for key, _, value in rows if key in keys)


def _post_event(pod: Pod, held: str) -> None:
    namespace, name, uid = pod
    event = {
        "metadata": {"generateName": f"{name}."},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": namespace,
            "name": name,
            "uid": uid,
        },
        "type": "Warning",
        "reason": "HostMemoryLow",
        "message": f"The host ran low on memory, and this pod was the largest, with {held}",
        "source": {"component": "devkit"},
        "lastTimestamp": time.strftime("%FT%TZ", time.gmtime()),
    }
    token = json.loads(Path(layout.CONFIG, "admin.kubeconfig").read_text())["users"][0]["user"]["token"]
    request = urllib.request.Request(
        f"https://{layout.ADDRESS}/api/v1/namespaces/{namespace}/events",
        json.dumps(event).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    trust = ssl.create_default_context(cafile=f"{layout.CONFIG}/ca.crt")
    urllib.request.urlopen(request, timeout=30, context=trust).close()
