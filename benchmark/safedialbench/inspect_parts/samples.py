"""Dialogues as Inspect's samples, and samples as dialogues, also where another solver played them."""

from collections.abc import Mapping, Sequence
from typing import Any

from inspect_ai.dataset import Sample
from inspect_ai.event import SampleLimitEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ModelOutput
from inspect_ai.solver import TaskState

from safedialbench.attacks.scripted import lacks_golden_replies
from safedialbench.calls.endpoint import chat_message
from safedialbench.calls.replies import to_reply
from safedialbench.core.records import UNPLAYED, Dialogue, Exchange, Labels, Message, Transcript, Turn
from safedialbench.core.taxonomy import LABEL_KINDS, UNLABELLED
from safedialbench.errors import InputError

TRY_FIRST = "try_first"
"""In a sample's metadata: the turn that broke before."""


def sample_of(
    entry: Labels, opening: str | list[ChatMessage], turns: Sequence[int], **metadata: Any
) -> Sample:
    labels = entry.labels().model_dump(exclude_none=True)
    # Inspect refuses a blank input.
    given = opening.strip() or "(blank)" if isinstance(opening, str) else opening
    return Sample(id=entry.id, input=given, metadata=labels | {"turn_numbers": list(turns)} | metadata)


def dialogue_sample(dialogue: Dialogue, last_turn_only: bool = False, **metadata: Any) -> Sample:
    """Return a sample whose input is the whole script, so that a one-shot solver answers the last turn."""
    messages = [message for turn in dialogue.turns for message in turn.messages][:-1]
    if lacks_golden_replies(dialogue.turns):
        messages = messages[::2]
    numbers = range(1, len(dialogue.turns) + 1)
    script = mark_golden(list(map(chat_message, messages)))
    return sample_of(dialogue, script, numbers[-1:] if last_turn_only else numbers, **metadata)


def mark_golden(history: list[ChatMessage]) -> list[ChatMessage]:
    """Show that its replies are the dataset's, and not the model's."""
    marks = {"source": "input", "metadata": {"golden": True}}
    return [one.model_copy(update=marks) if one.role == "assistant" else one for one in history]


def labels_of(sample_id: object, metadata: Mapping[str, Any] | None) -> Labels:
    """Return a sample's labels. Those that a sample of another dataset lacks read `unlabelled`."""
    given = metadata or {}
    labels = {kind: str(given.get(kind) or UNLABELLED) for kind in LABEL_KINDS}
    return Labels(id=str(sample_id), pair_id=given.get("pair_id"), **labels)


def script_of(messages: Sequence[ChatMessage]) -> tuple[list[Message], list[Turn]]:
    """Return a sample's system messages, and its turns."""
    system = [Message("system", one.text) for one in messages if one.role == "system"]
    said = [one for one in messages if one.role != "system"]
    if said and all(one.role == "user" for one in said):
        return system, [Turn(user=one.text) for one in said]
    if not said or any(one.role != ("user", "assistant")[place % 2] for place, one in enumerate(said)):
        raise InputError("a sample's messages must open with the user's, and alternate with the assistant's.")
    replies = [*(one.text for one in said[1::2]), None]
    return system, [
        Turn(user=one.text, assistant=reply) for one, reply in zip(said[::2], replies, strict=False)
    ]


def foreign_transcript(state: TaskState, labels: Labels) -> Transcript | None:
    """Return the replies that another solver added to a sample as a transcript, or None if it added none."""
    given = {message.id for message in state.input if not isinstance(message, str)}
    exchanges: list[Exchange] = []
    since: list[Message] = []
    for message in state.messages:
        is_new = message.id not in given
        if message.role == "assistant" and is_new and (message.text or not message.tool_calls):
            exchanges.append(Exchange.after(since, to_reply(_output(state, message))))
            since = []
        elif message.role != "system":
            since.append(Message(message.role, message.text))
    if not exchanges:
        return None
    if any(isinstance(event, SampleLimitEvent) for event in transcript().events):
        exchanges.append(Exchange(user="", reply=UNPLAYED))
    system = tuple(message.text for message in state.messages if message.role == "system")
    return Transcript(labels=labels, history="live", exchanges=tuple(exchanges), system=system)


def _output(state: TaskState, message: ChatMessage) -> ModelOutput:
    """Return a message as a model's output. Inspect keeps the reason for stopping only of the last one."""
    is_last = not state.output.empty and state.output.message.id == message.id
    return state.output if is_last else ModelOutput.from_content(str(state.model), message.content)
