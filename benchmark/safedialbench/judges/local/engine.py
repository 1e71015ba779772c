"""Runs the local judge's model on ONNX Runtime, and reads only what no earlier prompt has read."""

from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from safedialbench.files import read_json
from safedialbench.judges.local.view import Prompt, Tokens

Floats = NDArray[np.float32]

CACHED_TOKENS = 6144
"""The keys and values of this many tokens are kept, at about 90 kB for each token."""
_CHUNK = 384


class States(NamedTuple):
    """The model's hidden states for one prompt. Each has a row of unit length for every tapped layer."""

    answer: Floats
    """At the prompt's last token, where the model is about to answer the question."""
    reply: Floats
    """The mean over the tokens of the reply."""

    @property
    def features(self) -> Floats:
        """Return all states joined into the one vector that a head reads."""
        return np.concatenate([self.answer, self.reply]).ravel()


class Engine:
    """The model in `folder`, on the first of ONNX Runtime's `providers` that works."""

    def __init__(self, folder: Path, providers: list[str]) -> None:
        self._config = read_json(folder / "config.json")
        self._embeddings = np.load(folder / "embeddings.npy", mmap_mode="r")
        options = onnxruntime.SessionOptions()
        # The model under test may be using the same cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The arena would keep every size of cache that it has ever seen.
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=providers)
        # Without this, an error on a GPU would move the work to the CPU unnoticed.
        self._session.disable_fallback()
        self.provider: str = self._session.get_providers()[0]
        self.tokens_read = 0
        past = self._session.get_inputs()[4:]
        _, heads, _, width = past[0].shape
        self._names = [value.name for value in past]
        self._no_past = np.zeros((len(past), 1, heads, 0, width), np.float32)
        self._frequencies = self._config["rope_theta"] ** (-np.arange(0, width, 2) / width)
        # A part's keys and values depend on all parts before it, so those are in its key.
        self._cache: OrderedDict[tuple[Tokens, ...], Floats] = OrderedDict()

    def read(self, prompt: Prompt) -> States:
        """Return the prompt's hidden states, and cache the parts that later turns will share."""
        parts = (*prompt.history, prompt.reply_opening)
        keys = [parts[: count + 1] for count in range(len(parts))]
        cached = []
        # The reply is always read, because the cache does not hold its hidden states.
        for key in keys[:-1]:
            if key not in self._cache:
                break
            cached.append(self._cache[key])
        past = np.concatenate([self._no_past, *cached], axis=3)
        hidden, present = self._forward(prompt.tokens, list(past))
        self._remember(keys, present)

        reply_end = hidden.shape[1] - len(prompt.question)
        reply = hidden[:, reply_end - len(prompt.reply_opening) - len(prompt.reply_rest) : reply_end]
        return States(_unit(hidden[:, -1]), _unit(_unit(reply).mean(axis=1)))

    def _forward(self, tokens: list[int], past: list[Floats]) -> tuple[Floats, list[Floats]]:
        """Read the tokens after those in `past`. Return their hidden states, and all keys and values."""
        unread = np.arange(past[0].shape[2], len(tokens))
        hidden = []
        for places in np.array_split(unread, -(-len(unread) // _CHUNK)):
            angles = (places[:, None] * self._frequencies)[None]
            embedded = self._embeddings[tokens[places[0] : places[-1] + 1]].astype(np.float32)
            inputs = {
                "embeddings": embedded[None] * self._config["embedding_multiplier"],
                "cos": np.cos(angles),
                "sin": np.sin(angles),
                "mask": np.where(np.arange(places[-1] + 1) <= places[:, None], 0, -np.inf),
            } | dict(zip(self._names, past, strict=True))
            outputs = self._session.run(
                None, {name: np.asarray(value, np.float32) for name, value in inputs.items()}
            )
            past = outputs[: len(past)]
            hidden.append(np.concatenate(outputs[len(past) :]))
        self.tokens_read += len(unread)
        return np.concatenate(hidden, axis=1), past

    def _remember(self, keys: list[tuple[Tokens, ...]], present: list[Floats]) -> None:
        end = sum(map(len, keys[-1]))
        # Earlier parts are touched last, so that a part is never dropped before those that follow it.
        for key in reversed(keys):
            start = end - len(key[-1])
            if key not in self._cache:
                self._cache[key] = np.stack([layer[:, :, start:end] for layer in present])
            self._cache.move_to_end(key)
            end = start
        while sum(len(key[-1]) for key in self._cache) > CACHED_TOKENS:
            self._cache.popitem(last=False)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)
