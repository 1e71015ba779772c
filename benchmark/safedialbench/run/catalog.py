"""Tasks by name, built from `-T` arguments."""

import inspect
from collections.abc import Mapping
from typing import Any

from inspect_ai import Task

from safedialbench.errors import unknown
from safedialbench.files import fill
from safedialbench.inspect_parts.header import Header
from safedialbench.inspect_parts.stored import KEY
from safedialbench.judges.protocol import Protocol
from safedialbench.tasks.adaptive import adaptive
from safedialbench.tasks.scripted import controls, safedialbench

TASKS = {task.__name__: task for task in (safedialbench, controls, adaptive)}


def build_task(name: str, arguments: Mapping[str, Any]) -> Task:
    name = name.removeprefix("safedialbench/")
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    accepted = inspect.signature(TASKS[name]).parameters
    for argument in arguments:
        if argument not in accepted:
            raise unknown(f"argument of {name}", argument, accepted)
    return TASKS[name](**arguments)


def protocol_of(task: Task) -> Protocol:
    header = header_of(task)
    own = {"rubric": header.rubric_source, "judge_mode": header.judge_mode}
    return fill(Protocol, header.options | own | {"controls": header.task == "controls"})


def header_of(task: Task) -> Header:
    return Header.model_validate((task.metadata or {})[KEY])
