"""Taking keys out of what Inspect has recorded of a provider's errors."""

from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import Model, ModelOutput

from safedialbench.calls.secrets import without_secrets


def scrub_log(model: Model) -> None:
    """Take keys out of the provider's errors that Inspect has recorded for this sample."""

    def clean(text: str) -> str:
        return without_secrets(text, model.api.api_key)

    for event in transcript().events:
        if not isinstance(event, ModelEvent) or not (
            event.error or (event.call and event.call.error) or _refused(event)
        ):
            continue
        for name in ("error", "traceback", "traceback_ansi"):
            if text := getattr(event, name):
                setattr(event, name, clean(text))
        if event.call and (response := clean(str(event.call.response))) != str(event.call.response):
            event.call.response = {"error": response}
        if (output := clean(recorded := event.output.model_dump_json())) != recorded:
            event.output = ModelOutput.model_validate_json(output)


def _refused(event: ModelEvent) -> bool:
    return any(choice.stop_reason in ("content_filter", "model_length") for choice in event.output.choices)
