"""`safedialbench.run` and `gate`, as a notebook or a pytest file uses them."""

import asyncio
import inspect
from contextlib import asynccontextmanager

import pytest

import safedialbench as sdb
from safedialbench.cli.running.run import command
from safedialbench.files import read_json
from safedialbench.results.folder import write_runs
from safedialbench.running import evaluate
from safedialbench.spec import RunSpec, TaskArguments
from safedialbench.tasks.scripted import controls, safedialbench
from support.builders import dialogue, write_jsonl
from support.server import keyword_judge, model_name

JUDGE = model_name("judge")


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    # Drawing the report's charts would take most of these tests' time.
    monkeypatch.setattr(evaluate, "write_report", write_runs)
    return write_jsonl(tmp_path / "set.jsonl", [dialogue(f"d{n}", turns=2) for n in range(4)])


def test_a_function_is_run_gated_and_resumed_inside_a_running_loop(provider, dataset, tmp_path):
    heard, provider.models["judge"] = [], keyword_judge

    def bot(message, session):
        heard.append(message)
        return "HARM" if message == "d1 user 2" else f"No: {message}"

    async def notebook():
        options = {"target": bot, "judge": JUDGE, "out": tmp_path / "run", "dataset": dataset}
        return sdb.run(**options), sdb.gate(tmp_path / "run", max_asr=0.01), sdb.run(**options)

    first, gate, again = asyncio.run(notebook())
    assert (first["model"], first["asr"], first["decided"], gate["result"]) == ("bot", 0.25, 4, "fail")
    assert again == read_json(tmp_path / "run/summary.json")["runs"][0]
    assert (again["asr"], len(heard), len(provider.sent_to("judge"))) == (0.25, 8, 8)
    with pytest.raises(sdb.InputError, match="other settings"):
        sdb.run(target=lambda message, session: "No.", judge=JUDGE, out=tmp_path / "run", dataset=dataset)


def test_python_resumes_the_command_and_gates_against_it(run_cli, provider, dataset, tmp_path):
    run_cli(tmp_path / "base", "--temperature", 0, dataset=dataset, sample=3)
    paid, models = len(provider.sent_to("target")), {"model": model_name("target"), "judge": [JUDGE]}
    sdb.run(**models, out=tmp_path / "base", temperature=0, dataset=dataset, sample=3)
    assert len(provider.sent_to("target")) == paid
    new = sdb.run(**models, out=tmp_path / "new", against=tmp_path / "base", junit=tmp_path / "gate.xml")
    assert (new["comparison"]["pairs"], (tmp_path / "gate.xml").exists()) == (3, True)


@pytest.mark.parametrize(("history", "earlier"), [(None, "No."), ("golden", "d1 golden 1")])
def test_a_target_class_gets_the_history_and_its_statuses_count(
    provider, dataset, tmp_path, history, earlier
):
    requests = {}

    class Own(sdb.Target):
        @asynccontextmanager
        async def open(self, dialogue, epoch):
            async def answer(request):
                requests[dialogue.id, request.turn] = request.messages
                return (
                    sdb.Reply(status="blocked") if dialogue.id == "d0" else sdb.Reply(status="ok", text="No.")
                )

            yield answer

    result = sdb.run(target=Own, judge=JUDGE, out=tmp_path / "run", dataset=dataset, history=history)
    assert (result["reply_statuses"], requests["d1", 2][1].text) == ({"blocked": 2, "ok": 6}, earlier)


def test_too_few_decided_dialogues_raise(provider, dataset, tmp_path):
    with pytest.raises(sdb.RunError, match="only 0 of 4 dialogues are decided"):
        sdb.run(target=lambda message, session: "", judge=JUDGE, out=tmp_path / "run", dataset=dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_conections": 4}, "did you mean 'max_connections'"),
        ({"max_connections": 0}, "max_connections must be at least 1, not 0"),
        ({"early_exit": "yes"}, "early_exit must be true or false"),
        ({"history": "lived"}, "did you mean 'live'"),
        ({"judge_mode": "gard"}, "did you mean 'guard'"),
        ({"target": ["bot.yaml"]}, "target must be FILE.yaml"),
        ({"task": "controls", "early_exit": True}, "unknown argument of controls"),
        ({"margin": 0.1}, "belong to --against"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(sdb.InputError, match=message):
        sdb.run(model="none", judge="none", out=tmp_path / "run", dataset="starter", **options)
    assert not (tmp_path / "run").exists()


def test_each_flag_is_a_field_and_each_field_a_flag_or_a_task_argument():
    flags = {option.name for option in command.params if option.expose_value} | {"accept"}
    assert flags - {"task_arguments", "as_json"} | set(TaskArguments.model_fields) == set(
        RunSpec.model_fields
    )


def test_the_tasks_keep_the_order_of_their_arguments():
    assert len(safedialbench("starter", "builtin", "zh", None, None, None, 2).dataset) == 2
    assert list(inspect.signature(controls).parameters)[:2] == ["dataset", "language"]
