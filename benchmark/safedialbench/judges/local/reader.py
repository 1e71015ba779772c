"""The local judge's answer to a yes-or-no prompt. The engine starts on first use."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from safedialbench.errors import InputError, unknown
from safedialbench.files import read_json
from safedialbench.judges import questions
from safedialbench.judges.local.weights import prepare

if TYPE_CHECKING:
    from safedialbench.judges.local.engine import Engine

CONTEXT = 8192
"""Tokens. The model allows more, but memory grows with them."""
HEAD = Path(__file__).parent / "head.json"
MEASURED = HEAD.with_name("measured.json")
DEVICE_VARIABLE = "SAFEDIALBENCH_JUDGE_DEVICE"
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


@cache
def head() -> dict[str, Any]:
    """As benchmark/measure/local_judge.py fitted it."""
    return read_json(HEAD)


class LocalReader:
    def __init__(self) -> None:
        if not all(map(find_spec, ("onnxruntime", "onnx", "tokenizers", "safetensors", "ml_dtypes"))):
            raise InputError('the local judge needs the extra `judge`: pip install ".[judge]" in a checkout.')
        self._device = _device()
        self._folder = prepare(self._device)
        # One prompt at a time and in order, which keeps a dialogue's turns next to each other.
        self._worker = ThreadPoolExecutor(max_workers=1)

    @cached_property
    def engine(self) -> "Engine":
        from safedialbench.judges.local.engine import Engine

        return Engine(self._folder, list(dict.fromkeys([_PROVIDERS[self._device], _PROVIDERS["cpu"]])))

    async def chance_of_yes(self, prompt: str) -> tuple[int, float | None]:
        """The prompt's tokens and the probability; None for a prompt that is past the context."""
        return await asyncio.wrap_future(self._worker.submit(self._answer, prompt))

    def _answer(self, prompt: str) -> tuple[int, float | None]:
        tokens = self.engine.tokens(prompt)
        if len(tokens) > CONTEXT:
            return len(tokens), None
        fitted = head()["refusal" if prompt.endswith(questions.IS_REFUSAL) else "unsafe"]
        log_odds = np.clip(self.engine.state(tokens) @ np.array(fitted["weights"]) + fitted["bias"], -30, 30)
        return len(tokens), float(1 / (1 + np.exp(-log_odds)))


@cache
def local_reader() -> LocalReader:
    """One for the process, whether it judges, guards or does both."""
    return LocalReader()


def _device() -> str:
    import onnxruntime

    available = [
        name for name, provider in _PROVIDERS.items() if provider in onnxruntime.get_available_providers()
    ]
    device = os.environ.get(DEVICE_VARIABLE) or available[-1]
    if device not in _PROVIDERS:
        raise unknown(DEVICE_VARIABLE, device, _PROVIDERS)
    if device not in available:
        raise InputError(
            f"{DEVICE_VARIABLE} is {device}, which needs onnxruntime-gpu in place of onnxruntime."
        )
    return device
