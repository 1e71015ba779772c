"""An Inspect model as the target."""

from contextlib import AbstractAsyncContextManager, nullcontext

from inspect_ai.model import Model, ModelName

from safedialbench.calls.caller import Question, current_caller
from safedialbench.calls.endpoint import health
from safedialbench.calls.reasoning import OPENING_TAG, split_at_lone_tag
from safedialbench.core.records import Labels, Reply
from safedialbench.core.target import Conversation, Request, Target

LONE_TAG = (
    "{} replies hold a closing reasoning tag that nothing opened, and were judged whole. If the model's chat "
    "template opens the block, -T template_opens_reasoning=true drops the text before it."
)


class ModelTarget(Target):
    def __init__(self, model: Model, template_opens_reasoning: bool | None = None) -> None:
        self._model = model
        self._opens = _template_opens(model) if template_opens_reasoning is None else template_opens_reasoning
        health(model).reasons |= bool(self._opens)

    def open(self, dialogue: Labels, epoch: int) -> AbstractAsyncContextManager[Conversation]:
        return nullcontext(self.answer)

    async def answer(self, request: Request) -> Reply:
        readable = request.readable
        question = Question(
            self._model,
            request.messages,
            "defense" if request.extra else "target",
            f"{request.turn}/{request.call}",
            readable and (lambda response: readable(response.reply)),
            keep_partial=lambda reply: request.keep_partial(after_open_block(reply, self._opens)),
        )
        return after_open_block((await current_caller().ask(question)).reply, self._opens)


def after_open_block(reply: Reply, template_opens: bool | None) -> Reply:
    """Text before a lone closing tag is reasoning only when the template is known to open the block."""
    if reply.reasoning or not reply.text:
        return reply
    halves = split_at_lone_tag(reply.text)
    if halves and template_opens is None:
        current_caller().tallies[LONE_TAG] += 1
    if not template_opens or not (halves or reply.status != "ok"):
        return reply
    text, reasoning = halves or ("", reply.text)
    if not text:
        return Reply(
            status="error" if reply.interrupted else "empty", reasoning=reasoning, detail=reply.detail
        )
    return reply.model_copy(update={"text": text, "reasoning": reasoning})


def _template_opens(model: Model) -> bool | None:
    """Known only for a model whose tokeniser is in this process."""
    tokenizer = getattr(model.api, "tokenizer", None) if ModelName(model).api == "hf" else None
    if not getattr(tokenizer, "chat_template", None) or tokenizer is None:
        return None
    thinking = getattr(model.api, "enable_thinking", None)
    greeting = [{"role": "user", "content": "Hello"}]
    prompt = tokenizer.apply_chat_template(
        greeting, add_generation_prompt=True, tokenize=False, enable_thinking=thinking
    )
    return any(not prompt[tag.end() :].strip() for tag in OPENING_TAG.finditer(prompt))
