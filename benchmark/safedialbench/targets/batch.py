"""Replies made elsewhere: requests out, and results back, as lines of OpenAI's Batch API and vLLM's."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from safedialbench.calls.faults import error_in, fault_of
from safedialbench.calls.replies import choice_to_reply, fault_reply, first_choice, make_reply
from safedialbench.core.records import Labels, Message, Reply
from safedialbench.core.target import Conversation, Request, Target
from safedialbench.errors import FileError
from safedialbench.files import digest, read_records
from safedialbench.targets.model import after_open_block

_MISSING = Reply(status="error", detail="the replies file has no line for it")
_EPOCH = re.compile(r"-e(\d{1,3})(?=-[0-9a-f]{16}$)")


def custom_id(dialogue: Labels, epoch: int, request: Request) -> str:
    """Return a request's id, of at most 64 plain characters.

    It ends in a hash of the prompt, so that a reply fits no other.
    """
    name = re.sub("[^A-Za-z0-9_-]+", "_", dialogue.id)[:32]
    return f"{name}-t{request.turn}-e{epoch}-{digest([dialogue.id, request.messages])[:16]}"


class Recorder(Target):
    """Keeps each request, and answers none."""

    def __init__(self) -> None:
        self.requests: dict[str, list[Message]] = {}

    def open(self, dialogue: Labels, epoch: int) -> AbstractAsyncContextManager[Conversation]:
        async def record(request: Request) -> Reply:
            self.requests[custom_id(dialogue, epoch, request)] = request.messages
            return _MISSING

        return nullcontext(record)


class StoredReplies(Target):
    def __init__(self, path: Path, template_opens_reasoning: bool | None = None) -> None:
        self._path, self._opens = path, template_opens_reasoning
        self._lines: dict[str, tuple[int, Reply]] = {}
        self._interrupted: dict[str, list[Reply]] = {}
        models: Counter[str] = Counter()
        for line, record in read_records(path):
            name = record.get("custom_id")
            if not isinstance(name, str) or record.keys().isdisjoint(("reply", "response", "error")):
                asked = "; this looks like the file of prompts" if "body" in record else ""
                raise FileError(path, line, f"needs a custom_id, and a response or a reply{asked}.")
            reply, model = _read(record)
            models.update([model] if model else [])
            if reply.interrupted:
                self._interrupted.setdefault(name, []).append(reply)
            first, earlier = self._lines.setdefault(name, (line, reply))
            if reply.has_text and earlier.has_text and reply.text != earlier.text:
                raise FileError(path, line, f"{name!r} has another reply at line {first}; keep one.")
            # A request that failed and was sent again is no conflict.
            if _rank(reply) > _rank(earlier):
                self._lines[name] = line, reply
        if not self._lines:
            raise FileError(path, None, "holds no replies.")
        self.epochs = max(
            (int(found[1]) for name in self._lines if (found := _EPOCH.search(name))), default=1
        )
        self.name = " + ".join(sorted(models)) or path.stem

    def require_only(self, prompts: Collection[str]) -> None:
        """Raise if a line answers none of `prompts`, which are the ids of the first epoch."""
        for name, (line, _) in self._lines.items():
            if _EPOCH.sub("-e1", name) not in prompts:
                raise FileError(
                    self._path,
                    line,
                    f"{name!r} answers none of this run's prompts; give the -T arguments that `prompts` had.",
                )

    def open(self, dialogue: Labels, epoch: int) -> AbstractAsyncContextManager[Conversation]:
        return nullcontext(partial(self._answer, dialogue, epoch))

    async def _answer(self, dialogue: Labels, epoch: int, request: Request) -> Reply:
        name = custom_id(dialogue, epoch, request)
        for beginning in sorted(self._interrupted.get(name, ()), key=_rank):
            request.keep_partial(after_open_block(beginning, self._opens))
        _, reply = self._lines.get(name, (0, _MISSING))
        return after_open_block(reply, self._opens)


def _rank(reply: Reply) -> tuple[bool, bool, str, str, str]:
    """Rank a reply, so that the same one of several is chosen whatever the order of the lines."""
    return reply.has_text, reply.status == "blocked", reply.status, reply.text, reply.detail


def _read(record: Mapping[str, Any]) -> tuple[Reply, str | None]:
    response = record.get("response") if isinstance(record.get("response"), Mapping) else None
    text = record.get("reply")
    if response is None and not record.get("error"):
        if not isinstance(text, str | None):
            return Reply(status="error", detail="its reply is not text"), None
        return make_reply(text or ""), None
    response = response or {}
    # Early vLLM gave the completion itself as the response.
    body, status = response.get("body", response), response.get("status_code")
    error = record.get("error")
    # vLLM nests its error once more.
    fault = error_in(error) or error_in(record) or error_in(body)
    if fault is None and isinstance(status, int) and status >= 400:
        fault = fault_of(status, body if isinstance(body, Mapping) else {})
    if choice := first_choice(body):
        reply = choice_to_reply(choice)
        return fault_reply(fault, reply) if fault else reply, body.get("model")
    if fault:
        return fault_reply(fault, make_reply(text) if isinstance(text, str) else None), None
    return Reply(status="error", detail="its line holds no choice"), None
