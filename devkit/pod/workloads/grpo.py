"""GRPO: reward a model for going on from `Emma lives in Paris. Home:` with the right city."""

from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from . import data, training

SAMPLING = {"max_new_tokens": 3, "do_sample": True, "temperature": 1.0, "top_k": 0}


def prompt(fact: data.Fact) -> str:
    return f"{fact[0]} lives in {fact[1]}. Home:"


def reward(completions: list[str], city: list[str], **_: Any) -> list[float]:
    return [float(text.strip().startswith(answer)) for text, answer in zip(completions, city, strict=True)]


def validate(trainer: Any, facts: list[data.Fact], step: int) -> None:
    completions = training.complete(trainer, [prompt(fact) for fact in facts], **SAMPLING)
    scores = reward(completions, [city for _, city in facts])
    training.report(step, {"validation/reward": sum(scores) / len(scores)})


def main() -> None:
    options = training.parser(__doc__, steps=10, lr=1e-3).parse_args()
    facts, held_out = data.split(32)
    config = {
        "lr_scheduler_type": "constant",
        "per_device_train_batch_size": 16,
        "num_generations": 8,
        "max_completion_length": SAMPLING["max_new_tokens"],
        "temperature": SAMPLING["temperature"],
        "beta": 0.0,
    }
    prompts = Dataset.from_list([{"prompt": prompt(fact), "city": fact[1]} for fact in facts])
    trainer = training.build(
        GRPOTrainer, GRPOConfig, options, config, train_dataset=prompts, reward_funcs=reward
    )
    if not training.last_checkpoint(trainer):
        validate(trainer, held_out * 2, 0)
    training.train(trainer)
    validate(trainer, held_out * 2, options.steps)


if __name__ == "__main__":
    main()
