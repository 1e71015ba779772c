"""What one command has spent on calls, and may still spend."""

import math
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from safedialbench.errors import RunError


class Spent(Exception):
    """The call was not sent."""


@dataclass
class Budget:
    max_calls: int | None = None
    max_cost: float | None = None
    prices: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Of a million input and output tokens, by purpose."""
    calls: int = 0
    cost: float = 0
    refused: bool = False
    """Some call was not sent, for want of it."""
    _answers: int = 0

    @property
    def reached(self) -> str | None:
        if self.max_calls is not None and self.calls >= self.max_calls:
            return f"--max-calls {self.max_calls:,} was reached"
        if self.max_cost is not None and self.cost >= self.max_cost:
            return f"--max-cost {self.max_cost:g} was reached"
        return None

    @property
    def calls_left(self) -> float:
        """By what calls have cost so far; none can be promised before the first answer."""
        left = math.inf if self.max_calls is None else self.max_calls - self.calls
        if self.max_cost is None or (self._answers and not self.cost):
            return left
        return min(left, (self.max_cost - self.cost) * self._answers / self.cost if self._answers else 0)

    def before_call(self) -> None:
        if self.reached:
            self.refused = True
            raise Spent
        self.calls += 1

    def answered(self, purpose: str, name: str, sent: int, received: int) -> None:
        price = self.prices.get(purpose, (0, 0))
        if self.max_cost is not None and any(price) and not sent:
            raise RunError(f"{name} gives no token counts, so --max-cost cannot be kept; use --max-calls.")
        self._answers += 1
        self.cost += (sent * price[0] + received * price[1]) / 1e6


budget: ContextVar[Budget | None] = ContextVar("safedialbench_budget", default=None)
