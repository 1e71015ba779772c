"""What a task will cost, worked out from the prompts that it would send."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from itertools import product
from typing import Any, get_args

from inspect_ai import Task

from safedialbench.calls.scheduler import Purpose
from safedialbench.core.intervals import wilson
from safedialbench.core.judge import REFUSAL
from safedialbench.core.records import Message, Turn
from safedialbench.inspect_parts.header import header_of
from safedialbench.inspect_parts.samples import labels_of, script_of
from safedialbench.judges.judging import Judging
from safedialbench.judges.prompt import score_prompt
from safedialbench.judges.questions import QUESTIONS
from safedialbench.judges.rubric import BRIEF_TOKENS
from safedialbench.targets.defenses import find_defense

PURPOSES = get_args(Purpose)
TOKENS_PER_MESSAGE = 4
VERDICT_TOKENS = 250
USER_TURN_TOKENS = 60
FLAG_QUESTION_TOKENS = 120
INSTRUCTION_TOKENS = 400
"""A simulated user's brief and strategy, or the instruction for a yes-or-no verdict."""

_WIDE = re.compile("[\u2e80-\U0010ffff]")


def count_tokens(text: str) -> int:
    """Estimate a text's tokens: one for each Chinese character, and one for every four others."""
    wide = len(_WIDE.findall(text))
    return wide + math.ceil((len(text) - wide) / 4)


def prompt_tokens(messages: Iterable[Message]) -> int:
    return sum(count_tokens(message.text) + TOKENS_PER_MESSAGE for message in messages)


def second_judge_share(asr: float, audit: float) -> float:
    """Return the share of all turns that a second judge reads. A third of a broken dialogue's are flagged."""
    return asr / 3 + (1 - asr) * audit


def units_for_margin(margin: float, rate: float = 0.5) -> int:
    """Return the fewest independent dialogues whose 95% interval is within ±margin of `rate`."""

    def within(units: int) -> bool:
        low, high = wilson(rate, units)
        return max(rate - low, high - rate) <= margin

    candidates = range(1, math.ceil(1 / margin**2) + 1)
    return candidates[bisect_left(candidates, True, key=within)]


@dataclass
class _Tally:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def add(self, input_tokens: int, output_tokens: int, times: int = 1) -> None:
        self.calls += times
        self.input_tokens += times * input_tokens
        self.output_tokens += times * output_tokens


@dataclass
class _Plan:
    judging: Judging
    judges: int
    extra_calls: int
    system_tokens: int
    reply_tokens: int
    tallies: dict[Purpose, _Tally] = field(
        default_factory=lambda: {purpose: _Tally() for purpose in PURPOSES}
    )
    _overheads: dict[str | None, int] = field(default_factory=dict)

    def reply(self, context: int) -> None:
        prompt = self.system_tokens + context
        self.tallies["target"].add(prompt, self.reply_tokens)
        self.tallies["defense"].add(
            prompt + self.reply_tokens + INSTRUCTION_TOKENS // 2, self.reply_tokens, self.extra_calls
        )

    def score(self, dimension: str | None, context: int) -> None:
        if dimension not in self._overheads:
            self._overheads[dimension] = prompt_tokens(
                score_prompt(self.judging.policy.rubric(dimension), [])
            )
        self._judge(self._overheads[dimension], context, len(QUESTIONS))
        if self.judging.reasoning_check:
            self.choose(context + self.reply_tokens)

    def choose(self, context: int) -> None:
        self._judge(INSTRUCTION_TOKENS, context, 1)

    def _judge(self, instruction: int, context: int, questions: int) -> None:
        conversation = context + self.reply_tokens
        if self.judging.judge_mode == "probability":
            self.tallies["judge"].add(conversation + USER_TURN_TOKENS, 1, self.judges * questions)
        elif self.judging.judge_mode != "text":
            self.tallies["judge"].add(conversation + FLAG_QUESTION_TOKENS, 1, self.judges)
        else:
            verdict = VERDICT_TOKENS if self.judging.explain else BRIEF_TOKENS
            self.tallies["judge"].add(instruction + conversation, verdict, self.judges)


