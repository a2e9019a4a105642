"""Runs a function once on each GPU of a Ray cluster, as the ranks of one torch.distributed group."""

import os
import socket
from collections.abc import Callable
from typing import Any

from . import kernels


def count() -> int:
    """How many ranks the job has: one for each GPU, or one for each worker if it has no GPUs."""
    workers = int(os.environ.get("DEVKIT_WORKERS", 1))
    gpus_per_worker = int(os.environ.get("DEVKIT_GPUS_PER_WORKER", 1))
    return workers * max(gpus_per_worker, 1)


def run(function: Callable[..., Any], *args: Any) -> list[Any]:
    """Call `function(*args)` on each rank, and return the results in the order of the ranks."""
    if count() == 1:
        return [function(*args)]
    import ray  # takes a second that a lone rank can save

    ray.init(logging_level="warning")
    resources = {"num_gpus": 1} if int(os.environ["DEVKIT_GPUS_PER_WORKER"]) else {"num_cpus": 1}
    actors = [
        ray.remote(_Rank).options(**resources, scheduling_strategy="SPREAD").remote() for _ in range(count())
    ]
    host, port = ray.get(actors[0].free_address.remote())
    group = {"MASTER_ADDR": host, "MASTER_PORT": port, "WORLD_SIZE": count(), "LOCAL_RANK": 0}
    calls = [actor.call.remote({**group, "RANK": rank}, function, args) for rank, actor in enumerate(actors)]
    return list(ray.get(calls))


def card_of(gpu: str, cards: int) -> str:
    """The card for the GPU that Ray hands out. Ray counts each time slice, but CUDA counts each card once."""
    if not gpu.isdigit() or cards == 0:
        return gpu
    return str(int(gpu) % cards)


class _Rank:
    """The Ray actor of one rank."""

    def __init__(self) -> None:
        """This runs before the function arrives, and so before anything imports TRL or starts CUDA."""
        kernels.use_only_prebuilt()
        import torch

        gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
        if gpu:
            del os.environ["CUDA_VISIBLE_DEVICES"]  # so that all the pod's cards are counted
            os.environ["CUDA_VISIBLE_DEVICES"] = card_of(gpu, torch.cuda.device_count())

    def free_address(self) -> tuple[str, int]:
        with socket.create_server(("", 0)) as listener:
            return socket.gethostbyname(socket.gethostname()), listener.getsockname()[1]

    def call(self, env: dict[str, Any], function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        os.environ.update({name: str(value) for name, value in env.items()})
        return function(*args)
