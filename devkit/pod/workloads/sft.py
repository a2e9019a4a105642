"""Supervised fine-tuning: teach a model to turn `Emma lives in Paris.` into `city=Paris; who=Emma`."""

import argparse
import hashlib
import random
from typing import Any

from . import kernels

kernels.use_only_prebuilt()

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from . import data, ranks, training

BATCH = 4
# NCCL refuses two ranks on one card, which is what time slicing gives them.
_DDP = {"ddp_backend": "gloo", "ddp_find_unused_parameters": False}


def examples(facts: list[data.Fact], *, shuffle_labels: bool = False) -> Any:
    """A dataset of chats. With `shuffle_labels`, each prompt gets the answer to another."""
    answers = random.Random(1).sample(facts, len(facts)) if shuffle_labels else facts
    return Dataset.from_list([_chat(fact, answer) for fact, answer in zip(facts, answers, strict=True)])


def _chat(fact: data.Fact, answer: data.Fact) -> dict[str, Any]:
    name, city = fact
    answer_name, answer_city = answer
    return {
        "prompt": [
            {"role": "system", "content": "Extract."},
            {"role": "user", "content": f"{name} lives in {city}."},
        ],
        "completion": [{"role": "assistant", "content": f"city={answer_city}; who={answer_name}"}],
    }


def train(options: argparse.Namespace) -> dict[str, Any]:
    """Train as one rank. Return its validation results, and hashes of its weights and of its batches."""
    facts, held_out = data.split(16)
    validation = examples(held_out)
    config: dict[str, Any] = {"per_device_train_batch_size": max(BATCH // ranks.count(), 1)}
    if ranks.count() > 1:
        config |= _DDP
    trainer = training.build(
        SFTTrainer,
        SFTConfig,
        options,
        config,
        train_dataset=examples(facts, shuffle_labels=options.shuffle_labels),
        eval_dataset=validation,
    )
    batches = hashlib.sha256()

    def record_batch(_module: Any, inputs: Any) -> None:
        batches.update(inputs[0].cpu().numpy().tobytes())

    hook = trainer.model.get_input_embeddings().register_forward_pre_hook(record_batch)
    training.train(trainer)  # evaluating first would silently turn off the syncing of gradients
    hook.remove()

    result = {
        "weights": _hash_of_trained_weights(trainer.model),
        "batches": batches.hexdigest(),
        "loss": trainer.evaluate()["eval_loss"],
    }
    if trainer.is_world_process_zero():
        result["exact_match"] = _exact_match(trainer, validation)
    return result


def _hash_of_trained_weights(model: Any) -> str:
    digest = hashlib.sha256()
    for weight in model.parameters():
        if weight.requires_grad:
            digest.update(weight.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def _exact_match(trainer: Any, rows: Any) -> float:
    """The share of the rows for which the model writes exactly the right answer."""
    as_text = trainer.processing_class.apply_chat_template
    prompts = [as_text(row["prompt"], tokenize=False, add_generation_prompt=True) for row in rows]
    answers = training.complete(trainer, prompts, max_new_tokens=12, do_sample=False)
    right = [answer == row["completion"][0]["content"] for answer, row in zip(answers, rows, strict=True)]
    return sum(right) / len(right)


def main() -> None:
    """Train on every rank as the command line says, and report the first rank's results."""
    parser = training.parser(__doc__, steps=8, lr=2e-3)
    parser.add_argument("--shuffle-labels", action="store_true", help="train on wrong answers, as a control")
    options = parser.parse_args()
    results = ranks.run(train, options)
    metrics = {f"validation/{name}": results[0][name] for name in ("loss", "exact_match")}
    if len(results) > 1:
        metrics["ranks/distinct_weights"] = len({result["weights"] for result in results})
        metrics["ranks/distinct_batches"] = len({result["batches"] for result in results})
    training.report(options.steps, metrics)


if __name__ == "__main__":
    main()
