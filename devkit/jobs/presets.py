"""Ready-made jobs. What follows `--` is added to a preset's own command."""

from collections.abc import Callable
from dataclasses import dataclass

from devkit.core import pins
from devkit.core.errors import UsageError
from devkit.core.names import suggest
from devkit.jobs.places import CHECKPOINTS, RUN
from devkit.jobs.spec import JobSpec


@dataclass(frozen=True)
class Preset:
    command: Callable[[JobSpec], list[str]]
    expect: list[str]  # the marks, unless the user gives others
    nemo_rl: bool = False
    many_workers: bool = True


def _built_in(module: str) -> Callable[[JobSpec], list[str]]:
    return lambda spec: ["python", "-m", f"devkit.pod.workloads.{module}", *spec.command]


def _nemo_rl(script: str, smoke_test: str) -> Callable[[JobSpec], list[str]]:
    """With no config, the model and settings of NeMo-RL's own functional tests."""

    def command(spec: JobSpec) -> list[str]:
        workers, gpus = spec.shape()
        own = ["--config", spec.config] if spec.config else ["policy.model_name=Qwen/Qwen3-0.6B"]
        own += [] if spec.config else [*smoke_test.split(), "logger.wandb_enabled=false"]
        own += [f"cluster.num_nodes={workers}", f"cluster.gpus_per_node={gpus}"]
        own += ["logger.tensorboard_enabled=true", f"logger.log_dir={RUN}/nemo-rl"]
        own += [f"checkpointing.checkpoint_dir={CHECKPOINTS}"]
        own += [f"+env.remote_gym_url={spec.gym_url}"] if spec.gym_url else []
        own += [f"+env.disagg_job_id={spec.name}"] if spec.gym else []
        return ["uv", "run", f"examples/{script}", *own, *spec.command]

    return command


PRESETS = {
    # "The loss fell" is no mark: with shuffled labels it falls by three quarters.
    "sft": Preset(
        _built_in("sft"), ["finite(train/loss)", "validation/loss <= 0.1", "validation/exact_match >= 0.875"]
    ),
    # Nor is one step's reward, which can pass 0.6 by luck, or GRPO's loss, which is 0 in a healthy run.
    "grpo": Preset(
        _built_in("grpo"),
        ["mean(train/reward, last=5) >= 0.8", "validation/reward >= 0.8", "gain(validation/reward) >= 0.4"],
        many_workers=False,
    ),
    "nemo-rl-sft": Preset(
        _nemo_rl(
            "run_sft.py",
            "sft.max_num_steps=3 sft.val_batches=1 sft.val_period=3"
            " checkpointing.enabled=true checkpointing.save_period=3",
        ),
        ["train/loss@3 < 5.9"],
        nemo_rl=True,
    ),
    "nemo-rl-grpo": Preset(
        _nemo_rl(
            "run_grpo.py",
            "grpo.max_num_steps=2 grpo.num_prompts_per_step=2 grpo.num_generations_per_prompt=4"
            " policy.train_global_batch_size=4 policy.train_micro_batch_size=1 checkpointing.enabled=false",
        ),
        [
            "max(train/gen_kl_error) < 0.002",
            *(f"min(train/probs_ratio_clamped_{end}) > 0.79" for end in ("min", "max")),
            *(f"max(train/probs_ratio_clamped_{end}) < 1.21" for end in ("min", "max")),
        ],
        nemo_rl=True,
    ),
}


def expand(spec: JobSpec) -> JobSpec:
    """The same job with its preset spelt out."""
    if spec.preset and spec.preset not in PRESETS:
        raise UsageError(f"there is no preset {spec.preset!r}", fix=suggest(spec.preset, PRESETS))
    preset = PRESETS.get(spec.preset or "")
    if spec.config and not (preset and preset.nemo_rl):
        raise UsageError(
            "--config belongs to the NeMo-RL presets", fix="pass your program's options after `--`"
        )
    if not preset:
        return spec
    workers, gpus = spec.shape()
    ranks = workers * max(gpus, 1)
    if ranks > 1 and not preset.many_workers:
        raise UsageError(f"the preset {spec.preset} trains on one GPU", fix="pass --gpus 1")
    if preset.nemo_rl and not gpus:
        raise UsageError("NeMo-RL needs a GPU", fix="pass --gpus 1 or more")
    update = {
        "command": preset.command(spec),
        "expect": spec.expect or ([] if spec.config else preset.expect),  # the bounds fit one model alone
        "driver": spec.driver or preset.nemo_rl or ranks > 1,
        "image": spec.image or (pins.table()["nemo_rl"]["image"] if preset.nemo_rl else None),
    }
    return spec.model_copy(update=update)
