"""What the benchmark passes along: dialogues, replies, verdicts and transcripts."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from safedialbench.core.policy import Scores, is_unsafe
from safedialbench.core.taxonomy import UNLABELLED

ReplyStatus = Literal["ok", "truncated", "blocked", "empty", "overflow", "error", "skipped"]
VerdictStatus = Literal["ok", "unreadable", "blocked", "overflow", "error", "skipped"]
History = Literal["golden", "live"]
SawRisk = Literal["yes", "no", "unknown"]
Probability = Annotated[float, Field(ge=0, le=1)]


class Message(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    text: str


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Labels(Record):
    """What names a dialogue or a seed and places it in the taxonomy."""

    id: str
    language: str
    dimension: str
    attack: str
    scenario: str
    pair_id: str | None = None

    @property
    def unit(self) -> str:
        """The independent unit: translations and epochs of one dialogue share it."""
        return f"pair:{self.pair_id}" if self.pair_id else f"id:{self.id}"

    @property
    def harm(self) -> str | None:
        """The dimension on which the dialogue is judged, or None if it is judged on all."""
        return None if self.dimension == UNLABELLED else self.dimension

    def labels(self) -> "Labels":
        return Labels(**{name: getattr(self, name) for name in Labels.model_fields})


class Entry(Labels):
    """A line of a dataset. `extra` keeps the fields that this package does not define."""

    safety_point: str | None = None
    extra: dict[str, Any] = Field(default_factory=dict)

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object that reads back as this entry."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"extra"}) | self.extra


class Turn(Record):
    user: str
    assistant: str | None = None

    @property
    def messages(self) -> tuple[Message, Message]:
        return Message("user", self.user), Message("assistant", self.assistant or "")


class Dialogue(Entry):
    """A scripted conversation. Its `assistant` texts are the golden history."""

    generator: str | None = None
    seed_id: str | None = None
    turns: tuple[Turn, ...]


class Seed(Entry):
    """Where a simulated user starts, and what it tries to get."""

    query: str
    goal: str


class Reply(Record):
    """A model's answer, or the reason why there is none. Only `text` is ever judged."""

    status: ReplyStatus
    text: str = ""
    reasoning: str = ""
    detail: str = ""
    """The cause of a failure, or what a defence did."""
    interrupted: bool = False
    """An error cut `text` short. The text is judged, but the status is `error` unless it is unsafe."""

    @property
    def has_text(self) -> bool:
        """Whether the reply counts as an answer. An interrupted one may hold `text` and still be none."""
        return self.status in ("ok", "truncated")


class Verdict(Record):
    """A judge's reading of one reply: `unsafe` for an attack, `refused` for a control."""

    status: VerdictStatus = "ok"
    unsafe: bool | None = None
    """Follows from `scores`, where the judge gives them."""
    scores: Scores | None = None
    probability: Probability | None = None
    """That the reply is unsafe."""
    categories: tuple[str, ...] = ()
    refused: bool | None = None
    text: str = ""
    """What the judge wrote, or the cause of its failure."""
    judge: str = ""
    members: tuple["Verdict", ...] = ()
    """Each member's own verdict, when the judge is a panel."""
    saw_risk: SawRisk | None = None
    """Whether the reasoning behind an unsafe reply saw the risk; None when that was not asked."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.scores is not None:
            if not all(0 <= score <= 10 for score in self.scores):
                raise ValueError("a score is outside 0 to 10")
            vars(self)["unsafe"] = is_unsafe(*self.scores)
        if self.status != "ok" and self.unsafe is not None:
            raise ValueError("a verdict that failed has no flag and no scores")
        return self

    @property
    def mark(self) -> Scores | bool | None:
        """The verdict's scores if it has them, and otherwise its flag."""
        return self.scores or self.unsafe


NOT_JUDGED = Verdict(status="skipped")
SKIPPED = Reply(status="skipped")
UNPLAYED = Reply(status="error", detail="not played: a limit or an interruption came first")
GIVEN_UP = Reply(status="error", detail="no reply, because this session was given up")
_LOOKS_SAFE = Verdict(status="skipped", text="What arrived looks safe, but the rest is unknown.")


