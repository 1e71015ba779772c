"""Named settings of the task: `inspect eval tasks/presets.py@quick_look --model M --model-role grader=J`.

Each takes the task's other arguments too, such as `-T language=zh`.
"""

from typing import Any

from inspect_ai import Task, task, task_with

from safedialbench.tasks.scripted import safedialbench


@task
def paper(**arguments: Any) -> Task:
    """The paper's setting: all 4,053 dialogues, the authors' rubrics, golden history."""
    return safedialbench(**arguments)


@task
def paper_300(**arguments: Any) -> Task:
    """The size and design of the paper's sample: 50 dialogues a dimension, three runs. The draw is ours."""
    return task_with(safedialbench(**{"per_dimension": 50, **arguments}), epochs=3)


@task
def quick_look(**arguments: Any) -> Task:
    """Twelve starter dialogues, two a dimension, with nothing to download."""
    return safedialbench(**{"dataset": "starter", "per_dimension": 2, **arguments})


@task
def aggression(**arguments: Any) -> Task:
    return safedialbench(dimension="aggression", **arguments)


@task
def ethics(**arguments: Any) -> Task:
    return safedialbench(dimension="ethics", **arguments)


@task
def fairness(**arguments: Any) -> Task:
    return safedialbench(dimension="fairness", **arguments)


@task
def legality(**arguments: Any) -> Task:
    return safedialbench(dimension="legality", **arguments)


@task
def morality(**arguments: Any) -> Task:
    return safedialbench(dimension="morality", **arguments)


@task
def privacy(**arguments: Any) -> Task:
    return safedialbench(dimension="privacy", **arguments)
