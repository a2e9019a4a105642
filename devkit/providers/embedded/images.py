"""The node's two images, as one archive. Both are a bare file tree: runtime.py lends them their programs."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from devkit.model.profile import WORKLOAD_IMAGE
from devkit.providers.embedded.node import layout
from devkit.providers.embedded.preflight import SYSTEM_PATH

SANDBOX_IMAGE = "localhost/devkit-sandbox:1"

# KubeRay's submitter takes the head's image but not its variables, so these belong to the image.
_ENV = {
    "PATH": f"{layout.TOOLS}/workload/bin:{SYSTEM_PATH}",
    "PYTHONPATH": f"{layout.TOOLS}/lib",
    "LD_LIBRARY_PATH": layout.DRIVER,
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "NO",
}
_FILES = {
    "etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": b"root:x:0:\n",
    "root/ray_bootstrap_config.yaml": b"max_workers: 0\n",  # else Ray probes the cloud's metadata address
}


def archive() -> bytes:
    folders: dict[str, bytes | Path | None] = dict.fromkeys(["etc", "root", "tmp"])
    links = {
        name: Path("/", name).readlink() for name in layout.SYSTEM_FOLDERS if Path("/", name).is_symlink()
    }
    layer = _tar(folders | links | _FILES)
    env = [f"{name}={value}" for name, value in _ENV.items()]
    files: dict[str, bytes | Path | None] = {"layer.tar": layer}
    manifest = []
    for index, (tag, command) in enumerate(
        {SANDBOX_IMAGE: ["sleep", "infinity"], WORKLOAD_IMAGE: ["bash"]}.items()
    ):
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Cmd": command, "Env": env, "WorkingDir": "/root"},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        files[f"{index}.json"] = json.dumps(config).encode()
        manifest.append({"Config": f"{index}.json", "RepoTags": [tag], "Layers": ["layer.tar"]})
    return _tar(files | {"manifest.json": json.dumps(manifest).encode()})


def _tar(entries: dict[str, bytes | Path | None]) -> bytes:
    """Bytes make a file, a path makes a link to it, and None makes a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o1777 if name == "tmp" else 0o755
            if isinstance(content, bytes):
                entry.size, entry.mode = len(content), 0o644
                tar.addfile(entry, io.BytesIO(content))
            else:
                entry.type, entry.linkname = (
                    (tarfile.SYMTYPE, str(content)) if content else (tarfile.DIRTYPE, "")
                )
                tar.addfile(entry)
    return buffer.getvalue()
