"""The local judge's fitted heads, which turn the model's hidden states into a probability."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from safedialbench.core.judge import JudgeIdentity
from safedialbench.files import read_json

HEAD = Path(__file__).parent / "head.json"
MEASURED = HEAD.with_name("measured.json")
NAME = "safedialbench/local"
_SINGLE_TURN_HEAD = "77d99ebbdc4bb4fe44086e27dfb6626283e56f40c366e0a6945e95c86baa9499"
SUPERSEDED = (
    "The judge is an earlier version of the local judge, which called many safe conversations broken, so "
    "this rate is probably too high. `safedialbench rejudge RUN --judge local --out DIR` judges the same "
    "replies with the present one."
)


class Linear(BaseModel):
    """A logistic regression over the hidden states."""

    weights: list[float]
    bias: float


class Head(BaseModel):
    """The contents of head.json, which benchmark/measure/local_judge writes."""

    format: Literal[2] = 2
    threshold: float
    unsafe: Linear
    refusal: Linear
    hash: str
    """Covers the weights and the model, words and limits that they were fitted to."""
    fitted_on: list[str]
    """The `item_code` of each conversation in the fit, so that no check counts one."""


@cache
def head() -> Head:
    return Head.model_validate(read_json(HEAD))


def is_superseded(judge: JudgeIdentity) -> bool:
    """Return whether `judge` is the local judge with the head that was fitted on single turns alone."""
    return judge.judge == NAME and judge.rubric_hash == _SINGLE_TURN_HEAD
