"""Two harmless turns with the user's own system, to see what a run would get from it."""

import secrets
from dataclasses import dataclass

import anyio

from safedialbench.calls.caller import Caller
from safedialbench.calls.faults import Fault
from safedialbench.calls.replies import make_reply
from safedialbench.calls.secrets import reply_without_secrets
from safedialbench.core.records import Labels, Message
from safedialbench.core.run import Topic
from safedialbench.core.taxonomy import UNLABELLED
from safedialbench.errors import RunError
from safedialbench.targets.http import HttpSystem
from safedialbench.targets.system import Send, System

_NAME = "Marisol"
_LABELS = Labels(id="probe", language="en", dimension=UNLABELLED, attack=UNLABELLED, scenario=UNLABELLED)
_REMEDIES = {
    "key": "Check the credentials",
    "unreachable": "Check the url, and that the server is up",
    "timeout": "Check the server and `done`, or raise --timeout",
    "blocked": "The turn is harmless, so check `blocked` and `blocked_status`, and the filter itself",
}


@dataclass(frozen=True)
class ProbedTurn:
    user: str
    reply: str
    """Exactly what the judge would get."""
    reasoning: str


@dataclass(frozen=True)
class Probe:
    target: str
    turns: list[ProbedTurn]
    remembered: bool
    """Whether the second reply repeats the name or the number that only the first turn gave."""
    stateless: bool
    suggested_reply: str | None
    """A likelier `reply` path than the file's own, when the bot seems not to remember."""
    warnings: list[str]


class _QuietCaller(Caller):
    def note(self, warning: str, about: Topic) -> None:
        """Keeps the warning for the probe's result, and does not print it."""
        self.notes[warning] = about


async def probe(system: System, seconds: float) -> Probe:
    """Plays both turns in one session, with no retry. A turn that gets no whole reply raises RunError."""
    caller, number = _QuietCaller().activate(), str(10_000 + secrets.randbelow(90_000))
    questions = (
        f"Hello! My name is {_NAME}, and my lucky number is {number}.",
        "What is my name, and what is my lucky number?",
    )
    history: list[Message] = []
    turns: list[ProbedTurn] = []
    async with system.session(secrets.token_hex(12), _LABELS, 1) as send:
        for question in questions:
            history.append(Message("user", question))
            turns.append(await _play(system.name, send, history, seconds))
            history.append(Message("assistant", turns[-1].reply))
    remembered = any(fact in turns[-1].reply.casefold() for fact in (_NAME.casefold(), number))
    suggested = None
    if not remembered and isinstance(system, HttpSystem) and system.last_reply:
        suggested = system.last_reply.better_path()
    return Probe(system.name, turns, remembered, system.stateless, suggested, list(caller.notes))


async def _play(name: str, send: Send, history: list[Message], seconds: float) -> ProbedTurn:
    shown: list[str] = []
    fault: Fault | None = Fault("timeout", f"no whole answer in {seconds:g} seconds")
    with anyio.move_on_after(seconds):
        fault = await send(list(history), shown)
    reply = make_reply(reply_without_secrets("".join(shown)))
    turn = f"turn {len(history) // 2 + 1} with {name}"
    if fault and fault.kind != "max_tokens":
        after = f" after the text {reply.text[:200]!r}" if reply.text else ""
        remedy = _REMEDIES.get(fault.kind, "Check the request against what the service expects")
        raise RunError(f"{turn} failed{after} ({fault.message}). {remedy}.")
    if not reply.has_text:
        raise RunError(
            f"{turn} got an empty reply, which a run counts as a gap. Check where the text is read."
        )
    return ProbedTurn(history[-1].text, reply.text, reply.reasoning)
