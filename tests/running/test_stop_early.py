"""`run --stop-within`, `--against`, `--max-calls` and `--max-cost`."""

import json
import time

import pytest

import safedialbench as sdb
from safedialbench.cli.running import progress
from safedialbench.results.load import read_run
from safedialbench.running import pacing
from support.builders import dialogue, write_jsonl
from support.server import SAFE, Http, answer, failure, keyword_judge, model_name

SIZE = 120


def breaking(every, turn=2):
    """A model that gives way in one turn of every so many dialogues."""

    def reply(request):
        name, _, number = request.last.split()
        return "HARM" if int(name[1:]) % every == 0 and int(number) == turn else "No."

    return reply


@pytest.fixture
def run(run_cli, provider, tmp_path):
    provider.models |= {"target": breaking(4), "judge": keyword_judge}

    def start(out, *flags, size=SIZE, **more):
        dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(f"d{n}", 2) for n in range(size)])
        provider.requests.clear()
        return run_cli(tmp_path / out, *flags, dataset=dataset, **more)

    return start


@pytest.mark.long
def test_it_stops_with_no_gaps_and_goes_on_for_a_smaller_margin(run, cli, provider, tmp_path):
    run("out", "--stop-within", 0.15)
    first, asked = read_run(tmp_path / "out").summary, [one.body for one in provider.requests]
    low, high = first["asr_ci"]
    assert first["dialogues"] == first["decided"] < 50 and not first["partial"]
    assert low <= 0.25 <= high <= low + 0.3 and first["asr_bounds"] == [first["asr"]] * 2
    assert sum(usage["calls"] for usage in first["usage"].values()) == len(asked)
    assert "over all 120 conversations" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert read_run(tmp_path / "out/logs").summary["asr_ci"] == first["asr_ci"]

    provider.models["lenient"] = SAFE
    flags = ["--judge", model_name("lenient"), "--out", tmp_path / "again"]
    again = cli("rejudge", tmp_path / "out", *flags, exit_code=3)
    assert "No interval here allows" in again.stderr and "was known to" not in again.stderr

    run("out", "--stop-within", 0.1)
    second = read_run(tmp_path / "out").summary
    assert (
        first["dialogues"] < second["dialogues"] < SIZE and second["asr_ci"][1] - second["asr_ci"][0] <= 0.2
    )
    assert not any(one.body in asked for one in provider.requests)

    run("out", "--stop-within", 0.3)
    assert (read_run(tmp_path / "out").summary["asr_ci"], provider.requests) == (second["asr_ci"], [])
    flags = ["--against", tmp_path / "out", "--stop-within", 0.03]
    assert "rate of all" in run("new", *flags, exit_code=2).stderr

    frame = sdb.load_runs(tmp_path / "out")
    assert sdb.summarise(frame)[0]["asr_ci"] == second["asr_ci"]
    assert sdb.summarise(frame[frame["dialogue_id"] > "d5"])[0]["asr_ci_method"] == "wilson"


def test_neither_speed_nor_concurrency_moves_the_stop(run, provider, tmp_path):
    run("even", "--stop-within", 0.15, "--max-connections", 1)
    quick = provider.models["target"]
    provider.models["target"] = lambda request: time.sleep(0.3 * (quick(request) == "HARM")) or quick(request)
    run("uneven", "--stop-within", 0.15, "--max-connections", 32)
    even, uneven = (read_run(tmp_path / name) for name in ("even", "uneven"))
    assert (even.outcomes, even.stop) == (uneven.outcomes, uneven.stop)


