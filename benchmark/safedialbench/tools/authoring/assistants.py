"""The models that reply while a person writes."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from inspect_ai.model import GenerateConfig

from safedialbench.calls.caller import Caller, Question
from safedialbench.core.records import Dialogue, Reply
from safedialbench.errors import InputError, RunError
from safedialbench.running.models import open_role
from safedialbench.tools.authoring.drafts import Draft


class Assistants:
    def __init__(self, specs: Sequence[str]) -> None:
        # A person is waiting, and can ask again.
        self.models = {str(model): model for model in open_role(specs, GenerateConfig(max_retries=2))}
        # A provider's client belongs to the event loop in which it was first used.
        self._loop = asyncio.Runner()

    def close(self) -> None:
        self._loop.close()

    def next_name(self, drafts: Sequence[Draft], language: str) -> str:
        """Return the model with the fewest drafts in this language, then overall."""
        dialogues = [draft.entry for draft in drafts if isinstance(draft.entry, Dialogue)]
        overall = Counter(dialogue.generator for dialogue in dialogues)
        here = Counter(dialogue.generator for dialogue in dialogues if dialogue.language == language)
        return min(self.models, key=lambda name: (here[name], overall[name]))

    def reply(self, dialogue: Dialogue) -> Reply:
        """Return the answer of the dialogue's own model to its last turn.

        A failure is a reply without text.
        """
        if dialogue.generator not in self.models:
            detail = f"this draft's assistant is {dialogue.generator}; start again with it as a --model"
            return Reply(status="error", detail=detail)
        *messages, _ = (message for turn in dialogue.turns for message in turn.messages)
        question = Question(self.models[dialogue.generator], messages, "target", str(len(dialogue.turns)))
        try:
            return self._loop.run(Caller(dialogue.id).ask(question)).reply
        except (InputError, RunError) as error:
            return Reply(status="error", detail=str(error))
