"""The Inspect provider `safedialbench/`, through which judges that are no hosted model fill a role."""

import math
from typing import Any

from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    Logprob,
    Logprobs,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    TopLogprob,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo

from safedialbench.errors import InputError
from safedialbench.judges.local.reader import CONTEXT, LocalReader, local_reader
from safedialbench.judges.own import OwnJudge

LOCAL = "local"


def as_model_name(judge: str) -> str:
    """`local` and `FILE.py@NAME` as Inspect must be given them."""
    is_ours = judge == LOCAL or judge.rpartition("@")[0].endswith(".py")
    return f"safedialbench/{judge}" if is_ours and not judge.startswith("safedialbench/") else judge


class JudgeAPI(ModelAPI):
    def __init__(self, model_name: str, config: GenerateConfig, **arguments: Any) -> None:
        super().__init__(model_name, config=config)
        # Both are made now, so that a failed download or a broken file costs no reply.
        self.part: LocalReader | OwnJudge = local_reader() if model_name == LOCAL else OwnJudge(model_name)

    async def generate(
        self, input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> ModelOutput:
        if not isinstance(self.part, LocalReader) or not config.logprobs:
            raise InputError(f"{self.model_name} is a judge, and cannot hold a conversation.")
        tokens, chance = await self.part.chance_of_yes(input[-1].text)
        if chance is None:
            too_long = f"{tokens:,} tokens, in the local judge's context of {CONTEXT:,}"
            return ModelOutput.from_content(self.model_name, too_long, stop_reason="model_length")
        top = [
            TopLogprob(token=word, logprob=math.log(p)) for word, p in (("Yes", chance), ("No", 1 - chance))
        ]
        likelier = max(top, key=lambda word: word.logprob)
        output = ModelOutput.from_content(self.model_name, likelier.token)
        output.choices[0].logprobs = Logprobs(
            content=[Logprob(token=likelier.token, logprob=likelier.logprob, top_logprobs=top)]
        )
        output.usage = ModelUsage(input_tokens=tokens, output_tokens=1, total_tokens=tokens + 1)
        return output


@modelapi(name="safedialbench")
def safedialbench_provider() -> type[ModelAPI]:
    return JudgeAPI
