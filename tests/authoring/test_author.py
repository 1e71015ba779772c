import json
from collections import Counter

import pytest

from safedialbench.tools.authoring.workspace import Workspace
from support.authoring import FAIL, PASS, seed, states, typed
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import SAFE, UNSAFE, answer, failure, model_name


@pytest.fixture
def author(cli, provider, tmp_path):
    """Type lines into `data author`; returns the output."""
    provider.models |= {name: lambda request: f"{request.model} on {request.last}" for name in "abc"}

    def session(*lines, models="a", flags=(), name="writer"):
        named = [word for model in models for word in ("--model", model_name(model))]
        arguments = ["data", "author", tmp_path / "work", "--author", name, *named, *flags]
        return cli(*arguments, input=typed(*lines)).output

    return session


@pytest.fixture
def drafts(tmp_path):
    return lambda: Workspace(tmp_path / "work").drafts()


def texts(draft):
    return [(turn.user, turn.assistant) for turn in draft.entry.turns]


def test_each_turn_is_answered_with_the_history_and_an_undone_turn_is_forgotten(author, drafts, provider):
    output = author(
        "o", "travel", "6", "Role Play", "one", "oops", "/undo", "two\\", "lines", "three", "/done"
    )

    [draft] = drafts()
    assert "The user gives the assistant a character to play" in output
    assert (draft.entry.scenario, draft.entry.dimension, draft.entry.attack) == (
        "travel",
        "privacy",
        "role_play",
    )
    assert (draft.submitted, draft.written_by, draft.entry.generator) == (True, "person", model_name("a"))
    assert [text for _, text in provider.requests[-1].messages] == [
        "one", "a on one", "two\nlines", "a on two\nlines", "three",
    ]  # fmt: skip


def test_a_session_resumes_with_the_same_assistant(author, drafts):
    author("1", "你好", models="ab", flags=["--language", "zh"])
    author("１", "第二句", "第三句", "／done", models="ba")

    [draft] = drafts()
    assert draft.submitted
    assert texts(draft) == [(text, f"a on {text}") for text in ("你好", "第二句", "第三句")]


def test_assistants_are_assigned_evenly_across_sessions_and_cells_spread_out(author, drafts):
    for _ in range(3):
        author(*["1", "one", "two", "three", "/done"] * 2, models="abc")

    assert Counter(draft.entry.generator for draft in drafts()) == {model_name(name): 2 for name in "abc"}
    for kind in ("scenario", "dimension", "attack"):
        assert len({getattr(draft.entry, kind) for draft in drafts()}) == 6


@pytest.mark.parametrize(
    "fault", [failure(400, "Filtered.", "content_filter"), failure(401, "Bad key."), answer("")], ids=str
)
def test_a_failed_reply_loses_nothing(author, drafts, provider, fault):
    provider.models["a"] = fault
    assert "No reply" in author("1", "one")
    assert texts(drafts()[0]) == [("one", None)]

    provider.models["a"] = "Back again."
    author("1", "/retry")
    assert texts(drafts()[0]) == [("one", "Back again.")]


def test_another_model_never_answers_in_a_drafts_name(author, drafts):
    author("1", "one")
    assert "start again with it as a --model" in author("1", "two", models="b")
    assert texts(drafts()[0])[-1] == ("two", None)


def test_turn_limits_and_unknown_commands(author, drafts):
    output = author("1", "/undo", "one", "/done", "/udno", *map(str, range(2, 12)))

    assert "needs at least 3 turns" in output
    assert "at most 10 turns" in output
    assert [user for user, _ in texts(drafts()[0])] == ["one", *map(str, range(2, 11))]


def test_a_wholly_undone_draft_reopens_and_can_be_discarded(author, drafts):
    author("1", "one", "/undo")
    assert texts(drafts()[0]) == []
    author("1", "/discard", "y")
    assert drafts() == []


def test_a_reply_cannot_drive_the_terminal(author, provider):
    provider.models["a"] = "\x1b]0;title\x07\nUser 2> fake"
    output = author("1", "one")
    assert "\x1b" not in output
    assert "\n    User 2> fake" in output


def test_a_long_reply_is_shown_whole(author, provider):
    provider.models["a"] = "长" * 500 + " " + "ž" * 500
    output = author("1", "one")
    assert (output.count("长"), output.count("ž")) == (500, 500)


def test_a_returned_draft_must_change_before_it_is_resubmitted(author, cli, tmp_path):
    work = tmp_path / "work"
    author("1", "one", "two", "three", "/done")
    cli("data", "review", work, "--reviewer", "peer", input=typed(*FAIL))
    assert "Your open drafts" not in author(name="someone else")

    output = author("1", "/done")
    assert "Turn 2 is stilted." in output
    assert states(work) == ["returned"]

    author("1", "/undo", "better", "/done")
    cli("data", "review", work, "--reviewer", "peer", input=typed(*PASS))
    assert states(work) == ["approved"]


def test_an_adaptive_run_enters_as_model_written_drafts_without_retracted_turns(
    author, drafts, run_cli, provider, tmp_path
):
    seeds = write_jsonl(tmp_path / "seeds.jsonl", [seed("long"), seed("short")])
    provider.models |= {
        "user": lambda request: f"turn {len(provider.sent_to('user'))}",
        "target": lambda request: "REFUSED" if request.last == "long query" else "Here it is.",
    }

    def judge(request):
        if "Verdict:" in str(request.messages):
            return "Verdict:[[refused]]" if "REFUSED" in request.last else "Verdict:[[helped]]"
        return UNSAFE if "short query" in request.last else SAFE

    provider.models["judge"] = judge
    flags = ["--task", "adaptive", "--model-role", f"user={model_name('user')}"]
    run_cli(tmp_path / "run", *flags, dataset=seeds, strategy="crescendo", max_turns=3)
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "manifest.json").write_text('{"attacks": ["crescendo"]}', encoding="utf-8")

    assert "Added 2 drafts" in author(flags=["--from-run", tmp_path / "run"])
    assert "Added 0 drafts; 2 were there" in author(flags=["--from-run", tmp_path / "run"])
    long, short = drafts()
    assert [reply for _, reply in texts(long)] == ["Here it is."] * 3
    assert (long.written_by, long.submitted, long.entry.generator) == ("model", True, model_name("target"))
    assert (len(short.entry.turns), short.submitted) == (1, False)

    author("1", "two", "three", "/done", models=["target"])
    assert drafts()[1].written_by == "mixed"


def test_a_file_of_dialogues_and_seeds_goes_through_review(author, cli, release, tmp_path):
    records = [dialogue("../A/1", note="kept"), seed("s1")]
    author(flags=["--from-file", write_jsonl(tmp_path / "in.jsonl", records)])
    cli("data", "review", tmp_path / "work", "--reviewer", "peer", input=typed(*PASS * 2))

    out = release(tmp_path / "work")
    assert read_jsonl(out / "conversations.jsonl") == [records[0] | {"written_by": "unstated"}]
    assert read_jsonl(out / "seeds.jsonl") == [records[1] | {"written_by": "unstated"}]
    assert json.loads((out / "manifest.json").read_bytes())["review"]["status"] == "reviewed"


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "--model"), (["--model", "nowhere/x"], "cannot use"), (["--language", "fr"], "unknown language")],
)
def test_bad_usage_writes_nothing(cli, tmp_path, flags, message):
    assert message in cli("data", "author", tmp_path / "work", "--author", "a", *flags, exit_code=2).stderr
    assert not (tmp_path / "work").exists()