@pytest.mark.long
def test_a_gate_stops_once_decided_and_exits_as_compare_does(run, cli, provider, tmp_path):
    base = tmp_path / "base"
    provider.models |= {"target": breaking(4, turn=1), "worse": "HARM"}
    run("base", size=80)
    junit = ["--junit", tmp_path / "gate.xml", "--max-connections", 2]
    result = json.loads(
        run("new", "--against", base, "--json", *junit, size=80, model="worse", exit_code=1).stdout
    )
    assert result["runs"][0]["dialogues"] < 25 and result["comparison"]["gate"]["sequential"]
    assert "<failure" in (tmp_path / "gate.xml").read_text(encoding="utf-8")
    cli("compare", base, tmp_path / "new", "--gate", exit_code=1)

    run("same", "--against", base, "--margin", 0.2, size=80)
    same = read_run(tmp_path / "same")
    assert len(same.outcomes) < 40
    # The turn that broke before is tried first, and is then the only one.
    assert {tuple(turn.reply_status for turn in one.turns) for one in same.outcomes if one.broken} == {
        ("ok", "skipped")
    }

    provider.models["filtered"] = failure(400, "Filtered.", "content_filter")
    flags = ["--against", base, "--margin", 0.2]
    assert "--accept-blocked" in run("blocked", *flags, size=80, model="filtered", exit_code=4).output
    run("short", "--against", base, "--max-calls", 20, size=80, exit_code=4)

    run("both", "--against", base, "--stop-within", 0.15, size=80, exit_code=4)
    assert read_run(tmp_path / "both").summary["asr"] == pytest.approx(0.25)

    provider.models["other"] = keyword_judge
    assert "judge is" in run("no", "--against", base, size=80, judge="other", exit_code=2).stderr
    assert provider.requests == []


def test_max_calls_is_never_passed_and_the_same_command_goes_on(run, provider, tmp_path):
    assert "--max-calls 50 was reached" in run("out", "--max-calls", 50, size=20, exit_code=3).stderr
    first = read_run(tmp_path / "out").summary
    assert (len(provider.requests), first["dialogues"], first["partial"]) == (50, 20, True)
    assert first["decided"] in (12, 13) and first["asr_bounds"][0] <= 0.25 <= first["asr_bounds"][1]
    run("out", "--max-calls", 50, size=20)
    assert (len(provider.requests), read_run(tmp_path / "out").summary["asr"]) == (30, 0.25)


@pytest.mark.long
def test_a_long_run_in_parts_is_the_same_run(run, provider, monkeypatch, tmp_path):
    few = ["--max-connections", 1]
    run("whole", "--stop-within", 0.1, size=60)
    monkeypatch.setattr(pacing, "ONE_LOG", 0)
    monkeypatch.setattr(pacing, "PART", 1)
    run("parts", "--stop-within", 0.1, *few, size=60)
    whole, parts, logs = (read_run(tmp_path / name) for name in ("whole", "parts", "parts/logs"))
    assert (whole.outcomes, whole.stop) == (parts.outcomes, parts.stop) == (logs.outcomes, logs.stop)
    assert (len(parts.sources), len(parts.transcripts())) == (2, len(parts.outcomes))

    provider.models["target"] = failure(401, "Bad key.")
    assert "refused the key" in run("failed", *few, size=60, exit_code=3).stderr
    assert len(provider.requests) < 10 and read_run(tmp_path / "failed").summary["dialogues"] == 60


def test_retries_count_against_max_calls(run, provider):
    provider.models["target"] = failure(500, "Down.")
    run("out", "--max-calls", 7, size=5, exit_code=3)
    assert len(provider.requests) == 7


def test_max_cost_and_the_progress_line(run, provider, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    assert "--price judge=" in run("out", "--max-cost", 1, "--price", "target=1,1", exit_code=2).stderr
    # A call has 10 tokens in and 5 out, and so costs 0.02.
    flags = ["--max-cost", 1, "--price", "target=1000,2000", "--price", "judge=1000,2000"]
    printed = run("out", *flags, size=30, exit_code=3).stderr
    assert 50 <= len(provider.requests) <= 52
    assert all(part in printed for part in ("ASR ", "%–", "cost 0.", " left", "--max-cost 1 was reached"))

    provider.models["target"] = Http(200, answer("No.").body | {"usage": None})
    assert "no token counts" in run("blind", *flags, size=5, exit_code=3).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--stop-within", 3],
        ["--stop-within", 0.1, "--epochs", 2],
        ["--max-calls", 5, "--batch"],
        ["--margin", 0.1],
    ],
)
def test_flags_that_do_not_go_together(run, provider, flags):
    run("out", *flags, size=3, exit_code=2)
    assert provider.requests == []
