"""A standalone Gym: it scores a completion against the expected answer."""

import argparse
import json
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from ..agent import registry
from . import gym_client, serving

MATCHES: dict[str, Callable[[str, str], bool]] = {
    "prefix": str.startswith,
    "exact": str.__eq__,
    "contains": str.__contains__,
}


@dataclass(frozen=True)
class Config:
    """Where the Gym listens, and how it compares a completion with the expected answer."""

    host: str = "0.0.0.0"
    port: int = 9090
    match: str = "prefix"
    ignore_case: bool = False

    @classmethod
    def read(cls, path: Path) -> "Config":
        """Read a YAML file, and exit with a message if it is wrong."""
        try:
            values = yaml.safe_load(path.read_bytes()) or {}
        except (OSError, yaml.YAMLError) as error:
            raise SystemExit(f"cannot read {path}: {error}") from error
        types = {known.name: known.type for known in fields(cls)}
        valid = isinstance(values, dict) and all(type(values[key]) is types.get(key) for key in values)
        if not valid:
            raise SystemExit(f"{path} may set only these, as in the defaults: {vars(cls())}")
        if values.get("match", cls.match) not in MATCHES:
            raise SystemExit(f"{path}: match must be one of: {', '.join(MATCHES)}")
        return cls(**values)

    def score(self, completion: str, expected: str) -> float:
        """1 if the completion matches, and 0 if not."""
        completion = completion.strip()
        if self.ignore_case:
            completion = completion.casefold()
            expected = expected.casefold()
        else:
            expected = str(expected)  # a request may give a number
        matches = MATCHES[self.match]
        return float(matches(completion, expected))


class Gym:
    """The pages of the Gym's server, and what it has counted."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts = {"requests": 0, "policies_reached": 0}
        self._lock = threading.Lock()

    def routes(self) -> dict[str, serving.Route]:
        """What to pass to `serving.serve`."""
        return {
            "POST /verify": self.verify,
            "GET /stats": lambda _: dict(self.counts),
            "GET /health": lambda _: {},
        }

    def verify(self, request: Any) -> dict[str, Any]:
        """Answer a request in NeMo Gym's format: the same object, with a `reward`."""
        messages = [item for item in request["response"]["output"] if item["type"] == "message"]
        text = "".join(part["text"] for message in messages for part in message["content"])
        reward = self.config.score(text, request["expected_answer"])
        with self._lock:
            self.counts["requests"] += 1
        return {**request, "reward": reward, "extracted_answer": text.strip()}

    def join(self, job_id: str, port: int) -> None:
        """Publish this Gym's address in the registry, then wait for the trainer's and call it."""
        shared = registry.Registry(job_id)
        shared.set(registry.GYM_ADDRESS, f"http://{registry.own_address()}:{port}")
        for url in json.loads(shared.get(registry.POLICY_ADDRESSES, timeout=3600)):
            models = gym_client.fetch(f"{url}/models", timeout=30)["data"]
            print(f"The trainer at {url} trains {models[0]['id']}", flush=True)
            self.counts["policies_reached"] += 1


def main() -> None:
    """Serve until the pod ends."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, help="a YAML file like manifests/gym-config.yaml")
    parser.add_argument("--job-id", default=os.environ.get("JOB_ID"), help="the registry to join, if any")
    options = parser.parse_args()
    config = Config.read(options.config) if options.config else Config()
    gym = Gym(config)
    port = serving.serve(gym.routes(), config.host, config.port).server_port
    print(f"The Gym listens on port {port}", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if options.job_id:
        gym.join(options.job_id, port)
    signal.pause()


if __name__ == "__main__":
    main()
