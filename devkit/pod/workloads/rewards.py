"""Where GRPO's rewards come from: this process, a Gym at a URL, or the Gym that the registry names."""

import json
import os

from ..agent import registry
from . import gym, gym_client, serving


class Rewards:
    def __init__(self, gym_url: str | None, model: str) -> None:
        self._gym = None
        if gym_url:
            self._gym = gym_client.Gym(lambda: gym_url)
        elif os.environ.get("JOB_ID"):
            shared = registry.Registry()
            # A Gym expects an OpenAI-style address. This trainer samples in process, so it only lists.
            listing = serving.serve({"GET /v1/models": lambda _: {"data": [{"id": model}]}}, "0.0.0.0", 0)
            address = f"http://{registry.own_address()}:{listing.server_port}/v1"
            shared.set(registry.POLICY_ADDRESSES, json.dumps([address]))
            self._gym = gym_client.Gym(lambda: shared.get(registry.GYM_ADDRESS))

    def score(self, prompt: str, completion: str, answer: str) -> float:
        if self._gym:
            return self._gym.verify(prompt, completion, expected_answer=answer)
        return gym.Config().score(completion, answer)

    def counts(self) -> dict[str, float]:
        """The rewards received from a Gym, beside what it has counted itself."""
        if not self._gym:
            return {}
        theirs = {key: count for key, count in self._gym.statistics().items() if isinstance(count, int)}
        return {
            f"gym/{key}": count for key, count in {"rewards_received": self._gym.verified, **theirs}.items()
        }
