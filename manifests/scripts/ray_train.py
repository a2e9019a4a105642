"""A job of several workers: the command is a Ray driver, and Ray Train starts a rank on each worker.

devkit submit --queue team-a --gpus 2 --workers 2 --code manifests/scripts -- python ray_train.py
"""

import json
import os

import ray.train
import ray.train.torch
import torch


def train() -> None:
    rank = ray.train.get_context().get_world_rank()
    model = ray.train.torch.prepare_model(torch.nn.Linear(8, 1))  # on this rank's device, with DDP
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(1, 31):
        inputs = torch.randn(64, 8, device=ray.train.torch.get_device())
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0:
            print(json.dumps({"step": step, "train/loss": loss.item()}))


ray.init()
# Ray counts a simulated GPU as a GPU, so ask a worker whether CUDA is really there.
cuda = ray.get(ray.remote(num_gpus=1)(lambda: torch.cuda.is_available()).remote())
ranks = int(os.environ["DEVKIT_WORKERS"]) * int(os.environ["DEVKIT_GPUS_PER_WORKER"])
ray.train.torch.TorchTrainer(
    train,
    scaling_config=ray.train.ScalingConfig(num_workers=ranks, use_gpu=cuda),
    run_config=ray.train.RunConfig(storage_path=os.environ["DEVKIT_CHECKPOINT_DIR"], name="train"),
).fit()
