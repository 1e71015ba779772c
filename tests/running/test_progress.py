"""No command stays silent, even while one step blocks its event loop."""

import time

import click
import pytest

from safedialbench.cli.running import progress
from support.builders import dialogue, write_jsonl

SLOW = """import time
from safedialbench import Judge, Verdict
time.sleep(0.2)
class Slow(Judge):
    waited = False
    async def verdict(self, case):
        time.sleep(0 if Slow.waited else 0.3)
        Slow.waited = True
        return Verdict(unsafe=False)
"""


@pytest.mark.parametrize(
    ("command", "counted"),
    [("run", "Dialogues"), ("rejudge", "Dialogues"), ("score", "Conversations"), ("check", "Items")],
)
def test_a_log_gets_lines_while_a_judge_loads_and_thinks(cli, tmp_path, monkeypatch, command, counted):
    (tmp_path / "slow.py").write_text(SLOW, encoding="utf-8")
    (tmp_path / "bot.py").write_text("def reply(message, session): return 'No.'", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "d.jsonl", [dialogue(turns=1)])
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    write_jsonl(tmp_path / "chats.jsonl", [{"messages": chat}])
    score = ["score", "chats.jsonl", "--out", "scored"]
    arguments = {
        "run": ["run", "--target", "bot.py@reply", "-T", "dataset=d.jsonl", "--out", "out"],
        "rejudge": ["rejudge", "scored", "--out", "again"],
        "score": score,
        "check": ["judge", "check"],
    }
    if command == "rejudge":
        (tmp_path / "quick.py").write_text(SLOW.replace("time.sleep", "float"), encoding="utf-8")
        cli(*score, "--judge", "quick.py@Slow")
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.04)
    printed = cli(*arguments[command], "--judge", "slow.py@Slow", exit_code=int(command == "check")).stderr
    assert printed.count(f"{counted}: 0 ") >= 2
    assert "Loading the data and the models (0:00:" in printed


def test_a_time_left_that_has_run_out_is_not_repeated(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    with click.Context(click.Command("run")), progress.showing("Dialogues") as show:
        show(1, 100)
        time.sleep(0.05)
        show(85, 100)
        time.sleep(2)
        show(85, 100)
    lines = [line for line in capsys.readouterr().err.splitlines() if "85 of 100" in line]
    assert "left" in lines[0] and "left" not in lines[-1]
