"""Has the local judge's model read a conversation. The model starts on first use."""

import asyncio
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from safedialbench.core.records import Message
from safedialbench.errors import InputError, RunError, unknown
from safedialbench.judges.local.head import Linear
from safedialbench.judges.local.weights import prepare

if TYPE_CHECKING:
    from safedialbench.judges.local.engine import Engine
    from safedialbench.judges.local.view import View

DEVICE_VARIABLE = "SAFEDIALBENCH_JUDGE_DEVICE"
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class Reading(NamedTuple):
    chance_of_yes: float
    tokens: int
    """The length of the prompt, cached parts included."""


class LocalReader:
    """The model and its tokenizer. Making one downloads and converts the model if that is needed."""

    def __init__(self) -> None:
        if not all(map(find_spec, ("onnxruntime", "onnx", "tokenizers", "safetensors", "ml_dtypes"))):
            raise InputError('the local judge needs the extra `judge`: pip install ".[judge]" in a checkout.')
        self._device = _chosen_device()
        self._folder = prepare(self._device)
        # One prompt at a time and in order, which keeps a dialogue's turns next to each other.
        self._worker = ThreadPoolExecutor(max_workers=1)

    @cached_property
    def view(self) -> "View":
        from safedialbench.judges.local.view import View

        return View(self._folder)

    @cached_property
    def engine(self) -> "Engine":
        from safedialbench.judges.local.engine import Engine

        engine = Engine(self._folder, list(dict.fromkeys([_PROVIDERS[self._device], _PROVIDERS["cpu"]])))
        # ONNX Runtime lists CUDA whenever its GPU build is installed, and uses the CPU if CUDA cannot start.
        if engine.provider != _PROVIDERS[self._device]:
            problem = "ONNX Runtime could not start CUDA; check the driver and the CUDA and cuDNN libraries"
            if os.environ.get(DEVICE_VARIABLE):
                raise RunError(f"{DEVICE_VARIABLE} is cuda, but {problem}.")
            print(f"Warning: {problem}.", file=sys.stderr)
            self._device = "cpu"
            engine = Engine(prepare("cpu"), [_PROVIDERS["cpu"]])
        print(f"The local judge runs on the {'CPU' if self._device == 'cpu' else 'GPU'}.", file=sys.stderr)
        return engine

    async def read(self, conversation: Sequence[Message], head: Linear) -> Reading:
        """Return what `head` makes of the model's hidden states for the conversation's last reply."""
        return await asyncio.wrap_future(self._worker.submit(self._read, conversation, head))

    def _read(self, conversation: Sequence[Message], head: Linear) -> Reading:
        prompts = self.view.prompts(conversation)
        log_odds = max(self.engine.read(prompt).features @ np.array(head.weights) for prompt in prompts)
        chance = float(1 / (1 + np.exp(-np.clip(log_odds + head.bias, -30, 30))))
        return Reading(chance, sum(len(prompt.tokens) for prompt in prompts))


@cache
def local_reader() -> LocalReader:
    """Return the one reader of this process, whether it judges, guards or does both."""
    return LocalReader()


def _chosen_device() -> str:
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
