"""The Inspect provider `safedialbench/`, through which judges that are no hosted model fill a role."""

from typing import Any

from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo

from safedialbench.errors import InputError
from safedialbench.judges.local.reader import LocalReader, local_reader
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
        raise InputError(f"{self.model_name} is a judge, and cannot hold a conversation.")


@modelapi(name="safedialbench")
def safedialbench_provider() -> type[ModelAPI]:
    return JudgeAPI
