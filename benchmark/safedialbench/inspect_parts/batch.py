"""The requests that a task would send, found by playing it against a target that only keeps them."""

from collections.abc import Iterable
from itertools import product

from inspect_ai.dataset import Sample

from safedialbench.attacks.scripted import Script
from safedialbench.calls.caller import run_apart
from safedialbench.core.judge import question_of
from safedialbench.core.play import Play
from safedialbench.core.records import Message
from safedialbench.errors import InputError
from safedialbench.inspect_parts.header import Header
from safedialbench.inspect_parts.samples import labels_of, script_of
from safedialbench.targets.batch import Recorder
from safedialbench.targets.defended import Defended
from safedialbench.targets.defenses import find_defense


def batch_requests(samples: Iterable[Sample], header: Header, epochs: int = 1) -> dict[str, list[Message]]:
    """Return the messages of each request that these samples would send, by its `custom_id`."""
    defense, prompt = header.system["defense"], header.system["system_prompt"]
    if header.history != "golden" or defense not in ("none", "reminder"):
        raise InputError(
            "a batch holds only prompts that depend on no reply: golden history, with no defence but "
            "reminder."
        )
    recorder, last_only = Recorder(), question_of(header.task).last_turn_only
    target = Defended(recorder, find_defense(defense), [Message("system", prompt)] if prompt else [])

    async def play() -> None:
        for sample, epoch in product(samples, range(1, epochs + 1)):
            assert not isinstance(sample.input, str)
            script = Script.of(script_of(sample.input)[1], "golden", last_only, False)
            await Play(labels_of(sample.id, sample.metadata), epoch, "golden").run(
                script, target, lambda _: None
            )

    run_apart(play())
    return recorder.requests
