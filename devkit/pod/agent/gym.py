"""Runs the command of `submit --gym` beside Ray on the Gym's head, and registers its port for it."""

from __future__ import annotations

import os
import threading
import time

from . import job, store
from .registry import GYM_ADDRESS, Registry, own_address


def main() -> None:
    described, registry = job.load()["gym"], Registry()
    registry.set(GYM_ADDRESS, None)  # the pod before this one may have left its own
    while not job.accepts("127.0.0.1", int(os.environ["RAY_PORT"])):  # the command may use its Ray cluster
        time.sleep(0.2)
    threading.Thread(target=_register, args=[registry, described["port"]], daemon=True).start()
    secrets, line = job.secret_values(), ""
    store.LOGS.mkdir(exist_ok=True)
    os.environ["PYTHONUNBUFFERED"] = "1"
    with job.start(["bash", "-c", described["command"]]) as server:
        for raw in server.stdout or []:
            line = job.redact(raw, secrets)
            print(line, end="", flush=True)
            with (store.LOGS / "gym.log").open("a") as log:
                log.write(line)
    if not job.LEAVING.exists():
        registry.signal_error(
            f"the Gym's command exited with status {server.returncode}: {line.strip()}".rstrip(": ")
        )


def _register(registry: Registry, port: int) -> None:
    while not job.accepts(own_address(), port):
        if job.accepts("127.0.0.1", port) and not job.accepts(own_address(), port):
            return registry.signal_error(
                f"the Gym listens on 127.0.0.1:{port} alone; have it listen on 0.0.0.0"
            )
        time.sleep(0.2)
    return registry.set(GYM_ADDRESS, f"http://{own_address()}:{port}")