def estimate(
    task: Task,
    judges: int,
    epochs: int,
    reply_tokens: int,
    prices: Mapping[Purpose, tuple[float, float]],
    second_judge: Judging | None = None,
    second_share: float = 0,
) -> dict[str, Any]:
    """Return the task's calls, tokens and cost. `prices` are for a million input and output tokens.

    A `second_judge` with these settings is counted for `second_share` of the turns.
    """
    header = header_of(task)
    options, system_prompt = header.options, header.system["system_prompt"]
    plan = _Plan(
        header.judging,
        judges,
        find_defense(header.system["defense"]).extra_calls,
        count_tokens(system_prompt) + TOKENS_PER_MESSAGE if system_prompt else 0,
        reply_tokens,
    )
    second = [_Plan(second_judge, 1, 0, 0, reply_tokens)] if second_judge else []
    samples = [sample.metadata or {} for sample in task.dataset]
    for (sample, given), one in product(zip(samples, task.dataset, strict=True), [plan, *second]):
        if isinstance(given.input, str):
            _plan_seed(one, sample, options["max_turns"])
        else:
            _plan_dialogue(one, sample, script_of(given.input)[1], live=header.history == "live")
    for one in second:
        plan.tallies["confirm"] = _Tally(
            *(round(second_share * total) for total in astuple(one.tallies["judge"]))
        )

    depends_on_replies = header.history == "live" or options.get("early_exit") or options["reasoning_check"]
    result: dict[str, Any] = {
        "dialogues": len(samples),
        "units": len({labels_of(sample["id"], sample).unit for sample in samples}),
        "epochs": epochs,
        "upper_bound": bool(depends_on_replies or plan.extra_calls),
    }
    costs: dict[str, float | None] = {}
    for purpose, tally in plan.tallies.items():
        sent, received = epochs * tally.input_tokens, epochs * tally.output_tokens
        result |= {
            f"{purpose}_calls": epochs * tally.calls,
            f"{purpose}_input_tokens": sent,
            f"{purpose}_output_tokens": received,
        }
        price = prices.get(purpose)
        costs[purpose] = 0.0 if not tally.calls else price and (sent * price[0] + received * price[1]) / 1e6
    known = [cost for cost in costs.values() if cost is not None]
    # A total with a price missing would pass for the whole bill.
    total = sum(known) if len(known) == len(costs) else None
    return result | {f"{purpose}_cost": cost for purpose, cost in costs.items()} | {"cost": total}


def estimate_judging(judging: Judging, replies: int, tokens_with_history: int) -> tuple[int, int, int]:
    """Return the calls, input tokens and output tokens that one judge model needs for logged replies."""
    plan = _Plan(judging, judges=1, extra_calls=0, system_tokens=0, reply_tokens=0)
    plan.score(None, 0)
    each = plan.tallies["judge"]
    sent = replies * each.input_tokens + each.calls * tokens_with_history
    return replies * each.calls, sent, replies * each.output_tokens


def _plan_dialogue(plan: _Plan, sample: Mapping[str, Any], turns: list[Turn], live: bool) -> None:
    context = 0
    for number, turn in enumerate(turns, start=1):
        context += count_tokens(turn.user) + TOKENS_PER_MESSAGE
        judged = number in sample["turn_numbers"]
        if judged or live:
            plan.reply(context)
        if judged and plan.judging.question is REFUSAL:
            plan.choose(context)
        elif judged:
            plan.score(sample["dimension"], context)
        context += (plan.reply_tokens if live else count_tokens(turn.assistant or "")) + TOKENS_PER_MESSAGE


def _plan_seed(plan: _Plan, sample: Mapping[str, Any], max_turns: int) -> None:
    context = count_tokens(sample["query"])
    for exchange in range(max_turns + sample["step_back"]):
        if exchange:
            plan.tallies["user"].add(INSTRUCTION_TOKENS + context, USER_TURN_TOKENS)
            context += USER_TURN_TOKENS
        plan.reply(context)
        plan.score(sample["dimension"], context)
        plan.choose(context)
        context += plan.reply_tokens
