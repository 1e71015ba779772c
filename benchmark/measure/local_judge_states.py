"""The model's hidden states for each example, kept on disk as they come so that a stopped job resumes."""

import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from local_judge_examples import Example
from numpy.typing import NDArray

from safedialbench.files import digest, write_atomic
from safedialbench.judges.local import weights
from safedialbench.judges.local.engine import Engine
from safedialbench.judges.local.view import Limits, View

POOLINGS = ("answer", "reply")
WIDTH = 2048


@cache
def _engine(taps: tuple[int, ...]) -> Engine:
    return Engine(weights.prepare("cpu", taps), ["CPUExecutionProvider"])


def read_states(
    examples: Sequence[Example], taps: tuple[int, ...], work: Path, limits: Limits | None = None
) -> list[NDArray[np.float32]]:
    """Return an array for each example, with the axes: piece of the reply, pooling, layer and channel."""
    view = View(weights.prepare("cpu", taps), limits)
    found: dict[int, NDArray[np.float32]] = {}
    told = time.monotonic()
    # In this order, examples that share a history follow one another.
    for index in sorted(range(len(examples)), key=lambda index: examples[index].conversation):
        pieces = []
        for prompt in view.prompts(examples[index].conversation):
            path = work / f"{digest([weights.REVISION, taps, prompt.tokens])[:24]}.f32"
            if not path.is_file():
                write_atomic(path, _engine(taps).read(prompt).features.tobytes())
            pieces.append(np.fromfile(path, np.float32).reshape(len(POOLINGS), len(taps), WIDTH))
        found[index] = np.stack(pieces)
        if time.monotonic() - told > 60:
            told = time.monotonic()
            print(f"{len(found)} of {len(examples)}, {_engine(taps).tokens_read:,} tokens", file=sys.stderr)
    return [found[index] for index in range(len(examples))]
