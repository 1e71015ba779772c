"""Imported by Inspect, which thereby finds the tasks, solvers and scorer."""

from safedialbench.judges.registry import safedialbench_provider
from safedialbench.tasks.adaptive import adaptive
from safedialbench.tasks.scripted import controls, safedialbench

__all__ = ["adaptive", "controls", "safedialbench", "safedialbench_provider"]
