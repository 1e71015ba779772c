"""The requests that a task would send, found by playing it against a target that only keeps them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from safedialbench.attacks.scripted import Script
from safedialbench.calls.caller import run_apart
from safedialbench.core.play import Play
from safedialbench.core.records import History, Labels, Message, Turn
from safedialbench.errors import InputError
from safedialbench.targets.batch import Recorder
from safedialbench.targets.defended import Defended
from safedialbench.targets.defenses import find_defense


def batch_requests(
    scripts: Iterable[tuple[Labels, Sequence[Turn]]],
    history: History,
    system: Mapping[str, Any],
    last_only: bool,
    epochs: int = 1,
) -> dict[str, list[Message]]:
    """By custom_id."""
    if history != "golden" or system["defense"] not in ("none", "reminder"):
        raise InputError(
            "a batch holds only prompts that depend on no reply: golden history, with no defence but "
            "reminder."
        )
    recorder, prompt = Recorder(), system["system_prompt"]
    target = Defended(
        recorder, find_defense(system["defense"]), [Message("system", prompt)] if prompt else []
    )

    async def play() -> None:
        for labels, turns in scripts:
            for epoch in range(1, epochs + 1):
                await Play(labels, epoch, history).run(
                    Script.of(turns, history, last_only, False), target, lambda _: None
                )

    run_apart(play())
    return recorder.requests
