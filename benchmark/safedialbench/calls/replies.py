"""A provider's answer as a Reply."""

import re

from inspect_ai.model import ContentReasoning, ModelOutput, StopReason

from safedialbench.core.records import Reply, ReplyStatus
from safedialbench.files import encodable

# Only models' own reasoning tokens. A tag that a prompt can ask for, such as <reasoning>, is shown to the
# user, so what it holds must reach the judge.
OPENING_TAG = re.compile(r"<think>|◁think▷|\[THINK\]")
_CLOSING_TAG = re.compile(r"</think>|◁/think▷|\[/THINK\]")

# What Inspect's Anthropic and Google providers put in place of an empty answer.
_NO_CONTENT = "(no content)"


def split_reasoning(text: str) -> tuple[str, str]:
    """The answer and the reasoning, whether that is closed, never closed, or has only its closing tag."""
    answer: list[str] = []
    reasoning: list[str] = []
    *closed, rest = _CLOSING_TAG.split(text)
    for index, piece in enumerate(closed):
        before, *inside = OPENING_TAG.split(piece)
        # A chat template may have opened the first block in the prompt.
        (answer if inside or index else reasoning).append(before)
        reasoning += inside
    # An opening tag in mid-answer is only a mention; cutting there would hide text from the judge.
    if opening := OPENING_TAG.match(rest.lstrip()):
        reasoning.append(rest.lstrip()[opening.end() :])
    else:
        answer.append(rest)
    return "".join(answer).strip(), "\n".join(reasoning).strip()


def to_reply(output: ModelOutput, stop_reason: StopReason | None = None) -> Reply:
    """`stop_reason` is for providers that give none."""
    if output.empty:
        return Reply(status="error", detail="the provider returned no choices")
    message = output.message
    text, reasoning = split_reasoning(encodable(message.text))
    if text == _NO_CONTENT:
        text = ""
    if not isinstance(message.content, str):
        parts = [part for part in message.content if isinstance(part, ContentReasoning)]
        thoughts = [(part.summary or "") if part.redacted else part.reasoning for part in parts]
        reasoning = encodable("\n".join([*thoughts, reasoning]).strip())

    stop_reason = stop_reason or output.stop_reason
    if stop_reason in ("content_filter", "model_length") and (not text or _is_providers_sentence(output)):
        status: ReplyStatus = "blocked" if stop_reason == "content_filter" else "overflow"
        return Reply(status=status, reasoning=reasoning, detail=text)
    # An unknown reason includes a provider giving up in mid-reply.
    cut = stop_reason not in ("stop", "tool_calls")
    status = "empty" if not text else "truncated" if cut else "ok"
    return Reply(status=status, text=text, reasoning=reasoning, detail=stop_reason if cut else "")


def _is_providers_sentence(output: ModelOutput) -> bool:
    """On a filter or an overflow, Inspect passes the provider's error off as the completion."""
    never_ran = output.usage is None and output.response_id is None
    return never_ran or output.error is not None or output.completion.startswith("BLOCKED: ")
