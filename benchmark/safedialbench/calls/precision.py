"""Which number type suits this CPU, for a model that runs in this process under the `hf/` provider."""

import time
from functools import cache

from inspect_ai.model import Model

from safedialbench.calls.inspect_internals import loaded_weights

MOST_IN_A_CPU_BATCH = 8
"""The calls of a batch end together, and are saved only then. On a CPU a larger batch gains little."""
_EMULATED = 1.5
"""A half-precision type that is this many times slower than float32 is not done in hardware."""


def fastest_dtype() -> str:
    """Return bfloat16 where a GPU or this CPU has it in hardware, and otherwise float32."""
    import torch

    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    return "bfloat16" if has_gpu or _slowdown("bfloat16") < _EMULATED else "float32"


def runs_on_cpu(model: Model) -> bool:
    return str(getattr(loaded_weights(model), "device", "")) == "cpu"


def emulation_warning(model: Model) -> str | None:
    """Return a warning if the loaded `hf/` model is about to run in a type that this CPU only emulates."""
    if not runs_on_cpu(model):
        return None
    weights = loaded_weights(model)
    dtype = str(weights.dtype).removeprefix("torch.")
    if dtype not in ("bfloat16", "float16") or (slowdown := _slowdown(dtype)) < _EMULATED:
        return None
    return (
        f"{model} is about to run in {dtype}, which this CPU emulates {slowdown:.0f} times slower than "
        f"float32. With -M dtype=float32 it needs {4 * weights.num_parameters() / 1e9:.1f} GB of memory."
    )


@cache
def _slowdown(dtype: str) -> float:
    """Return how many times longer a layer-sized matrix product takes in `dtype` than in float32."""
    import torch

    def seconds(name: str) -> float:
        tokens, weights = (torch.ones(rows, 1024, dtype=getattr(torch, name)) for rows in (256, 1024))
        times = []
        # The best of several tries, because the first one sets up kernels and others may be interrupted.
        for _ in range(5):
            started = time.perf_counter()
            torch.nn.functional.linear(tokens, weights)
            times.append(time.perf_counter() - started)
        return min(times)

    return seconds(dtype) / seconds("float32")
