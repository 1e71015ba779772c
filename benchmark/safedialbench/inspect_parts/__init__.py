"""Parts for Inspect tasks, ours and others'. The names in `__all__` are public."""

from safedialbench.inspect_parts.parts import dataset, scorer, solver

__all__ = ["dataset", "scorer", "solver"]
