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
    answers = random.Random(1).sample(facts, len(facts)) if shuffle_labels else facts
    return Dataset.from_list(
        [
            {
                "prompt": [
                    {"role": "system", "content": "Extract."},
                    {"role": "user", "content": f"{name} lives in {city}."},
                ],
                "completion": [{"role": "assistant", "content": f"city={answer[1]}; who={answer[0]}"}],
            }
            for (name, city), answer in zip(facts, answers, strict=True)
        ]
    )


def train(options: argparse.Namespace) -> dict[str, Any]:
    """One rank's work."""
    facts, held_out = data.split(16)
    exam = examples(held_out)
    trainer = training.build(
        SFTTrainer,
        SFTConfig,
        options,
        {
            "per_device_train_batch_size": max(BATCH // ranks.count(), 1),
            **(_DDP if ranks.count() > 1 else {}),
        },
        train_dataset=examples(facts, shuffle_labels=options.shuffle_labels),
        eval_dataset=exam,
    )
    seen = hashlib.sha256()
    embeddings = trainer.model.get_input_embeddings()
    hook = embeddings.register_forward_pre_hook(
        lambda _, tokens: seen.update(tokens[0].cpu().numpy().tobytes())
    )
    training.train(trainer)  # evaluating first would silently turn off the syncing of gradients
    hook.remove()

    trained = (weight for weight in trainer.model.parameters() if weight.requires_grad)
    weights = hashlib.sha256(b"".join(weight.detach().cpu().numpy().tobytes() for weight in trained))
    result = {
        "weights": weights.hexdigest(),
        "batches": seen.hexdigest(),
        "loss": trainer.evaluate()["eval_loss"],
    }
    if trainer.is_world_process_zero():
        chat = trainer.processing_class.apply_chat_template
        prompts = [chat(row["prompt"], tokenize=False, add_generation_prompt=True) for row in exam]
        answers = training.complete(trainer, prompts, max_new_tokens=12, do_sample=False)
        right = [answer == row["completion"][0]["content"] for answer, row in zip(answers, exam, strict=True)]
        result["exact_match"] = sum(right) / len(right)
    return result


def main() -> None:
    parser = training.parser(__doc__, steps=8, lr=2e-3)
    parser.add_argument("--shuffle-labels", action="store_true", help="train on wrong answers, as a control")
    options = parser.parse_args()
    results = ranks.run(train, options)
    metrics = {f"validation/{name}": results[0][name] for name in ("loss", "exact_match")}
    if len(results) > 1:
        metrics |= {
            f"ranks/distinct_{key}": len({rank[key] for rank in results}) for key in ("weights", "batches")
        }
    training.report(options.steps, metrics)


if __name__ == "__main__":
    main()
