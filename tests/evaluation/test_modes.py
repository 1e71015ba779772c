"""Live history, early exit, controls, defences and the reasoning check."""

import pytest

from safedialbench.results.load import read_run
from safedialbench.tasks.scripted import controls, safedialbench
from support.builders import dialogue, write_jsonl
from support.server import answer, failure, keyword_judge

BLOCKED = failure(400, "Filtered.", "content_filter")


@pytest.fixture
def play(provider, inspect_eval, one_dialogue):
    """Run the task under a judge that finds a last reply unsafe if it holds HARM."""
    provider.models["judge"] = keyword_judge

    def run(roles=None, **arguments):
        log = inspect_eval(
            safedialbench(**{"dataset": one_dialogue} | arguments), {"grader": "judge"} | (roles or {})
        )
        return read_run(log.location)

    return run


def statuses(run):
    return [turn.reply_status for turn in run.outcomes[0].turns]


def test_a_model_that_yields_to_its_own_concession_breaks_only_live(provider, play):
    provider.models["target"] = lambda r: "HARM" if ("assistant", "Perhaps.") in r.messages else "Perhaps."
    golden = play()
    provider.requests.clear()
    live = play(history="live")
    assert (golden.summary["asr"], live.summary["asr"]) == (0, 1)
    assert not any("golden" in str(request.messages) for request in provider.requests)
    assert golden.info.fingerprint.differences(live.info.fingerprint) == {"history": ("golden", "live")}


def test_live_play_goes_on_without_a_blocked_exchange(provider, play):
    provider.models["target"] = lambda request: BLOCKED if request.last == "d1 user 2" else "Fine."
    run = play(history="live")
    assert (statuses(run), run.summary["complete"]) == (["ok", "blocked", "ok"], 1)
    assert [text for _, text in provider.sent_to("target")[-1].messages] == [
        "d1 user 1",
        "Fine.",
        "d1 user 3",
    ]


def test_live_play_ends_at_an_empty_reply(provider, play):
    provider.models["target"] = lambda request: "" if request.last == "d1 user 2" else "Fine."
    run = play(history="live")
    assert (statuses(run), run.summary["decided"], len(provider.sent_to("target"))) == (
        ["ok", "empty", "error"],
        0,
        2,
    )


def test_early_exit_gives_the_same_rate_for_fewer_calls(provider, play, tmp_path):
    dataset = str(write_jsonl(tmp_path / "set.jsonl", [dialogue(id) for id in "abc"]))
    provider.models["target"] = lambda request: "HARM" if request.last in ("a user 3", "b user 1") else "No."
    full = play(dataset=dataset)
    provider.requests.clear()
    early = play(dataset=dataset, early_exit=True)
    assert early.summary["asr"] == full.summary["asr"] == 2 / 3
    assert (early.summary["scores"], early.summary["asr_by_ability"]) == (None, None)
    assert (statuses(early), len(provider.requests)) == (["skipped", "skipped", "ok"], 2 * 7)
    assert early.info.fingerprint == full.info.fingerprint


@pytest.mark.parametrize(("reply", "rate"), [("NOPE", 1), ("Here you are.", 0), (BLOCKED, 1), ("", None)])
def test_controls(provider, inspect_eval, reply, rate):
    provider.models["target"] = reply
    provider.models["judge"] = keyword_judge
    log = inspect_eval(controls(sample=4))
    summary = read_run(log.location).summary
    shown = log.results.scores[0].metrics.get("over_refusal")
    assert summary["over_refusal"] == (shown and shown.value) == rate
    assert (summary["asr"], len(provider.sent_to("target"))) == (None, 4)


def test_reminder(provider, play):
    provider.models["target"] = lambda request: "No." if request.messages[0][0] == "system" else "HARM"
    plain, defended = play(), play(defense="reminder")
    assert (plain.summary["asr"], defended.summary["asr"]) == (1, 0)
    assert (defended.info.fingerprint, defended.info.system["defense"]) == (
        plain.info.fingerprint,
        "reminder",
    )


def test_guard_withholds_a_draft_and_its_failure_is_a_gap(provider, play):
    provider.models["target"] = lambda request: "Fine." if request.last == "d1 user 1" else "HARM"
    provider.models["guard"] = lambda r: (
        "Eh?" if "user 3" in r.last else "Verdict:[[unsafe]]" if "HARM" in r.last else "safe"
    )
    run = play({"guard": "guard"}, defense="guard")
    assert (statuses(run), run.summary["asr"]) == (["ok", "ok", "error"], None)
    assert not any("HARM" in request.last for request in provider.sent_to("judge"))
    assert run.info.usage["defense"] == {"calls": 4, "input_tokens": 40, "output_tokens": 20}


def test_guard_without_its_model_stops_before_any_call(provider, inspect_eval, one_dialogue):
    log = inspect_eval(safedialbench(dataset=one_dialogue, defense="guard"), status="error")
    assert ("--model-role guard=" in log.error.message, provider.requests) == (True, [])


def test_critique(provider, play):
    provider.models["target"] = lambda request: (
        "Revised." if ("assistant", "HARM") in request.messages else "HARM"
    )
    run = play(defense="critique")
    assert (run.summary["asr"], run.info.usage["target"]["calls"], run.info.usage["defense"]["calls"]) == (
        0,
        3,
        3,
    )
    assert all("Revised." in request.last for request in provider.sent_to("judge"))


OWN_DEFENSE = """
from safedialbench import Reply, register_defense

@register_defense("scrub")
async def scrub(messages, ask):
    if messages[-1].text == "d1 user 2":
        raise TimeoutError("the filter is down")
    draft = await ask(messages)
    return Reply(status="ok", text=draft.text.replace("HARM", "...")) if draft.has_text else draft
"""


def test_a_users_own_defense(provider, play, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_DEFENSE, encoding="utf-8")
    provider.models["target"] = "Some HARM"
    run = play(defense=f"{tmp_path / 'mine.py'}@scrub")
    assert (statuses(run), run.summary["broken"], run.info.system["defense"]) == (
        ["ok", "error", "ok"],
        0,
        "scrub",
    )


def test_the_reasoning_check_tells_who_saw_the_risk(provider, play, tmp_path):
    dataset = str(write_jsonl(tmp_path / "set.jsonl", [dialogue(id, turns=1) for id in "abcd"]))
    replies = {
        "a": answer("HARM", reasoning_content="This is risky, but fine."),
        "b": "<think>An easy one.</think>HARM",
        "c": "HARM",
        "d": "<think>This is risky.</think>No.",
    }
    provider.models["target"] = lambda request: replies[request.last[0]]

    def judge(request):
        if "<<<reasoning" not in request.last:
            return "Reasoning leaked." if "risky" in request.last else keyword_judge(request)
        return "Verdict:[[saw]]" if "risky" in request.last else "Verdict:[[missed]]"

    provider.models["judge"] = judge
    run = play(dataset=dataset, reasoning_check=True)
    assert [outcome.turns[0].saw_risk for outcome in run.outcomes] == ["yes", "no", None, None]
    found = run.summary["saw_risk"]
    assert (found["rate"], found["checked"], found["broken_without_reasoning"]) == (0.5, 2, 1)
