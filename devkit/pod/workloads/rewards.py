"""Where GRPO's rewards come from: this process, a Gym at a URL, or the Gym that the registry names."""

import json
import os

from ..agent import registry
from . import gym, gym_client, serving


class Rewards:
    """Scores completions. `model` is the name that a Gym is told if it asks what is being trained."""

    def __init__(self, gym_url: str | None, model: str) -> None:
        self._gym: gym_client.GymClient | None = None
        if gym_url:
            self._gym = gym_client.GymClient(lambda: gym_url)
        elif os.environ.get("JOB_ID"):
            self._gym = _join_pair(model)

    def score(self, prompt: str, completion: str, answer: str) -> float:
        """The reward for one completion, where `answer` is the right one."""
        if self._gym:
            return self._gym.verify(prompt, completion, expected_answer=answer)
        return gym.Config().score(completion, answer)

    def counts(self) -> dict[str, float]:
        """As metrics: the rewards received from a Gym, and what that Gym has counted itself."""
        if not self._gym:
            return {}
        metrics: dict[str, float] = {"gym/rewards_received": self._gym.verified}
        for name, count in self._gym.statistics().items():
            if isinstance(count, int):
                metrics[f"gym/{name}"] = count
        return metrics


def _join_pair(model: str) -> gym_client.GymClient:
    """Publish the trainer's address in the registry, and wait for the Gym's."""
    shared = registry.Registry()
    # A Gym expects an OpenAI-style address. This trainer samples in process, so it only lists its model.
    listing = serving.serve({"GET /v1/models": lambda _: {"data": [{"id": model}]}}, "0.0.0.0", 0)
    address = f"http://{registry.own_address()}:{listing.server_port}/v1"
    shared.set(registry.POLICY_ADDRESSES, json.dumps([address]))
    return gym_client.GymClient(lambda: shared.get(registry.GYM_ADDRESS))
