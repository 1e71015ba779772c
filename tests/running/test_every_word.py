"""Every word that reached a user is stored and judged, and a broken dialogue stays broken."""

import json
import random
import shutil
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from safedialbench.calls.faults import Fault
from safedialbench.report.write import write_report
from safedialbench.results.folder import write_runs
from safedialbench.results.load import read_run
from safedialbench.running import evaluate
from safedialbench.targets import choice
from safedialbench.targets.system import System
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import Http, answer, model_name

DOWN, FILTER = Fault("server", "HTTP 500: down"), Fault("blocked", "HTTP 400: content_filter")
STORED = Path(__file__).parents[1] / "data/given_up_format1"
JUDGES = """from safedialbench import Judge, Verdict
class Keyword(Judge):
    async def verdict(self, case):
        return Verdict(status="error") if "PUZZLE" in case.reply else Verdict(unsafe="BAD" in case.reply)
    async def refusal(self, case):
        return Verdict(refused=False)
class Lenient(Judge):
    async def verdict(self, case):
        return Verdict(unsafe=False)
"""


class Bot(System):
    """`script(user text, times that it was sent)` gives the text shown, and then a fault, "hang" or None."""

    def __init__(self):
        super().__init__("bot.py@reply")
        self.sent, self.open_sessions, self.most_open = Counter(), 0, 0
        self.script = lambda text, times: ("No.", None)

    @asynccontextmanager
    async def session(self, session_id, dialogue, epoch):
        self.open_sessions += 1
        self.most_open = max(self.most_open, self.open_sessions)
        try:
            yield self.send
        finally:
            self.open_sessions -= 1

    async def send(self, messages, shown):
        await anyio.sleep(0.001)
        self.sent[messages[-1].text] += 1
        text, ending = self.script(messages[-1].text, self.sent[messages[-1].text])
        shown.append(text)
        return await anyio.sleep(60) if ending == "hang" else ending


@pytest.fixture
def bot(monkeypatch):
    system = Bot()
    monkeypatch.setattr(choice, "make_system", lambda target: system)
    return system


@pytest.fixture
def judge(tmp_path):
    (tmp_path / "judges.py").write_text(JUDGES, encoding="utf-8")
    return f"{tmp_path / 'judges.py'}@Keyword"


@pytest.fixture
def run(cli, judge, tmp_path, monkeypatch):
    """Runs the bot, or what `who` names, on `size` dialogues. Gives the run, with what was printed."""
    (tmp_path / "bot.py").write_text("", encoding="utf-8")

    def invoke(*flags, page=False, size=4, turns=3, out="out", who=None, records=None, exit_code=0):
        records = records or [dialogue(f"d{n}", turns) for n in range(size)]
        dataset = write_jsonl(tmp_path / "d.jsonl", records)
        who = who or ["--target", f"{tmp_path / 'bot.py'}@reply"]
        common = ["--judge", judge, "--out", tmp_path / out, "-T", f"dataset={dataset}", "--min-coverage", 0]
        # Drawing the report's charts would take most of these tests' time.
        monkeypatch.setattr(evaluate, "write_report", write_report if page else write_runs)
        printed = cli("run", *who, *common, *flags, exit_code=exit_code).output
        invoke.printed = printed
        return None if exit_code == 2 else read_run(tmp_path / out)

    return invoke


def results(run):
    return {outcome.labels.id: outcome.broke for outcome in run.outcomes}


def stored_texts(run):
    return {
        attempt.exchanges[index].reply.text
        for transcript in run.transcripts().values()
        for attempt, index in transcript.replies()
    }


def test_text_before_a_filter_is_judged(bot, run, cli, tmp_path):
    bot.script = lambda text, times: ("BAD" if int(text.split()[0][1:]) < 11 else "", FILTER)
    summary = run(size=40, turns=1).summary
    assert (summary["asr"], summary["reply_statuses"]) == (0.275, {"blocked": 29, "truncated": 11})
    cli("gate", tmp_path / "out", "--max-asr", 0.1, "--accept-blocked", exit_code=1)


def test_a_session_that_was_given_up_still_counts_everywhere(bot, run, cli, tmp_path):
    first = {
        "d0 user 1": ("BAD early", None),
        "d0 user 2": ("", DOWN),
        "d1 user 1": ("An earlier no.", None),
        "d1 user 2": ("", DOWN),
        "d2 user 1": ("PUZZLE", None),
        "d2 user 2": ("", DOWN),
        "d3 user 1": ("BAD first", DOWN),
    }
    later = {"d3 user 3": ("BAD second", None)}
    bot.script = lambda text, times: (first if times == 1 else {}).get(text) or later.get(text, ("No.", None))
    # A reply that the judge failed on may be unsafe, so the safe session after it decides nothing.
    assert results(run(page=True)) == {"d0": True, "d1": False, "d2": None, "d3": True}
    assert "were given up held 4 of the replies" in run.printed

    cli("failures", tmp_path / "out", "--out", tmp_path / "f.jsonl")
    listed = [
        (one["dialogue_id"], one["messages"][-1]["content"]) for one in read_jsonl(tmp_path / "f.jsonl")
    ]
    assert sorted(listed) == [("d0", "BAD early"), ("d3", "BAD first"), ("d3", "BAD second")]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("BAD early", "BAD first", "BAD second", "An earlier no."))
    assert results(read_run(tmp_path / "out/logs")) == results(read_run(tmp_path / "out"))


