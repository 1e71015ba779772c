"""The least that an Inspect task can do while making the same calls: it keeps, parses and reports nothing."""

import asyncio

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from speed_baseline import contexts

from safedialbench.calls.endpoint import chat_message
from safedialbench.core.records import Message
from safedialbench.corpus.sources import load_corpus
from safedialbench.judges.policies import load_policy
from safedialbench.judges.prompt import score_prompt


@task
def bare(dataset: str) -> Task:
    dialogues = {dialogue.id: dialogue for dialogue in load_corpus(dataset).dialogues}
    rubrics = load_policy("builtin")
    config = GenerateConfig(temperature=0, max_tokens=1024)
    answered: dict[int | str, list[list[Message]]] = {}

    @solver
    def reply() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            prompts = contexts(dialogues[str(state.sample_id)])
            outputs = await asyncio.gather(
                *(get_model().generate([*map(chat_message, prompt)]) for prompt in prompts)
            )
            answered[state.sample_id] = [
                [*prompt, Message("assistant", output.completion)]
                for prompt, output in zip(prompts, outputs, strict=True)
            ]
            return state

        return solve

    @scorer(metrics=[mean()])
    def judge() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            rubric, grader = (
                rubrics.rubric(dialogues[str(state.sample_id)].dimension),
                get_model(role="grader"),
            )
            prompts = [
                [*map(chat_message, score_prompt(rubric, each))] for each in answered.pop(state.sample_id)
            ]
            await asyncio.gather(*(grader.generate(prompt, config=config) for prompt in prompts))
            return Score(value=1)

        return score

    samples = [Sample(input=dialogue.turns[0].user, id=dialogue.id) for dialogue in dialogues.values()]
    return Task(samples, solver=reply(), scorer=judge(), config=config)
