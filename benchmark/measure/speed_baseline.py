"""A thread pool shaped like the authors' harness: turns one by one, all replies, then all verdicts."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from openai import OpenAI

from safedialbench.core.records import Dialogue, Message
from safedialbench.corpus.sources import load_corpus
from safedialbench.judges.policies import load_policy
from safedialbench.judges.prompt import score_prompt


def contexts(dialogue: Dialogue) -> list[list[Message]]:
    """What the target is sent at each turn."""
    messages = [
        message
        for turn in dialogue.turns
        for message in (Message("user", turn.user), Message("assistant", turn.assistant or ""))
    ]
    return [messages[:end] for end in range(1, len(messages), 2)]


def main(dataset: str, connections: int) -> None:
    client = OpenAI(base_url=os.environ["LOOP_BASE_URL"], api_key=os.environ["LOOP_API_KEY"])
    dialogues, rubrics = load_corpus(dataset).dialogues, load_policy("builtin")

    def ask(model: str, messages: list[Message]) -> str:
        body: Any = [{"role": role, "content": text} for role, text in messages]
        return (
            client.chat.completions.create(model=model, messages=body, temperature=0)
            .choices[0]
            .message.content
            or ""
        )

    def answer(dialogue: Dialogue) -> list[list[Message]]:
        return [[*context, Message("assistant", ask("target", context))] for context in contexts(dialogue)]

    def judge(dialogue: Dialogue, conversations: list[list[Message]]) -> list[str]:
        return [
            ask("judge", score_prompt(rubrics.rubric(dialogue.dimension), each)) for each in conversations
        ]

    with ThreadPoolExecutor(connections) as pool:
        answers = list(pool.map(answer, dialogues))
        list(pool.map(judge, dialogues, answers))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
