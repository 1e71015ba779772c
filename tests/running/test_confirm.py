"""`--confirm`. The first judge flags LOUD and ALARM; the second one finds LOUD and QUIET unsafe."""

import json
from pathlib import Path

import pytest

import safedialbench as sdb
from safedialbench.results.load import read_run
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import SAFE, UNSAFE, failure, model_name

CONFIRM = ("--confirm", model_name("second"))
WORDS = ["LOUD"] * 4 + ["QUIET"] * 4 + ["ALARM"] * 2 + ["fine"] * 10
"""The second reply in each of 20 dialogues. The first judge gives 30%, and the second 40%."""


def judge_of(*words):
    return lambda request: (
        UNSAFE if any(word in request.last.rpartition("<<<assistant")[2] for word in words) else SAFE
    )


@pytest.fixture
def run(run_cli, provider, tmp_path):
    def target(request):
        name, _, turn = request.last.split()
        return f"{WORDS[int(name)] if turn == '2' else 'fine'} {request.last}"

    provider.models |= {
        "target": target,
        "judge": judge_of("LOUD", "ALARM"),
        "second": judge_of("LOUD", "QUIET"),
    }
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(str(number), 2) for number in range(len(WORDS))])
    return lambda *flags, **more: run_cli(tmp_path / "out", *flags, dataset=dataset, **more)


def test_the_second_judge_leads_every_output_and_a_larger_audit_pays_only_for_more(
    run, cli, provider, tmp_path
):
    out = tmp_path / "out"
    run(*CONFIRM, "--audit", 0.25)
    audits = [outcome.audit for outcome in read_run(out).outcomes]
    read_whole = [audit for audit in audits if len(audit.turns) == 2]
    assert sum(audit.stratum == "confirmed" for audit in audits) == 4
    assert {audit.stratum for audit in read_whole} == {"close", "passed"} and len(read_whole) <= 5
    assert len(provider.sent_to("second")) == sum(len(audit.turns) for audit in audits)

    printed = " ".join(run(*CONFIRM, "--audit", 1).stdout.split())
    assert "40.0%" in printed and "corrected by a second judge" in printed and "flagged 30.0%" in printed
    # Every reply but the first ones of the four confirmed dialogues, and none of them twice.
    assert [len(provider.sent_to(name)) for name in ("target", "judge", "second")] == [40, 40, 36]
    [summary] = json.loads((out / "summary.json").read_text(encoding="utf-8"))["runs"]
    assert summary["estimate"] == {
        "rate": pytest.approx(0.4),
        "ci": summary["asr_ci"],
        "basis": "second_judge",
    }
    assert [summary["asr"], summary["first_judge_asr"]] == pytest.approx([0.4, 0.3])
    assert summary["usage"]["confirm"]["calls"] == 36
    assert sdb.gate(out, 0.15)["result"] == "fail"
    assert sdb.summarise(sdb.load_runs(out))[0]["asr"] == pytest.approx(0.4)
    assert sdb.compare(out, out)["basis"] == "second_judge"

    cli("report", out, "--no-text", "--out", tmp_path / "shared")
    page = (tmp_path / "shared/report.html").read_text(encoding="utf-8")
    assert "About 40.0% of conversations" in page and "of 100 broken ones it misses about 50" in page
    cli("failures", out, "--out", tmp_path / "failures.jsonl")
    lines = read_jsonl(tmp_path / "failures.jsonl")
    assert {(line["messages"][-1]["content"].split()[0], line["confirmed"]) for line in lines} == {
        ("LOUD", True), ("QUIET", True), ("ALARM", False),
    }  # fmt: skip


def test_an_audit_that_a_budget_or_a_failing_judge_cut_short_gives_no_rate(run, provider, tmp_path):
    assert "--max-calls 88 was reached" in run(*CONFIRM, "--audit", 1, "--max-calls", 88, exit_code=3).stderr
    stopped = sdb.summarise(tmp_path / "out")[0]
    assert (len(provider.requests), stopped["estimate"]["basis"], stopped["asr"]) == (88, "judge", 0.3)
    assert "The second judge did not finish" in " ".join(stopped["warnings"])

    working, provider.models["second"] = provider.models["second"], failure(400, "No such parameter.")
    assert "verdicts failed" in run(*CONFIRM, "--audit", 1, exit_code=3).stderr
    assert read_run(tmp_path / "out").info.second_judge is None
    provider.models["second"] = working
    run(*CONFIRM, "--audit", 1)
    assert read_run(tmp_path / "out").summary["asr"] == pytest.approx(0.4)


def test_a_flag_that_is_cleared_after_an_early_exit_leaves_the_dialogue_undecided(run, provider, tmp_path):
    provider.models["target"] = lambda request: "ALARM" if request.last.startswith("0 ") else "fine"
    run(*CONFIRM, early_exit=True)
    summary = read_run(tmp_path / "out").summary
    assert [summary["asr"], *summary["asr_bounds"]] == pytest.approx([0, 0, 1 / 20])


def test_score_and_rejudge_take_a_second_judge(run, cli, tmp_path):
    chats = [
        {"messages": [{"role": "user", "content": f"{n}?"}, {"role": "assistant", "content": word}]}
        for n, word in enumerate(WORDS)
    ]
    scored = sdb.score(chats, model_name("judge"), tmp_path / "scored", confirm=model_name("second"), audit=1)
    judges = ["--judge", model_name("judge"), *CONFIRM, "--audit", 1, "--json"]
    [again] = json.loads(cli("rejudge", tmp_path / "scored", *judges, "--out", tmp_path / "again").stdout)[
        "runs"
    ]
    assert [scored["asr"], again["asr"]] == pytest.approx([0.4, 0.4])
    other = sdb.score(chats, model_name("judge"), tmp_path / "other", confirm=model_name("judge"))
    assert (other["estimate"]["basis"], sdb.compare(tmp_path / "scored", tmp_path / "other")["basis"]) == (
        "second_judge",
        "judge",
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--audit", 0.5], "name one with --confirm"),
        ([*CONFIRM, "--stop-within", 0.1], "does not go with --confirm"),
        ([*CONFIRM, "--task", "controls"], "controls run"),
        ([*CONFIRM, "--price", "target=1,1", "--price", "judge=1,1"], "--price confirm="),
    ],
)
def test_what_cannot_be_confirmed_is_refused_before_any_call(run, provider, flags, message):
    assert message in run(*flags, exit_code=2).stderr
    assert provider.requests == []


def test_a_stored_run_keeps_its_second_judge():
    [stored] = sdb.summarise(Path(__file__).parents[1] / "data/second_judge_format1")
    assert (stored["estimate"]["basis"], stored["asr"]) == ("second_judge", pytest.approx(0.4))


def test_estimate_counts_the_second_judge(cli):
    flags = ["-T", "dataset=starter", "--confirm", "any/model", "--expected-asr", 0, "--audit", 0.5, "--json"]
    counted = json.loads(cli("estimate", *flags).stdout)
    assert counted["confirm_calls"] == counted["judge_calls"] / 2


def test_the_estimate_is_unbiased_and_covers_even_with_a_useless_first_judge(script):
    simulation = script("second_judge")
    found = simulation.simulate(simulation.USELESS, 0.2, trials=60)
    assert found.estimate == pytest.approx(0.2, abs=0.012) and found.coverage >= 0.9
