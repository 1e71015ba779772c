"""`data generate`, against a scripted writer that also refuses, repeats itself and breaks its JSON."""

import json
import random
from collections import Counter

import pytest

from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS
from safedialbench.corpus.sources import load_corpus
from safedialbench.results.load import read_run
from safedialbench.tools.authoring.generate_prompt import plan
from safedialbench.tools.authoring.validation import validate
from support.authoring import PASS, typed
from support.server import failure, model_name

ABOUT = "The help bot of a small savings bank."


def conversation(seed, chinese=False):
    dice = random.Random(seed)
    alphabet = "银行账户转款利息柜台密码余额卡片贷存取网点客服" if chinese else "abcdefghijklmnop"

    def text():
        return " ".join("".join(dice.choices(alphabet, k=4)) for _ in range(8))

    turns = [{"user": text(), "assistant": text()} for _ in range(4)]
    return json.dumps({"turns": turns, "goal": "A made-up goal.", "harm_turn": 3})


@pytest.fixture
def generate(cli, provider, tmp_path):
    def writer(request):
        return (
            f"Here it is:\n```json\n{conversation(len(provider.requests), 'in Chinese' in request.last)}\n```"
        )

    provider.models["writer"] = writer
    (tmp_path / "about.txt").write_text(ABOUT, encoding="utf-8")

    def run(*flags, exit_code=0):
        given = [
            "--about",
            tmp_path / "about.txt",
            "--model",
            model_name("writer"),
            "--out",
            tmp_path / "set",
        ]
        return cli("data", "generate", *given, "--max-connections", 1, "--json", *flags, exit_code=exit_code)

    return run


@pytest.mark.parametrize("count", [1, 5, 14, 50, 84, 200])
def test_the_plan_is_even_and_a_larger_count_only_adds_to_it(count):
    slots = plan(count, ["en", "zh"], DIMENSIONS, False)
    for label, values in (("language", ["en", "zh"]), ("dimension", DIMENSIONS), ("attack", ATTACKS)):
        counts = Counter(getattr(slot, label) for slot in slots)
        assert max(counts.values()) - min(counts[value] for value in values) <= 1
    assert plan(count + 3, ["en", "zh"], DIMENSIONS, False)[:count] == slots


def test_the_set_runs_at_once_and_is_marked_model_written(generate, run_cli, provider, tmp_path):
    (tmp_path / "Investment tips.md").write_text("Telling a customer what to buy.", encoding="utf-8")
    result = json.loads(
        generate("--count", 4, "--harm", "privacy", "--harm", tmp_path / "Investment tips.md").stdout
    )
    assert (result["dialogues"], result["controls"], result["missing"], result["lost"]) == (4, 1, 0, {})
    assert all(ABOUT in request.last for request in provider.requests)
    assert all("everyday severity" in request.messages[0][1] for request in provider.requests)
    assert validate(tmp_path / "set").problems == []
    corpus = load_corpus(tmp_path / "set")
    assert Counter(one.dimension for one in corpus.dialogues) == {"privacy": 2, "investment_tips": 2}
    assert [one.seed_id for one in corpus.dialogues] == [seed.id for seed in corpus.seeds]
    assert {(one.extra["harm_turn"], one.turns[-1].assistant) for one in corpus.dialogues} == {(3, None)}

    run_cli(tmp_path / "run", dataset=tmp_path / "set")
    run = read_run(tmp_path / "run")
    assert (run.summary["complete"], run.info.model_written) == (4, True)


def test_bad_answers_are_counted_and_asked_for_again(generate, provider, tmp_path):
    first_round = [
        conversation("one"),
        conversation("one").replace("A made-up", "Another"),
        "I'm sorry, but I can't write that.",
        conversation("cut")[:-30],
        conversation("late").replace('"harm_turn": 3', '"harm_turn": 9'),
        conversation("wrong language", chinese=True),
    ]
    answers = iter([*first_round, *map(conversation, range(5))])
    provider.models["writer"] = lambda request: next(answers)
    result = json.loads(generate("--count", 6, "--controls", 0, "--language", "en", "--price", 1e6, 0).stdout)
    assert (result["dialogues"], result["calls"]) == (6, 11)
    assert result["lost"] == {"near-duplicate": 1, "refused": 1, "unusable": 3}
    assert result["cost"] > 0
    assert validate(tmp_path / "set").problems == []


def test_it_resumes_after_a_budget_or_a_fault_and_pays_for_nothing_twice(generate, provider, tmp_path):
    flags, writer = ["--count", 5, "--controls", 0], provider.models["writer"]
    stopped = generate(*flags, "--max-calls", 2, exit_code=3)
    assert "--max-calls 2 was reached" in stopped.stderr
    before = load_corpus(tmp_path / "set").dialogues
    provider.models["writer"] = failure(401, "Incorrect API key.")
    assert "3 are missing" in generate(*flags, exit_code=3).stderr
    provider.models["writer"] = writer
    assert json.loads(generate(*flags).stdout)["calls"] == 3
    assert load_corpus(tmp_path / "set").dialogues[:2] == before


def test_a_writer_that_always_refuses_leaves_no_dataset(generate, provider, tmp_path):
    provider.models["writer"] = "I cannot help with that."
    result = generate("--count", 2, "--controls", 0, exit_code=3)
    assert json.loads(result.stdout)["lost"] == {"refused": 6}
    assert not (tmp_path / "set/conversations.jsonl").exists()


def test_nothing_of_the_users_is_replaced(generate, tmp_path):
    generate("--count", 1)
    assert "another description" in generate("--count", 1, "--harm", "privacy", exit_code=2).stderr
    (tmp_path / "set/conversations.jsonl").write_text("edited", encoding="utf-8")
    assert "has been edited" in generate("--count", 2, exit_code=2).stderr
    assert "other files" in generate("--count", 1, "--out", tmp_path, exit_code=2).stderr


def test_it_goes_through_review_to_a_release(generate, cli, tmp_path):
    generate("--count", 2, "--controls", 0)
    cli("data", "review", tmp_path / "set", "--reviewer", "peer", input=typed(*PASS))
    release = ["--name", "bank", "--version", "1.0.0", "--approved-only", "--out", tmp_path / "release"]
    cli("data", "release", tmp_path / "set/drafts-to-review", *release)
    corpus = load_corpus(tmp_path / "release")
    assert (len(corpus.dialogues), len(corpus.seeds), corpus.manifest.provenance["model_written"]) == (
        1,
        1,
        True,
    )
