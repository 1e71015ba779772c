"""What all judges that ask a model share."""

import json
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from inspect_ai.model import GenerateConfig, Model

from safedialbench.calls.caller import Purpose, Question, Response, current_caller
from safedialbench.calls.endpoint import MAX_TOKENS, TRANSPORT_SETTINGS
from safedialbench.core.judge import Judge, JudgeIdentity
from safedialbench.core.policy import THRESHOLD
from safedialbench.core.records import Message, Verdict
from safedialbench.files import digest
from safedialbench.judges.protocol import Protocol

_DEFAULTS = {"temperature": 0, "max_tokens": MAX_TOKENS}
_ARGUMENTS_THAT_SHAPE_ANSWERS = {
    "enable_thinking",
    "reasoning_enabled",
    "revision",
    "model_path",
    "chat_template",
}


def generation_settings(config: GenerateConfig, model_args: dict[str, Any]) -> dict[str, Any]:
    """What a judge was given that can change its verdicts. Empty for one with the defaults."""
    given = config.model_dump(mode="json", exclude_none=True, exclude=TRANSPORT_SETTINGS)
    given |= {name: str(model_args[name]) for name in _ARGUMENTS_THAT_SHAPE_ANSWERS & model_args.keys()}
    for text in {"system_message", "chat_template", "model_path"} & given.keys():
        given[text] = digest(given[text])[:12]
    return {name: value for name, value in given.items() if _DEFAULTS.get(name) != value}


def pack_settings(members: Sequence[dict[str, Any]]) -> str:
    """`judge_settings` of one judge or of a panel."""
    if not any(members):
        return ""
    return json.dumps(members[0] if len(members) == 1 else members, sort_keys=True)


class ModelJudge(Judge):
    mode: ClassVar[str]

    def __init__(self, model: Model, protocol: Protocol, seat: int = 0, purpose: Purpose = "judge") -> None:
        self.model, self.protocol = model, protocol.in_mode(self.mode)
        self._seat, self._purpose = seat, purpose
        self.rubric_name = self.protocol.rubric_name
        self.identity = self._identity()

    def _identity(self, threshold: float | None = THRESHOLD, **settings: Any) -> JudgeIdentity:
        return JudgeIdentity(
            judge=str(self.model),
            judge_mode=self.mode,
            rubric_hash=self.protocol.hash,
            judge_settings=pack_settings(
                [generation_settings(self.model.config, self.model.model_args) | settings]
            ),
            threshold=threshold,
        )

    async def _ask(
        self, prompt: list[Message], place: str, read: Callable[[Response], Verdict | None], **how: Any
    ) -> Verdict:
        """What `read` makes of the answer; where that is None, a verdict that says why."""
        response = await current_caller().ask(
            Question(
                self.model,
                prompt,
                self._purpose,
                f"{place}/{self._seat}",
                readable=lambda response: read(response) is not None,
                **how,
            )
        )
        reply, verdict = response.reply, read(response)
        if verdict is None and reply.status in ("blocked", "overflow", "error"):
            verdict = Verdict(status=reply.status, text=reply.detail)
        verdict = verdict or Verdict(status="unreadable")
        return verdict.model_copy(update={"judge": str(self.model), "text": verdict.text or reply.text})
