"""The pretrained model of the built-in workloads, at a pinned revision."""

import hashlib
import json
import os
from pathlib import Path

import requests

from devkit.core import pins
from devkit.core.errors import DevkitError
from devkit.system.cache import store


def item() -> store.Item:
    pin = pins.table()["model"]
    return store.Item("model", json.dumps(pin), f"Downloading {pin['name']}", 20, 0.3, _download)


def _download(folder: Path) -> None:
    pin = pins.table()["model"]
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    store.downloads("model").mkdir(parents=True, exist_ok=True)
    for name, checksum in pin["files"].items():
        partial = store.downloads("model") / checksum
        try:
            fetch(f"{hub}/{pin['name']}/resolve/{pin['revision']}/{name}", partial, checksum)
        except requests.RequestException as error:
            cause = error if error.response is not None else f"{hub} does not answer"
            raise store.offline(f"the model {pin['name']}", cause) from error
    for name, checksum in pin["files"].items():
        (store.downloads("model") / checksum).rename(folder / name)


def fetch(url: str, target: Path, checksum: str) -> None:
    """Download to `target`, going on from where an earlier try stopped."""
    target.touch()
    if _sha256(target) == checksum:
        return
    resume = {"Range": f"bytes={target.stat().st_size}-"} if target.stat().st_size else {}
    with requests.get(url, headers=resume, stream=True, timeout=(15, 300)) as response:
        if response.status_code != 416:  # 416: ours is too long, which the checksum will show
            response.raise_for_status()
            with target.open("ab" if response.status_code == 206 else "wb") as file:
                file.writelines(response.iter_content(2**20))
    if _sha256(target) != checksum:
        target.unlink()
        raise DevkitError(f"{url} does not match its pinned checksum", fix="run the command again")


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
