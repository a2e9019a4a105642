"""A Dynamo worker that samples with transformers: `dynamo_worker FOLDER NAME`.

The frontend applies the chat template and turns text into tokens and back, so this sees only their ids.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import kernels

kernels.use_only_prebuilt()
os.environ.setdefault(
    "OMP_NUM_THREADS", "1"
)  # on a busy host, threads spend most of their time on each other

import torch  # noqa: E402
import transformers  # noqa: E402
from dynamo.llm import ModelInput, ModelType, WorkerType, register_model  # noqa: E402
from dynamo.runtime import DistributedRuntime  # noqa: E402

MOST_TOKENS = 256  # if a request sets no limit


class Engine:
    """Requests take turns on one thread, a token at a time."""

    def __init__(self, folder: str) -> None:
        transformers.logging.disable_progress_bar()
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._model.to(self.device)
        self._thread = ThreadPoolExecutor(1)

    async def generate(self, request: dict[str, Any], context: Any) -> AsyncIterator[dict[str, Any]]:
        """Answer one of the frontend's requests."""
        most = request["stop_conditions"].get("max_tokens") or MOST_TOKENS
        endings = [] if request["stop_conditions"].get("ignore_eos") else request.get("eos_token_ids") or []
        tokens = self._sample(request["token_ids"], request["sampling_options"].get("temperature"))
        for count in range(1, most + 1):
            token = await asyncio.wrap_future(self._thread.submit(next, tokens))
            if context.is_stopped():
                return
            piece = {"index": 0, "token_ids": [token]}
            if token in endings or count == most:
                yield piece | {"finish_reason": "stop" if token in endings else "length"}
                return
            yield piece

    def _sample(self, prompt: list[int], temperature: float | None) -> Iterator[int]:
        unseen, cache = torch.tensor([prompt], device=self.device), None
        while True:
            with torch.inference_mode():
                output = self._model(unseen, cache=cache, use_cache=True, logits_to_keep=1)
                scores, cache = output.logits[:, -1], output.cache
                if temperature == 0:
                    unseen = scores.argmax(dim=-1, keepdim=True)
                else:
                    unseen = torch.softmax(scores / (temperature or 1), dim=-1).multinomial(1)
            yield int(unseen)


async def serve(folder: str, name: str) -> None:
    """The model is registered only once it is loaded, since that is what makes the frontend ready."""
    engine = Engine(folder)
    runtime = DistributedRuntime(asyncio.get_running_loop(), "file", "tcp")
    endpoint = runtime.endpoint("dynamo.backend.generate")
    apis = ModelType.Chat | ModelType.Completions
    await register_model(ModelInput.Tokens, apis, endpoint, folder, name, worker_type=WorkerType.Aggregated)
    print(f"Serving {name} on {engine.device}", flush=True)
    await endpoint.serve_endpoint(engine.generate)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
