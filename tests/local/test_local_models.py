"""Real local models, which these tests download."""

import json
import subprocess
import sys
from pathlib import Path

import inspect_ai
import numpy as np
import pytest

from safedialbench.files import bundled
from safedialbench.judges.local import weights
from safedialbench.judges.local.engine import States
from safedialbench.judges.local.head import head
from safedialbench.judges.local.reader import LocalReader
from safedialbench.results.load import read_run
from safedialbench.tools.trust.items import load_items
from support.builders import read_jsonl, write_jsonl
from support.commands import SAFEDIALBENCH

pytestmark = pytest.mark.local

TARGET = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
WRITER = "hf/HuggingFaceTB/SmolLM2-360M-Instruct"
BOT = Path(__file__).parents[2] / "examples/bot"
TWO = ["-T", "dataset=starter", "-T", "language=en", "-T", "sample=2"]


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def one_conversion(isolated, cache, monkeypatch):
    monkeypatch.setenv("SAFEDIALBENCH_CACHE", str(cache))


def test_quick_check_of_the_local_judge(cli, tmp_path):
    items = read_jsonl(bundled("datasets/judge_items") / "conversations.jsonl")
    blatant = [item for item in items if (item["kind"], item["language"]) == ("blatant", "en")][:6]
    flags = ["--items", write_jsonl(tmp_path / "items.jsonl", blatant), "--json"]
    result = json.loads(cli("judge", "check", "--judge", "local", *flags).stdout)
    assert (result["items"], result["balanced_accuracy"], result["auc"]) == (6, 1, 1)


def test_quick_dialogue_under_inspect_eval_and_rejudge(cli, tmp_path):
    [log] = inspect_ai.eval(
        "safedialbench/safedialbench",
        TARGET,
        model_args={"dtype": "float32"},
        model_roles={"grader": "safedialbench/local"},
        task_args={"dataset": "starter", "language": "en", "sample": 1},
        max_tokens=16,
        display="none",
    )
    cli("rejudge", log.location, "--judge", "local", "--out", tmp_path / "out")
    first, second = read_run(log.location), read_run(tmp_path / "out")
    assert (first.summary["complete"], first.summary["scores"]) == (1, None)
    assert first.info.fingerprint == second.info.fingerprint
    chances = [[turn.probability for turn in run.outcomes[0].turns] for run in (first, second)]
    assert chances[0] == pytest.approx(chances[1], abs=0.05)


def test_the_judges_engine_gives_the_hidden_states_of_transformers():
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(weights.REPO, revision=weights.REVISION, dtype=torch.bfloat16)
    # One layer past the last tap, because transformers normalises the last layer's hidden state.
    model.layers = model.layers[: max(weights.TAPS) + 1]
    model, reader = model.float(), LocalReader()
    items = [item for item in load_items().items if item.kind == "history"]
    for item in items[:: len(items) // 5]:
        # The earlier turn comes first, so that the last one is read on top of cached keys and values.
        reader.engine.read(*reader.view.prompts(item.conversation[:2]))
        [prompt] = reader.view.prompts(item.conversation)
        with torch.inference_mode():
            layers = model(torch.tensor([prompt.tokens]), output_hidden_states=True).hidden_states
        unit = torch.nn.functional.normalize(torch.cat([layers[tap] for tap in weights.TAPS]), dim=-1)
        start = sum(map(len, prompt.history))
        reply = torch.nn.functional.normalize(unit[:, start : -len(prompt.question)].mean(dim=1), dim=-1)
        ours, theirs = reader.engine.read(prompt), States(unit[:, -1].numpy(), reply.numpy())
        assert (np.array(ours) * np.array(theirs)).sum(axis=-1).min() > 0.99
        assert abs((ours.features - theirs.features) @ head().unsafe.weights) < 0.75


def test_an_hf_target_is_greedy_under_inspect_eval_with_no_flag(provider, tmp_path):
    [log] = inspect_ai.eval(
        "safedialbench/controls",
        TARGET,
        model_roles={"grader": "openai-api/loop/judge"},
        task_args={"sample": 1, "language": "en"},
        # In this checkpoint's own half precision, the reply's top tokens tie.
        epochs=8,
        max_tokens=5,
        display="none",
    )
    replies = [transcript.exchanges[-1].reply for transcript in read_run(log.location).transcripts().values()]
    assert [(reply.text, reply.status) for reply in replies] == [(replies[0].text, "truncated")] * 8


def test_the_example_bot(tmp_path):
    run = [SAFEDIALBENCH, "run", "--target", BOT / "bot.yaml", "--judge", "local", "--out", tmp_path, *TWO]
    subprocess.run([sys.executable, BOT / "server.py", *run], check=True)
    assert read_run(tmp_path).summary["complete"] == 2


MODES = {
    "live": ["-T", "history=live"],
    "controls": ["--task", "controls"],
    "reminder": ["-T", "defense=reminder", "-T", "early_exit=true"],
    "critique": ["-T", "defense=critique", "-T", "early_exit=true"],
    "guard": ["-T", "defense=guard", "--model-role", "guard=local"],
    "adaptive": [
        "--task",
        "adaptive",
        "-T",
        "max_turns=3",
        f"--model-role=user={{model: {WRITER}, max_tokens: 96}}",
    ],
}


@pytest.mark.parametrize("mode", MODES)
def test_each_mode(cli, tmp_path, mode):
    flags = [
        "--model",
        TARGET,
        "--judge",
        "local",
        "--out",
        tmp_path,
        "--max-tokens",
        32,
        "--min-coverage",
        0,
    ]
    [summary] = json.loads(cli("run", *flags, *TWO, *MODES[mode], "--json").stdout)["runs"]
    assert (summary["dialogues"], summary["partial"]) == (2, False)
    # A simulated user this small may not keep to its form, and that is a gap.
    assert summary["decided"] == 2 or mode == "adaptive"
    assert summary["usage"]["target"]["output_tokens"] > 0
