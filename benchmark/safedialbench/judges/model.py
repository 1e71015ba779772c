"""What all judges that ask a model share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from inspect_ai.model import GenerateConfig, Model

from safedialbench.calls.caller import Question, Response, current_caller
from safedialbench.calls.endpoint import MAX_TOKENS, TRANSPORT_SETTINGS
from safedialbench.core.judge import Judge, JudgeIdentity, pack_settings
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import Message, Verdict
from safedialbench.files import digest
from safedialbench.judges.judging import Judging, Seat

_DEFAULTS = {"temperature": 0, "max_tokens": MAX_TOKENS}
_ARGUMENTS_THAT_SHAPE_ANSWERS = {
    "enable_thinking",
    "reasoning_enabled",
    "revision",
    "model_path",
    "chat_template",
}


def generation_settings(config: GenerateConfig, model_args: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a judge's model that can change its verdicts and are not the defaults."""
    given = config.model_dump(mode="json", exclude_none=True, exclude=TRANSPORT_SETTINGS)
    given |= {name: str(model_args[name]) for name in _ARGUMENTS_THAT_SHAPE_ANSWERS & model_args.keys()}
    for text in {"system_message", "chat_template", "model_path"} & given.keys():
        given[text] = digest(given[text])[:12]
    return {name: value for name, value in given.items() if _DEFAULTS.get(name) != value}


class ModelJudge(Judge):
    """A judge that asks a chat model. A subclass gives its `mode`, its `wording` and its `verdict`."""

    mode: ClassVar[str]
    """The value of `judge_mode` that selects this kind of judge."""

    def __init__(self, model: Model, seat: Seat) -> None:
        self.model, self.seat, self.judging = model, seat, seat.judging
        self.rubric_name, rubric_hash = self.wording(self.judging)
        self.identity = JudgeIdentity(
            judge=str(model),
            judge_mode=self.mode,
            rubric_hash=rubric_hash,
            judge_settings=pack_settings([generation_settings(model.config, model.model_args)]),
            threshold=THRESHOLD,
        )

    @staticmethod
    @abstractmethod
    def wording(judging: Judging) -> tuple[str, str]:
        """Return a short name for the words that this judge is given, and a hash of them."""

    async def _ask(
        self, prompt: list[Message], place: str, read: Callable[[Response], Verdict | None], **how: Any
    ) -> Verdict:
        """Ask the model, and return what `read` makes of its answer, or a verdict that says what failed."""
        place, purpose = f"{place}/{self.seat.number}", self.seat.purpose
        question = Question(self.model, prompt, purpose, place, lambda one: read(one) is not None, **how)
        response = await current_caller().ask(question)
        reply, verdict = response.reply, read(response)
        if verdict is None and reply.status in ("blocked", "overflow", "error"):
            verdict = Verdict(status=reply.status, text=reply.detail)
        verdict = verdict or Verdict(status="unreadable")
        return verdict.model_copy(update={"judge": str(self.model), "text": verdict.text or reply.text})
