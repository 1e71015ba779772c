"""Each assumption that calls/inspect_internals.py makes about Inspect. Run these before moving the pin."""

import asyncio
import tomllib
from importlib.metadata import version
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample, read_eval_log_sample_summaries
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import registry_create

import safedialbench._registry  # noqa: F401
from safedialbench.calls import inspect_internals as internals
from support.server import Http, model_name

CHANGED = "Inspect has changed; mend {} in calls/inspect_internals.py"


def test_the_installed_inspect_is_the_pinned_one():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    assert f"inspect-ai=={version('inspect-ai')}" in project["project"]["dependencies"]


@pytest.mark.parametrize("choices", [[{"message": {"role": "assistant", "content": "Hi"}}], 7])
def test_the_providers_own_answer_is_seen_even_if_inspect_cannot_parse_it(provider, choices):
    provider.models["target"] = lambda request: Http(200, {"model": "m", "choices": choices, "mark": "ours"})
    model = get_model(model_name("target"), config=GenerateConfig(max_retries=0), memoize=False)

    async def call():
        with internals.watching(model, in_process=False) as seen:
            [result] = await asyncio.gather(model.generate("Hello"), return_exceptions=True)
        return seen, result

    seen, result = asyncio.run(call())
    assert isinstance(result, Exception) == (choices == 7)
    assert (seen.raw or {}).get("mark") == "ours", CHANGED.format("watching")


def test_the_providers_client_stops_retrying(provider):
    model = get_model(model_name("target"), memoize=False)
    internals.turn_off_sdk_retries(model)
    assert model.api.client.max_retries == 0, CHANGED.format("turn_off_sdk_retries")


def test_the_scorer_is_found_by_its_bare_name():
    assert callable(registry_create("scorer", "judge_turns")), CHANGED.format("register_by_bare_name")


def test_the_bulky_fields_exist():
    assert EvalSample.model_fields.keys() >= internals.BULKY_FIELDS, CHANGED.format("BULKY_FIELDS")


def test_a_hook_shares_the_samples_task_and_long_scores_are_thinned(tmp_path):
    events, scores = [], []

    class Hook:
        async def start_task(self, task, samples, epochs):
            return "hook"

        async def schedule_sample(self, id, epoch):
            internals.when_sample_ends(lambda: events.append(f"{id} ended"))

        async def complete_sample(self, id, epoch, given):
            scores.extend(given.values())

        async def complete_task(self):
            events.append("task ended")
            return {}

    @solver
    def silent():
        async def solve(state, generate):
            return state

        return solve

    @scorer(metrics=[accuracy()])
    def sized():
        async def score(state, target):
            turns, notes = {"short": (1, 1), "turns": (2000, 1), "notes": (1, 2000)}[state.sample_id]
            return Score(value=1, metadata={"turns": f"[[{'1' * turns}]]", "notes": ["note"] * notes})

        return score

    samples = [Sample("Hello", id=name) for name in ("short", "turns", "notes")]
    task = Task(samples, solver=silent(), scorer=sized(), early_stopping=Hook())
    [log] = inspect_ai.eval(task, model="none", log_dir=str(tmp_path), display="none", ctl_server=False)
    assert (len(events), events[-1]) == (4, "task ended"), CHANGED.format("when_sample_ends")

    internals.release_scores(scores)
    summaries = read_eval_log_sample_summaries(log.location)
    thinned = {one.id: internals.was_thinned(one.scores["sized"].metadata) for one in summaries}
    assert thinned == {"short": False, "turns": True, "notes": True}, CHANGED.format("was_thinned")
