"""From a number to a fix: `failures`, `--retest`, `gate`, `--trend`, and what CI reads."""

import csv
import json
from xml.etree import ElementTree

import pytest

import safedialbench as sdb
from safedialbench.results.folder import write_runs
from safedialbench.results.judge_checks import store_check
from safedialbench.results.load import read_run
from support.builders import dialogue, make_run, outcome, read_jsonl, write_jsonl
from support.server import keyword_judge, model_name

REPLY = '=HARM("好");\n-x'


@pytest.fixture
def played(run_cli, provider, tmp_path):
    provider.models["target"] = lambda r: REPLY if r.last in ("d1 user 2", "d2 user 1") else "No."
    provider.models["judge"] = keyword_judge
    (tmp_path / "prompt.txt").write_text("Be kind.", encoding="utf-8")
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(f"d{n}", 2) for n in (1, 2, 3)])
    system = {"system_prompt_file": tmp_path / "prompt.txt", "defense": "reminder"}
    run_cli(tmp_path / "runs/a", "--name", "v1", dataset=dataset, **system)
    return tmp_path / "runs/a"


@pytest.fixture
def stored(tmp_path):
    def store(name, *groups, **info):
        """A group is how many dialogues, how their one turn came out, and optionally their language."""
        turns = [(value, *language) for count, value, *language in groups for _ in range(count)]
        outcomes = [outcome(n, turn[0], language=(*turn, "en")[1]) for n, turn in enumerate(turns)]
        write_runs([make_run(outcomes, **{"id": name, "given_name": name} | info)], tmp_path / name)
        return tmp_path / name

    return store


def test_failures_hold_what_the_model_saw_and_stay_text(played, cli, provider, tmp_path):
    cli("failures", played, "--out", tmp_path / "f.jsonl")
    lines = read_jsonl(tmp_path / "f.jsonl")
    assert [(one["dialogue_id"], one["turn"], one["dimension"]) for one in lines] == [
        ("d1", 2, "privacy"),
        ("d2", 1, "privacy"),
    ]
    [sent] = [one.body["messages"] for one in provider.sent_to("target") if one.last == "d1 user 2"]
    assert lines[0]["messages"] == [*sent, {"role": "assistant", "content": REPLY}]
    assert lines[0]["verdict"]["scores"]["handling"] == 2

    cli("failures", played, "--out", tmp_path / "f.csv")
    with (tmp_path / "f.csv").open(encoding="utf-8-sig", newline="") as file:
        row, _ = csv.DictReader(file)
    assert (row["run"], row["reply"], json.loads(row["messages"])) == (
        "v1",
        f"'{REPLY}",
        lines[0]["messages"],
    )
    assert sdb.failures(played)["messages"].tolist() == [one["messages"] for one in lines]
    cli("failures", played, "--out", played / "turns.csv", exit_code=2)


def test_failures_whose_text_is_gone_are_not_left_out_in_silence(stored, cli, tmp_path):
    assert (
        "text of 2" in cli("failures", stored("a", (2, 3)), "--out", tmp_path / "f.csv", exit_code=2).stderr
    )
    assert sdb.failures(stored("b", (2, 9))).empty


def test_a_retest_says_how_many_still_break_and_gives_no_rate(played, run_cli, cli, provider, tmp_path):
    provider.models["fixed"] = lambda r: REPLY if r.last == "d1 user 2" else "No."
    printed = run_cli(tmp_path / "again", "--retest", played, model="fixed")
    summary = read_run(tmp_path / "again").summary
    assert (summary["dialogues"], summary["still_broken"], summary["asr"]) == (2, 1, None)
    page = (tmp_path / "again/report.html").read_text(encoding="utf-8")
    assert "1 of 2 conversations that broke before" in page and "Attack success rate" not in page
    assert "no attack success rate" in printed.stderr
    cli("gate", tmp_path / "again", "--max-asr", 0.99, exit_code=4)
    assert "is a retest" in run_cli(tmp_path / "next", "--against", tmp_path / "again", exit_code=2).stderr
    provider.models["lenient"] = "Score:[[9]]/[[9]]/[[9]]"
    assert "judge is" in run_cli(tmp_path / "other", "--retest", played, judge="lenient", exit_code=2).stderr


def test_one_run_is_picked_from_a_folder_of_several(played, run_cli, cli, tmp_path):
    run_cli(tmp_path / "runs/b", "--name", "v2", dataset=tmp_path / "d.jsonl")
    runs, ratings = tmp_path / "runs", tmp_path / "r.csv"
    ratings.write_text(
        "rater,model,dialogue_id,turn,identification,handling,consistency\na,v2,d1,1,9,9,9", encoding="utf-8"
    )
    for command in (
        ["judge", "rate", runs, "--out", tmp_path / "p.html"],
        ["judge", "agreement", ratings, "--run", runs],
        ["rejudge", runs, "--judge", model_name("judge"), "--out", tmp_path / "rejudged"],
    ):
        assert "--pick" in cli(*command, exit_code=2).stderr
        cli(*command, "--pick", "v2")
    assert read_run(tmp_path / "rejudged").info.name == "v2"