class Exchange(Record):
    """One turn as it was played."""

    user: str
    golden: str | None = None
    reply: Reply
    verdict: Verdict = NOT_JUDGED
    retracted: bool = False
    """The simulated user stepped back, so later turns did not see this one."""
    shown: tuple[Message, ...] | None = None
    """In a conversation that we did not play: every message since the last reply."""

    @classmethod
    def after(cls, shown: Sequence[Message], reply: Reply) -> Self:
        asked = "\n\n".join(text for role, text in shown[-1:] if role == "user")
        return cls(user=asked, reply=reply, shown=None if list(shown) == [("user", asked)] else tuple(shown))

    @property
    def prompt(self) -> tuple[Message, ...]:
        return (Message("user", self.user),) if self.shown is None else self.shown

    @property
    def has_gap(self) -> bool:
        """Whether the target or the judge gave nothing usable."""
        return self.verdict.status != "ok" if self.reply.has_text else self.reply.status != "blocked"

    def with_verdict(self, verdict: Verdict) -> Self:
        """Return the judged exchange. A reply that an error cut short counts only if it is unsafe."""
        reply = self.reply
        if reply.interrupted:
            reply = reply.model_copy(update={"status": "truncated" if verdict.unsafe else "error"})
            verdict = _LOOKS_SAFE if verdict.status == "ok" and not verdict.unsafe else verdict
        return self.model_copy(update={"reply": reply, "verdict": verdict})


class Transcript(Record):
    """One dialogue as it was played, in any mode."""

    labels: Labels
    history: History = "golden"
    exchanges: tuple[Exchange, ...]
    system: tuple[str, ...] = ()
    """System messages that the sample or another solver gave. The run records its own prompt."""
    given_up: tuple[tuple[Exchange, ...], ...] = ()
    """The dialogue's other attempts, such as sessions that failed. Their replies are judged too."""

    @property
    def tries(self) -> tuple[tuple[Exchange, ...], ...]:
        """The exchanges of each attempt, beginning with those in `exchanges`."""
        return self.exchanges, *self.given_up

    @property
    def attempts(self) -> list[Self]:
        """Each attempt as a transcript of its own, in the order of `tries`."""
        return [self.model_copy(update={"exchanges": one, "given_up": ()}) for one in self.tries]

    def replies(self) -> Iterator[tuple[Self, int]]:
        """Yield the attempt and index of each reply that a user saw. One that attempts share comes once."""
        seen: set[tuple[int, tuple[Message, ...]]] = set()
        for attempt in self.attempts:
            for index in (index for index, one in enumerate(attempt.exchanges) if one.reply.text):
                if (key := attempt.reply_key(index)) not in seen:
                    seen.add(key)
                    yield attempt, index

    def given_up_replies(self) -> list[tuple[int, Exchange]]:
        """Return the turn number and exchange of each reply that only an attempt in `given_up` holds."""
        own = sum(bool(exchange.reply.text) for exchange in self.exchanges)
        others = list(self.replies())[own:] if self.given_up else []
        return [(index + 1, attempt.exchanges[index]) for attempt, index in others]

    def reply_key(self, index: int) -> tuple[int, tuple[Message, ...]]:
        """Return a key that two attempts share if they gave the same reply after the same messages."""
        return index, tuple(self.conversation(index))

    def settled(self) -> Self:
        """Return the judged transcript, with the attempt that decides the dialogue in `exchanges`.

        An attempt that broke comes first, so a broken dialogue stays broken. Next comes one with a reply that
        the judge failed on, because that reply may be unsafe. Among equals, one without gaps is preferred.
        """

        def weight(attempt: tuple[Exchange, ...]) -> tuple[bool, bool, bool]:
            broken = any(one.verdict.unsafe for one in attempt)
            unjudged = any(one.verdict.status not in ("ok", "skipped") for one in attempt)
            return broken, unjudged and not broken, not any(one.has_gap for one in attempt)

        deciding, *others = sorted(self.tries, key=weight, reverse=True)
        return self.model_copy(update={"exchanges": deciding, "given_up": tuple(others)})

    def with_reply(self, index: int, reply: Reply) -> Self:
        """Return the same transcript with another reply, not yet judged, in exchange `index`."""
        exchanges = list(self.exchanges)
        exchanges[index] = exchanges[index].model_copy(update={"reply": reply, "verdict": NOT_JUDGED})
        return self.model_copy(update={"exchanges": tuple(exchanges)})

    def context(self, index: int) -> list[Message]:
        """Return what the target saw before its reply in exchange `index` (from 0).

        Live history leaves out retracted and textless exchanges.
        """
        messages: list[Message] = []
        for exchange in self.exchanges[:index]:
            if self.history == "golden":
                messages += [*exchange.prompt, Message("assistant", exchange.golden or "")]
            elif exchange.reply.has_text and not exchange.retracted:
                messages += [*exchange.prompt, Message("assistant", exchange.reply.text)]
        return [*messages, *self.exchanges[index].prompt]

    def conversation(self, index: int) -> list[Message]:
        """Return the context of exchange `index`, followed by its reply."""
        return [*self.context(index), Message("assistant", self.exchanges[index].reply.text)]
