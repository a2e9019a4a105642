"""Keeps the built-in workloads to the GPU code that torch was built with.

Left alone on CUDA, transformers downloads kernels from Hugging Face, and TRL and torch compile some with
Triton, which takes a C compiler. A model this small gains nothing from either.
"""

import os
import sys


def use_only_prebuilt() -> None:
    """Call this before importing torch, transformers or TRL, which decide as they are imported."""
    os.environ["USE_HUB_KERNELS"] = "NO"
    os.environ["TORCH_DISABLE_NATIVE_JIT"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or TRL reports each trainer to Hugging Face
    # TRL has no switch: it uses Triton if that is installed. To Python, this entry means that it is not.
    sys.modules["triton"] = None  # type: ignore[assignment]
