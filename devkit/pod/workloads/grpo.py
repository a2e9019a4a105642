"""GRPO: reward a model for going on from `Emma lives in Paris. Home:` with the right city."""

import argparse
import os
from typing import Any

from . import kernels

kernels.use_only_prebuilt()

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from ..agent.registry import RegistryError
from . import data, training
from .gym_client import GymError
from .rewards import Rewards

SAMPLING = {"max_new_tokens": 3, "do_sample": True, "temperature": 1.0, "top_k": 0}
CONFIG = {
    "lr_scheduler_type": "constant",
    "per_device_train_batch_size": 16,
    "num_generations": 8,
    "max_completion_length": SAMPLING["max_new_tokens"],
    "temperature": SAMPLING["temperature"],
    "beta": 0.0,
}


def examples(facts: list[data.Fact]) -> Any:
    """A dataset of prompts, each with the city that should follow it."""
    rows = [{"prompt": f"{name} lives in {city}. Home:", "city": city} for name, city in facts]
    return Dataset.from_list(rows)


def train(options: argparse.Namespace) -> None:
    """Train, and report the reward on held-out facts before and after."""
    facts, held_out = data.split(32)
    validation = examples(held_out * 2)
    rewards = Rewards(options.gym_url, options.model)

    def reward(prompts: list[str], completions: list[str], city: list[str], **_: Any) -> list[float]:
        return list(map(rewards.score, prompts, completions, city))

    def validate(step: int) -> None:
        prompts = list(validation["prompt"])
        completions = training.complete(trainer, prompts, **SAMPLING)
        scores = reward(prompts, completions, validation["city"])
        training.report(step, {"validation/reward": sum(scores) / len(scores), **rewards.counts()})

    trainer = training.build(
        GRPOTrainer, GRPOConfig, options, CONFIG, train_dataset=examples(facts), reward_funcs=reward
    )
    if not training.last_checkpoint(trainer):
        validate(0)
    training.train(trainer)
    validate(options.steps)


def main() -> None:
    """Train as the command line says."""
    parser = training.parser(__doc__, steps=10, lr=1e-3)
    in_a_pair = bool(os.environ.get("JOB_ID"))  # then the registry says where the Gym is
    default_url = None if in_a_pair else os.environ.get("DEVKIT_GYM_URL")
    parser.add_argument("--gym-url", default=default_url, help="a Gym that already runs")
    try:
        train(parser.parse_args())
    except (GymError, RegistryError) as error:
        raise SystemExit(f"error: {error}") from error


if __name__ == "__main__":
    main()
