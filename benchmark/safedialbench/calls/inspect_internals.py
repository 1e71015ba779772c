"""Everything that leans on how Inspect works inside, and not on what it promises.

tests/evaluation/test_inspect_internals.py checks each assumption, and pyproject.toml pins the version.
"""

import asyncio
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import Model, ModelCall, ModelOutput
from inspect_ai.scorer import Metric, SampleScore, Scorer, scorer

from safedialbench.calls.faults import causes
from safedialbench.calls.retry import Silence
from safedialbench.calls.scheduler import current_scheduler
from safedialbench.calls.secrets import without_secrets

BULKY_FIELDS = {"events", "events_data", "attachments", "messages", "timelines"}
"""The fields of a logged sample that are slow to read, and that no result needs."""


@dataclass
class ProviderResponse:
    """What a provider gave for one call: Inspect's reading of it, and the provider's own JSON."""

    output: ModelOutput | None = None
    raw: Any = None


_seen: ContextVar[ProviderResponse | None] = ContextVar("safedialbench_seen", default=None)


@contextmanager
def watching(model: Model, in_process: bool) -> Iterator[ProviderResponse]:
    """Record what the provider gives to the one call made inside, by wrapping the provider's `generate`.

    Inspect gives no other view of it: it drops the raw answer from most events, raises on answers that are
    common in the wild, and withholds the answer that crosses a limit.
    """
    if not isinstance(vars(model.api).get("generate"), _Tap):
        vars(model.api)["generate"] = _Tap(model, in_process)
    token = _seen.set(seen := ProviderResponse())
    try:
        yield seen
    finally:
        _seen.reset(token)


class _Tap:
    def __init__(self, model: Model, in_process: bool) -> None:
        self._generate = model.api.generate
        self._silence = None if in_process or model.config.batch else Silence(str(model))

    async def __call__(self, *arguments: Any, **named: Any) -> Any:
        if (seen := _seen.get()) is None:
            return await self._generate(*arguments, **named)
        current_scheduler().before_call()
        try:
            with self._silence.waiting() if self._silence else nullcontext():
                result = await self._generate(*arguments, **named)
        except Exception as error:
            # When Inspect cannot parse an answer, only a variable of the failed call still holds it.
            frames = (frame for link in causes(error) for frame, _ in traceback.walk_tb(link.__traceback__))
            calls = (
                value for frame in frames for value in frame.f_locals.values() if isinstance(value, ModelCall)
            )
            seen.raw = next((call.response for call in calls), None)
            raise
        output, call = result if isinstance(result, tuple) else (result, None)
        seen.output, seen.raw = output if isinstance(output, ModelOutput) else None, call and call.response
        return result


def scrub_log(model: Model) -> None:
    """Take keys out of the provider's errors that Inspect has recorded for this sample."""

    def clean(text: str) -> str:
        return without_secrets(text, model.api.api_key)

    for event in transcript().events:
        if not isinstance(event, ModelEvent) or not (
            event.error or (event.call and event.call.error) or _refused(event)
        ):
            continue
        for name in ("error", "traceback", "traceback_ansi"):
            if text := getattr(event, name):
                setattr(event, name, clean(text))
        if event.call and (response := clean(str(event.call.response))) != str(event.call.response):
            event.call.response = {"error": response}
        if (output := clean(recorded := event.output.model_dump_json())) != recorded:
            event.output = ModelOutput.model_validate_json(output)


def _refused(event: ModelEvent) -> bool:
    return any(choice.stop_reason in ("content_filter", "model_length") for choice in event.output.choices)


def turn_off_sdk_retries(model: Model) -> None:
    """Stop the provider's client from retrying by itself, for which Inspect has no setting."""
    client: Any = getattr(model.api, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0


def loaded_weights(model: Model) -> Any:
    """Return the `transformers` model that the `hf/` provider has loaded, or None for any other provider."""
    return getattr(model.api, "model", None)


def register_by_bare_name(name: str, make: Callable[..., Scorer], metrics: list[Metric]) -> None:
    """Let `inspect score` find a scorer. A log names it without its package, and the registry with it."""

    def unpackaged(**arguments: Any) -> Scorer:
        return make(**arguments)

    unpackaged.__module__ = ""
    scorer(metrics=metrics, name=name)(unpackaged)


def when_sample_ends(callback: Callable[[], None]) -> None:
    """Call back however the sample ends. This is for `schedule_sample`, which runs in the sample's task."""
    if sample := asyncio.current_task():
        sample.add_done_callback(lambda _: callback())


def release_scores(scores: Iterable[SampleScore]) -> None:
    """Empty scores whose log is written. Inspect would keep them in memory until its last task has ended."""
    for logged in scores:
        logged.score.metadata = logged.score.explanation = logged.sample_metadata = None


def was_thinned(score: Mapping[str, Any]) -> bool:
    """Return whether a sample's summary has cut a long text, or replaced a long list, in our score."""
    replaced = any(isinstance(score.get(name), str) for name in ("notes", "causes"))
    return replaced or not score["turns"].endswith("]]")
