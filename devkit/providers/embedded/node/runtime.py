"""Stands between containerd and runc: it fits a container to a namespace with one user and no cgroups.

The workload image is nearly empty. Its programs are folders of the host, which are lent to it here.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

ROOT = {"uid": 0, "gid": 0}


def fit(spec: dict[str, Any], lent: dict[str, Any]) -> None:
    mounts = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"]
    for mount in mounts:  # devpts asks for group 5, which is not mapped
        mount["options"] = [option for option in mount.get("options", []) if not option.startswith("gid=")]
    notes = spec["annotations"]
    sandbox = notes["io.kubernetes.cri.container-type"] == "sandbox"
    ours = sandbox or notes["io.kubernetes.cri.image-name"] == lent["image"]
    taken = {mount["destination"] for mount in mounts}
    extra = [
        {"destination": path, "type": "bind", "source": source, "options": ["rbind", access]}
        for access, wanted in (("ro", ours), ("rw", not sandbox))
        for path, source in lent[access].items()
        if wanted and path not in taken and Path(source).exists()
    ]
    spec["mounts"] = sorted(mounts + extra, key=lambda mount: mount["destination"].count("/"))
    spec["process"]["user"] = ROOT
    spec["process"].pop("rlimits", None)
    if not sandbox:
        spec["process"]["oomScoreAdj"] = 1000  # should the kernel act first, it takes a pod
    spec["linux"].pop("resources", None)
    spec["linux"].pop("cgroupsPath", None)


def main(lent_file: str, runc: str, *args: str) -> None:
    if "--bundle" in args:
        path = Path(args[args.index("--bundle") + 1], "config.json")
        spec = json.loads(path.read_text())
        fit(spec, json.loads(Path(lent_file).read_text()))
    else:
        path = Path(args[args.index("--process") + 1])
        spec = json.loads(path.read_text()) | {"user": ROOT}
    path.write_text(json.dumps(spec))
    os.execv(runc, [runc, *args])


if __name__ == "__main__":
    main(*sys.argv[1:])
