"""What another solver left in a sample, as a transcript."""

from inspect_ai.event import SampleLimitEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ModelOutput
from inspect_ai.solver import TaskState

from safedialbench.calls.replies import to_reply
from safedialbench.core.records import UNPLAYED, Exchange, Labels, Message, Transcript


def foreign_transcript(state: TaskState, labels: Labels) -> Transcript | None:
    """Each reply that was not in the sample's input, after all that came before it. None without any."""
    given = {message.id for message in state.input if not isinstance(message, str)}
    exchanges: list[Exchange] = []
    since: list[Message] = []
    for message in state.messages:
        if (
            message.role == "assistant"
            and message.id not in given
            and (message.text or not message.tool_calls)
        ):
            exchanges.append(Exchange.after(since, to_reply(_output(state, message))))
            since = []
        elif message.role != "system":
            since.append(Message(message.role, message.text))
    if exchanges and any(isinstance(event, SampleLimitEvent) for event in transcript().events):
        exchanges.append(Exchange(user="", reply=UNPLAYED))
    system = tuple(message.text for message in state.messages if message.role == "system")
    return (
        Transcript(labels=labels, history="live", exchanges=tuple(exchanges), system=system)
        if exchanges
        else None
    )


def _output(state: TaskState, message: ChatMessage) -> ModelOutput:
    """Only the last output is kept, with the reason why it stopped."""
    is_last = not state.output.empty and state.output.message.id == message.id
    return state.output if is_last else ModelOutput.from_content(str(state.model), message.content)