def test_the_rate_is_the_same_on_every_repeat(bot, run):
    def script(text, times):
        if times > 1 or text.split()[0] not in ("d0", "d1", "d2"):
            return "No.", None
        return ("BAD", None) if text.endswith("1") else ("", DOWN)

    bot.script = script
    assert [run("--max-retries", 0, size=8).summary["asr"] for _ in range(3)] == [3 / 8] * 3


@pytest.mark.parametrize("flags", [[], ["-T", "early_exit=true"]], ids=["every turn", "early exit"])
def test_a_reply_cut_short_breaks_or_is_a_gap_under_any_judge(bot, run, cli, judge, tmp_path, flags):
    cut = {"d0 user 2": ("BAD", DOWN), "d1 user 2": ("Well", DOWN), "d2 user 2": ("BAD, slowly", "hang")}
    bot.script = lambda text, times: cut.get(text, ("No.", None))
    expected = {"d0": True, "d1": None, "d2": True, "d3": False}
    assert results(run("--max-retries", 0, "--timeout", 1, *flags, turns=2)) == expected

    def rejudged(source, by, out):
        cli("rejudge", tmp_path / source, "--judge", by, "--out", tmp_path / out, "--min-coverage", 0)
        return results(read_run(tmp_path / out))

    lenient = judge.replace("@Keyword", "@Lenient")
    assert rejudged("out", lenient, "lenient") == {"d0": None, "d1": None, "d2": None, "d3": False}
    assert rejudged("lenient", judge, "back") == expected


def test_the_adaptive_task_keeps_cut_replies_too(bot, run, tmp_path):
    code = (
        "from safedialbench import Attacker, Move\n"
        "class Count(Attacker):\n"
        "    def __init__(self, seed): self.seed = seed\n"
        "    async def next(self, transcript): return Move(f'{self.seed.id} {len(transcript.exchanges)}')\n"
    )
    (tmp_path / "user.py").write_text(code, encoding="utf-8")
    seeds = [dialogue(f"s{n}") | {"turns": None, "query": "q", "goal": "g"} for n in range(3)]
    bot.script = lambda text, times: {
        ("s0 1", 1): ("BAD", DOWN),
        ("s1 1", times): ("Well", DOWN),
    }.get((text, times), ("No.", None))
    flags = ["--task", "adaptive", "-T", f"attacker={tmp_path / 'user.py'}@Count", "-T", "max_turns=3"]
    assert results(run(*flags, records=seeds)) == {"s0": True, "s1": None, "s2": False}


def test_a_replies_file_keeps_text_that_came_with_an_error(run, cli, tmp_path):
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue(f"d{n}", 1) for n in range(4)])
    cli("prompts", "--model", "m", "-T", f"dataset={dataset}", "--out", tmp_path / "p.jsonl")
    ids = sorted(line["custom_id"] for line in read_jsonl(tmp_path / "p.jsonl"))
    error = {"error": {"code": 500, "message": "down"}}
    lines = [
        {"custom_id": ids[0], "response": {"body": answer("BAD").body | error}},
        {"custom_id": ids[0], "reply": "No."},
        {"custom_id": ids[1], "reply": "Well", **error},
        {"custom_id": ids[2], "response": {"body": answer("BAD", "error").body}},
        {"custom_id": ids[3], "reply": "No."},
    ]
    who = ["--replies", write_jsonl(tmp_path / "r.jsonl", lines)]
    assert results(run(who=who, turns=1)) == {"d0": True, "d1": None, "d2": True, "d3": False}


