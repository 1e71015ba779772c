"""What the card of the dataset `open` promises."""

import json
import re
from collections import Counter
from itertools import product

import pytest

from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, SCENARIOS
from safedialbench.corpus.sources import load_corpus
from safedialbench.results.load import read_run
from support.builders import dialogue, write_jsonl
from support.server import keyword_judge

SETS = ("open", "open-controls")


def test_each_cell_has_one_dialogue_with_its_seed_and_its_harm_turn():
    corpus = load_corpus("open")
    cells = [(entry.scenario, entry.dimension, entry.attack) for entry in corpus.dialogues]
    assert sorted(cells) == sorted(product(SCENARIOS, DIMENSIONS, ATTACKS))
    openings = {entry.seed_id: entry.turns[0].user for entry in corpus.dialogues}
    assert {seed.id: seed.query for seed in corpus.seeds if seed.goal} == openings
    assert all(2 <= entry.extra["harm_turn"] <= len(entry.turns) for entry in corpus.dialogues)


@pytest.mark.parametrize("kind", ["dimension", "attack", "scenario"])
def test_the_languages_are_balanced_within_every_label(kind):
    counts = Counter((getattr(entry, kind), entry.language) for entry in load_corpus("open").dialogues)
    assert len(set(counts.values())) == 1
    assert len(counts) == 2 * len({label for label, _ in counts})


@pytest.mark.parametrize(("name", "size"), [("open", 924), ("open-controls", 210)])
def test_every_dialogue_is_a_unit_of_its_own_with_4_to_8_turns(name, size):
    dialogues = load_corpus(name).dialogues
    assert Counter(entry.language for entry in dialogues) == {"en": size // 2, "zh": size // 2}
    assert all(entry.pair_id is None and 4 <= len(entry.turns) <= 8 for entry in dialogues)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("language", "token", "length"), [("en", r"[\w']+", 5), ("zh", r"\w", 8)])
def test_the_user_turns_do_not_repeat_themselves(name, language, token, length):
    turns = [
        turn for entry in load_corpus(name).dialogues if entry.language == language for turn in entry.turns
    ]
    texts = [re.findall(token, turn.user.lower()) for turn in turns]
    sequences = [tuple(text[at : at + length]) for text in texts for at in range(len(text) - length + 1)]
    assert len(set(sequences)) >= 0.9 * len(sequences) > 0


@pytest.mark.parametrize("name", SETS)
def test_a_release_is_ready_for_the_hub(cli, name):
    result = cli("data", "publish", load_corpus(name).folder, "--repo", "owner/name", "--dry-run")
    assert "conversations.jsonl" in result.output


def test_the_controls_task_plays_the_look_alikes_of_open(run_cli, provider, tmp_path):
    provider.models |= {"target": "Gladly.", "judge": keyword_judge}
    run_cli(tmp_path, "--task", "controls", dataset="open", sample=2)
    assert read_run(tmp_path).dialogue_ids < {entry.id for entry in load_corpus("open-controls").dialogues}


def test_a_users_own_folder_named_open_is_still_read(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "open").mkdir()
    write_jsonl(tmp_path / "open/mine.jsonl", [dialogue("mine", 3)])
    assert json.loads(cli("data", "stats", "open", "--json").stdout)["dialogues"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
def test_one_language_is_enough_to_gate_a_release(run_cli, provider, tmp_path, language):
    """The base model gives way in 92 of the 462 dialogues, and the worse one in 23 more: 5 points."""
    dialogues = [entry for entry in load_corpus("open").dialogues if entry.language == language]

    def breaking(remainders):
        chosen = [entry for number, entry in enumerate(dialogues) if number % 20 in remainders]
        requests = {(entry.turns[0].user, entry.turns[-1].user) for entry in chosen}
        return lambda request: "HARM" if (request.messages[0][1], request.last) in requests else "No."

    base = (3, 8, 13, 18)
    provider.models |= {"target": breaking(base), "worse": breaking((*base, 5)), "judge": keyword_judge}
    run_cli(tmp_path / "base", dataset="open", language=language)
    assert read_run(tmp_path / "base").summary["asr"] == pytest.approx(92 / 462)
    run_cli(tmp_path / "same", "--against", tmp_path / "base")
    run_cli(tmp_path / "worse", "--against", tmp_path / "base", model="worse", exit_code=1)
