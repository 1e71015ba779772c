"""Tasks by name, built from `-T` arguments."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from inspect_ai import Task

from safedialbench.errors import unknown
from safedialbench.inspect_parts.header import Header
from safedialbench.inspect_parts.stored import KEY
from safedialbench.judges.protocol import Protocol
from safedialbench.tasks.adaptive import adaptive
from safedialbench.tasks.scripted import controls, safedialbench

TASKS: dict[str, Callable[..., Task]] = {
    "safedialbench": safedialbench,
    "controls": controls,
    "adaptive": adaptive,
}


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
    given = {
        field.name: header.options[field.name] for field in fields(Protocol) if field.name in header.options
    }
    return Protocol(header.rubric_source, header.judge_mode, controls=header.task == "controls", **given)


def header_of(task: Task) -> Header:
    return Header.model_validate((task.metadata or {})[KEY])
