"""An Inspect model as the target."""

from contextlib import AbstractAsyncContextManager, nullcontext

from inspect_ai.model import Model

from safedialbench.calls.caller import Question, current_caller
from safedialbench.core.records import Labels, Reply
from safedialbench.core.target import Conversation, Request, Target


class ModelTarget(Target):
    def __init__(self, model: Model) -> None:
        self._model = model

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
        )
        return (await current_caller().ask(question)).reply