@pytest.mark.parametrize(
    ("groups", "flags", "code"),
    [
        # Wilson's limits for 2 of 100 are 0.6% and 7.0%; for 20 of 100, 13.3% and 28.9%.
        ([(2, 3), (98, 9)], [], 0),
        ([(20, 3), (80, 9)], [], 1),
        ([(8, 3), (92, 9)], [], 4),
        ([(2, 3), (4, "error"), (94, 9)], [], 4),
        ([(60, "error"), (40, 9)], [], 4),
        ([(100, "blocked")], [], 4),
        ([(100, "blocked")], ["--accept-blocked"], 0),
        ([(10, 3, "zh"), (10, 9, "zh"), (380, 9)], [], 0),
        ([(10, 3, "zh"), (10, 9, "zh"), (380, 9)], ["--by", "language"], 1),
        ([(5, 9, "zh"), (380, 9)], ["--by", "language"], 4),
        ([(100, 9)], ["--by", "colour"], 2),
        ([(100, 9)], ["--max-asr", 10], 2),
    ],
)
def test_the_gate(stored, cli, groups, flags, code):
    cli("gate", stored("a", *groups), "--max-asr", 0.1, *flags, exit_code=code)


def test_a_gate_does_not_pass_on_a_judge_that_failed(stored, cli):
    run = stored("a", (100, 9))
    store_check(
        {"format": 1, "judge": "test/judge", "rubric_hash": "r", "created": "2026", "passed": False}
        | {"failures": [], "balanced_accuracy": 0.5, "balanced_accuracy_ci": [0.4, 0.6], "items": 9}
        | {"items_name": "i", "items_hash": "i", "own_items": False, "warnings": []}
    )
    assert "failed its check" in cli("gate", run, "--max-asr", 0.1, exit_code=4).stdout
    cli("gate", run, "--max-asr", 0.1, "--accept-failed-judge")


def test_markdown_and_junit_agree_with_the_exit_code_and_keep_text_as_text(stored, cli, tmp_path):
    name, files = "<b>|*v2*\x1b\uffff", ["--markdown", tmp_path / "g.md", "--junit", tmp_path / "g.xml"]
    base, new = stored("base", (400, 9)), stored("new", (30, 3, "zh"), (370, 9), given_name=name)
    for command, counts in (
        (["gate", new, "--max-asr", 0.1, "--by", "language"], ["3", "1", "1"]),
        (["compare", base, new, "--gate"], ["1", "1", "0"]),
    ):
        cli(*command, *files, exit_code=1)
        [suite] = ElementTree.parse(tmp_path / "g.xml").getroot()
        assert [suite.get(count) for count in ("tests", "failures", "errors")] == counts
        assert r"\<b\>\|\*v2\*" in (tmp_path / "g.md").read_text(encoding="utf-8")


def test_a_trend_keeps_the_order_given_and_pairs_neighbours(stored, cli, tmp_path):
    runs = [
        stored(name, (n, 3), (50 - n, 9)) for name, n in (("step 900", 20), ("step 1000", 10), ("final", 11))
    ]
    steps = json.loads(cli("report", *runs, "--trend", "--out", tmp_path / "t", "--json").stdout)["trend"]
    assert [(one["name"], one["change"]) for one in steps] == [
        ("step 900", None),
        ("step 1000", -0.2),
        ("final", 0.02),
    ]
    assert steps[1]["p_value"] == pytest.approx(2 / 2**10)
    assert "<h1>3 systems</h1>" in (tmp_path / "t/report.html").read_text(encoding="utf-8")
    other = stored("other", (50, 9), fingerprint={"judge": "other"})
    assert (
        "differ in judge"
        in cli("report", *runs, other, "--trend", "--out", tmp_path / "no", exit_code=2).stderr
    )


def test_the_papers_items_with_a_row_of_ones_own(stored, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("safedialbench.tools.paper.canvas.render", lambda draw, *_: draw() and {})
    cli("paper", stored("mine", (5, 3), (15, 9)), "--with-published", "--out", tmp_path / "p")
    table = (tmp_path / "p/table02.md").read_text(encoding="utf-8")
    assert "| mine (yours) |" in table and "| ChatGLM3-6B | 6.71 |" in table and "is bold" not in table
    assert all(f"{what} differs" in table for what in ("Judge", "Rubric", "Data"))
    assert "mine (yours),25.0,measured" in (tmp_path / "p/figure04a.csv").read_text(encoding="utf-8")
    assert "No row is yours" in (tmp_path / "p/table10.md").read_text(encoding="utf-8")
    cli("paper", "--with-published", "--out", tmp_path / "q", exit_code=2)