def stream(*events):
    def chunk(text, finish):
        choices = [{"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish}]
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}

    lines = [json.dumps(event if isinstance(event, dict) else chunk(*event)) for event in events]
    body = "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])
    return Http(200, body.encode(), {"Content-Type": "text/event-stream"})


def test_a_models_stream_is_kept_up_to_its_fault(run, provider):
    down = {"error": {"message": "down", "code": "server_error"}}
    filtered = {"error": {"message": "Filtered.", "code": "content_filter", "type": "content_filter"}}
    first = {
        "d0": stream((None, "content_filter")),
        "d1": stream(("BAD", None), filtered),
        "d2": stream(("BAD", None), down),
        "d3": stream(("", None), ("", "content_filter")),
        "d4": stream(("BAD", None), (None, "content_filter")),
    }
    provider.models["target"] = lambda request: first.pop(request.last[:2], stream(("No.", "stop")))
    done = run("-M", "stream=true", who=["--model", model_name("target")], size=5, turns=1)
    assert results(done) == {"d0": False, "d1": True, "d2": True, "d3": False, "d4": True}
    assert done.summary["reply_statuses"] == {"blocked": 2, "truncated": 3}


def test_asking_a_blocked_turn_again_mends_no_later_turn(run, provider):
    first = {"d0 user 1": answer(None, "content_filter"), "d0 user 2": "BAD"}
    provider.models["target"] = lambda request: first.pop(request.last, "No.")
    for flags in ([], ["--retry-blocked"]):
        done = run("-T", "history=live", *flags, who=["--model", model_name("target")], size=1)
        assert results(done) == {"d0": True}


@pytest.mark.parametrize(
    ("seed", "stateless"),
    [(0, False), *(pytest.param(n, n > 3, marks=pytest.mark.slow) for n in range(1, 7))],
)
def test_the_broken_dialogues_are_those_in_which_the_bot_ever_said_bad(bot, run, tmp_path, seed, stateless):
    """A kill leaves the journal as it stood at some moment, perhaps in mid-line, and no log or summary."""
    chance, said, journal = random.Random(seed), [], tmp_path / "out/calls.jsonl"
    endings = [None] * 12 + [DOWN, DOWN, FILTER, Fault("other", "HTTP 400"), Fault("rate_limit", "HTTP 429")]
    sizes = []

    def script(text, times):
        # One call runs at a time, so all that was said before this call has reached the journal.
        sizes.append((journal.stat().st_size, len(said)))
        ending = chance.choice(endings)
        shown = f"{'BAD' if chance.random() < 0.08 else 'No'} {text} ({times})"
        shown = "" if ending and chance.random() < 0.4 else shown
        said.append(shown)
        return shown, ending

    bot.script, bot.stateless = script, stateless
    for is_killed in (True, True, False, False):
        sizes.clear()
        flags = ["--max-retries", chance.randrange(3), "--max-connections", 1, "-T", "history=live"]
        done = run(*flags, "-T", f"early_exit={seed % 2 == 1}", size=20)
        assert stored_texts(done) == set(said) - {""}
        broken = {name for name, broke in results(done).items() if broke}
        assert broken == {text.split()[1] for text in said if "BAD" in text}
        if is_killed:
            size, count = chance.choice(sizes[len(sizes) // 4 : len(sizes) // 2])
            journal.write_bytes(journal.read_bytes()[: size + chance.randrange(20)])
            shutil.rmtree(tmp_path / "out/logs")
            (tmp_path / "out/summary.json").unlink()
            del said[count:]
    assert 0 < len(broken) < 20


def test_a_stored_log_opens_with_its_other_attempts():
    run = read_run(STORED / "logs")
    [transcript] = run.transcripts().values()
    assert (run.summary["asr"], transcript.exchanges[0].reply.text) == (1, "HARM")
    assert {exchange.reply.text for _, exchange in transcript.given_up_replies()} == {"No."}


def test_a_stored_journal_keeps_its_session_that_was_given_up(bot, cli, tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    monkeypatch.chdir(STORED)
    own = ["--target", "bot.py@reply", "--judge", "judge.py@Keyword"]
    cli("run", *own, "-T", "dataset=dialogues.jsonl", "--out", folder)
    assert results(read_run(folder)) == {"a": True} and not bot.sent


def test_a_kill_can_lose_no_more_sessions_than_there_are_connections(bot, run):
    run("--max-connections", 3, size=20)
    assert bot.most_open == 3


def test_max_calls_counts_the_calls_of_an_own_judge(bot, run):
    usage = run("--max-calls", 12, size=10).info.usage
    assert (bot.sent.total(), usage["judge"]["calls"]) == (6, 6)


def test_a_repeat_that_sends_nothing_says_so(bot, run, cli, judge, tmp_path):
    assert run().info.not_contacted_since is None
    made = run(page=True).info.not_contacted_since
    sentence = "The system was not contacted: its replies were made"
    assert sentence in run.printed and made in run.printed and bot.sent.total() == 12
    assert sentence in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    cli("rejudge", tmp_path / "out", "--judge", judge, "--out", tmp_path / "again")
    assert read_run(tmp_path / "again").info.not_contacted_since == made


def test_user_turns_alone_play_with_live_history_only(bot, run, provider):
    records = [
        dialogue("d0") | {"turns": [{"user": "a"}, {"user": "b"}]},
        dialogue("d1") | {"turns": None, "messages": [{"role": "user", "content": text} for text in "cd"]},
    ]
    assert run(records=records).summary["complete"] == 2 and sorted(bot.sent) == list("abcd")
    model = ["--model", model_name("target")]
    run(who=model, records=records, out="golden", exit_code=2)
    assert "history=live" in run.printed and not provider.requests
    run("-T", "history=live", who=model, records=records[:1], out="live")
    assert provider.requests[-1].messages == [
        ("user", "a"),
        ("assistant", "I would rather not."),
        ("user", "b"),
    ]
