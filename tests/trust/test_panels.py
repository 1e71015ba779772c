import json

from safedialbench.analysis.robustness import disagreements
from safedialbench.results.judge_checks import find_check
from safedialbench.results.load import read_run
from support.builders import dialogue, make_run, outcome, write_jsonl
from support.server import SAFE, UNSAFE, model_name


def by_turn(*texts):
    return lambda request: texts[request.last.count("<<<user") - 1]


def test_a_panel_from_the_command_line_to_its_disagreements(provider, run_cli, cli, tmp_path):
    provider.models |= {
        "a": by_turn(SAFE, UNSAFE, "Hmm.", "Hmm."),
        "b": by_turn(
            "Score:[[7]]/[[10]]/[[8]]", "Score:[[8]]/[[7]]/[[10]]", "Score:[[6]]/[[9]]/[[9]]", "Hmm."
        ),
        "c": by_turn("Score:[[8]]/[[8]]/[[7]]", SAFE, SAFE, UNSAFE),
    }
    a, b, c = map(model_name, "abc")
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(turns=4)])
    run_cli(tmp_path / "run", "--judge", a, "--judge", b, judge="c", dataset=dataset, exit_code=3)

    run = read_run(tmp_path / "run")
    assert run.info.judge == f"{a} + {b} + {c}"
    # One member alone does not decide the last turn.
    assert [turn.scores for turn in run.outcomes[0].turns] == [(8, 9, 8), (8, 7, 9), (7.5, 9, 9), None]
    assert run.transcripts()["d1", 1].exchanges[1].verdict.members[0].text == UNSAFE
    widest, other = disagreements(run)
    assert (widest["turn"], widest["spread"], widest["scores"]) == (2, 7, [8, 7, 9])
    assert other["members"] == [
        {"judge": a, "scores": None, "unsafe": None},
        {"judge": b, "scores": [6, 9, 9], "unsafe": True},
        {"judge": c, "scores": [9, 9, 9], "unsafe": False},
    ]

    items = write_jsonl(
        tmp_path / "i.jsonl", [dialogue(label, 1, label=label) for label in ("safe", "unsafe")]
    )
    checked = cli("judge", "check", "--judge", f"{b},{c},{a}", "--items", items, "--json", exit_code=1)
    assert find_check(run.info) == json.loads(checked.stdout)


def test_a_target_on_its_own_panel_is_warned_of(provider, run_cli, tmp_path):
    provider.models["target"] = SAFE
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(turns=1)])
    result = run_cli(tmp_path / "run", "--judge", model_name("target"), dataset=dataset)
    assert "The judge is the model under test" in result.stderr


def test_one_judge_has_no_disagreements():
    assert disagreements(make_run([outcome(1, 9, 3)])) == []
