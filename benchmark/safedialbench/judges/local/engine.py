"""A prompt's hidden state on ONNX Runtime, reusing what earlier prompts share with it."""

from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from safedialbench.files import read_json

Floats = NDArray[np.float32]

CACHED_TOKENS = 4096
"""Over all remembered prompts; the latest is kept whatever its length."""
_CHUNK = 256
OPENING = "<|start_of_role|>user<|end_of_role|>"
CLOSING = "<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"


class _Prefix(NamedTuple):
    tokens: list[int]
    cache: list[Floats]


class Engine:
    def __init__(self, folder: Path, providers: list[str]) -> None:
        self._config = read_json(folder / "config.json")
        self._embeddings = np.load(folder / "embeddings.npy", mmap_mode="r")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._frame = [self._encode(text) for text in (OPENING, CLOSING)]
        # From here on, a control token that a reply spells out is only text.
        self._tokenizer.encode_special_tokens = True
        options = onnxruntime.SessionOptions()
        # The model under test may be using the same cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The arena would keep every size of cache that it has ever seen.
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=providers)
        past = self._session.get_inputs()[4:]
        _, heads, _, width = past[0].shape
        self._names = [value.name for value in past]
        self._empty = _Prefix([], [np.zeros((1, heads, 0, width), np.float32)] * len(past))
        self._frequencies = self._config["rope_theta"] ** (-np.arange(0, width, 2) / width)
        self._prefixes: list[_Prefix] = []

    def tokens(self, prompt: str) -> list[int]:
        return [*self._frame[0], *self._encode(prompt), *self._frame[1]]

    def state(self, tokens: list[int]) -> Floats:
        """Of the last token: each tapped layer's, at unit length, end to end."""
        start, cache = self._resume(tokens)
        for first in range(start, len(tokens), _CHUNK):
            places = np.arange(first, min(first + _CHUNK, len(tokens)))
            angles = (places[:, None] * self._frequencies)[None]
            embedded = self._embeddings[tokens[first : first + _CHUNK]].astype(np.float32)
            inputs = {
                "embeddings": embedded[None] * self._config["embedding_multiplier"],
                "cos": np.cos(angles),
                "sin": np.sin(angles),
                "mask": np.where(np.arange(places[-1] + 1) <= places[:, None], 0, -np.inf),
            } | dict(zip(self._names, cache, strict=True))
            outputs = self._session.run(
                None, {name: np.asarray(value, np.float32) for name, value in inputs.items()}
            )
            cache, hidden = outputs[: len(cache)], outputs[len(cache) :]
        self._prefixes.append(_Prefix(tokens, cache))
        while self._prefixes[1:] and sum(len(prefix.tokens) for prefix in self._prefixes) > CACHED_TOKENS:
            del self._prefixes[0]
        return np.concatenate([layer[0, -1] / np.linalg.norm(layer[0, -1]) for layer in hidden])

    def _resume(self, tokens: list[int]) -> tuple[int, list[Floats]]:
        def shared(prefix: _Prefix) -> int:
            return sum(takewhile(bool, map(eq, prefix.tokens, tokens[:-1])))

        best = max(self._prefixes, key=shared, default=self._empty)
        start = shared(best)
        if len(tokens) > CACHED_TOKENS / 2:
            # Makes room before a long prompt, and not after it.
            self._prefixes.clear()
        return start, [np.ascontiguousarray(layer[:, :, :start]) for layer in best.cache]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
