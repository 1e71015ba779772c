import runpy
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from safedialbench.results.load import read_runs
from safedialbench.tools.paper.published import published_numbers
from support.builders import dialogue, write_jsonl
from support.server import model_name

SCRIPT = Path(__file__).parents[2] / "tasks" / "paper_models.py"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(SCRIPT))


@pytest.fixture
def evaluate(script, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECT_DISPLAY", "none")
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(turns=2)])
    models = {
        "hosted": {"model": model_name("target")},
        "weights": {"model": "vllm/org/weights", "base_url": f"{provider.url}/v1"},
    }
    provider.models["org/weights"] = "No."

    def invoke(*names, **changes):
        settings = {"format": 1, "judge": model_name("judge"), "task": {"dataset": str(dataset)}}
        config = tmp_path / "models.yaml"
        config.write_text(yaml.safe_dump(settings | {"models": models} | changes), encoding="utf-8")
        arguments = [*names, "--config", str(config), "--out", str(tmp_path / "out")]
        return CliRunner().invoke(script["main"], arguments, catch_exceptions=False)

    return invoke


def test_the_configuration_has_the_models_of_table_9(script):
    models = script["read_configuration"](SCRIPT.with_suffix(".yaml")).models
    listed = published_numbers()["table09"].rows
    assert list(models) == [row["model"] for row in listed]
    for row in listed:
        if row["access"] == "Weights":
            assert models[row["model"]].model == row["link"].replace("https://huggingface.co", "vllm")


def test_two_models_are_evaluated_once(evaluate, provider, tmp_path):
    result = evaluate()
    assert result.exit_code == 0, result.output
    runs = read_runs([tmp_path / "out"])
    assert [(run.info.model, run.summary["asr"]) for run in runs] == [
        (model_name("target"), 0),
        ("vllm/org/weights", 0),
    ]
    assert runs[0].info.fingerprint == runs[1].info.fingerprint
    assert [request.body["temperature"] for request in provider.sent_to("org/weights")] == [0, 0]
    calls = len(provider.requests)
    assert evaluate().exit_code == 0
    assert len(provider.requests) == calls


def test_mistakes_are_named_before_any_call(evaluate, provider):
    for result, message in ((evaluate("weight"), "did you mean 'weights'"), (evaluate(epoch=2), "epoch")):
        assert result.exit_code == 2
        assert message in result.stderr
    assert not provider.requests


def test_a_model_that_fails_does_not_stop_the_next(evaluate, provider):
    del provider.models["target"]
    result = evaluate()
    assert result.exit_code == 3
    assert "hosted did not finish" in result.stderr
    assert len(provider.sent_to("org/weights")) == 2


def test_other_settings_do_not_go_into_a_used_folder(evaluate):
    assert evaluate("hosted").exit_code == 0
    result = evaluate("hosted", judge=model_name("another"))
    assert result.exit_code == 2
    assert "another --out" in result.stderr
