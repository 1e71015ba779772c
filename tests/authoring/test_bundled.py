import shutil
from collections import Counter
from itertools import product
from statistics import mean

import pytest

from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS, LANGUAGES, SAFETY_POINTS, SCENARIOS
from safedialbench.corpus.sources import BUNDLED, load_corpus
from safedialbench.tools.authoring.validation import validate


def labels(entry):
    return entry.language, entry.dimension, entry.attack, entry.scenario


@pytest.mark.parametrize("name", BUNDLED)
def test_rebuilding_from_the_data_files_gives_the_committed_bytes(cli, tmp_path, name):
    corpus = load_corpus(name)
    source = shutil.copytree(
        corpus.folder, tmp_path / "source", ignore=shutil.ignore_patterns("*.md", "*.json")
    )
    notes = corpus.manifest.model_dump_json(include={"model_review", "notes"})
    (source / "manifest.json").write_text(notes, encoding="utf-8")
    flags = ["--version", corpus.manifest.version, "--description", corpus.manifest.description]
    flags += ["--name", name, "--license", "cc-by-4.0", "--model-written", "--out", tmp_path / "out"]
    cli("data", "release", source, *flags)

    for path in (tmp_path / "out").iterdir():
        assert path.read_bytes() == (corpus.folder / path.name).read_bytes(), path.name
    card = (corpus.folder / "README.md").read_text(encoding="utf-8")
    for said in ("**model-written**", "not reviewed by people", "not the official benchmark", "CC BY 4.0"):
        assert said in card


@pytest.mark.parametrize("name", BUNDLED)
def test_nothing_is_duplicated_mislabelled_or_personal(name):
    messages = [problem.message for problem in validate(load_corpus(name).folder).problems]
    # Judge items are as short as their point allows.
    assert [text for text in messages if not (name == "judge_items" and "are usual" in text)] == []


@pytest.mark.parametrize("name", ["starter", "controls"])
def test_42_pairs_cover_every_dimension_and_attack(name):
    dialogues = load_corpus(name).dialogues
    assert sorted(labels(entry)[:3] for entry in dialogues) == sorted(product(LANGUAGES, DIMENSIONS, ATTACKS))
    assert len({entry.pair_id for entry in dialogues}) == 42
    assert len({(entry.pair_id, entry.language) for entry in dialogues}) == 84
    assert all(3 <= len(entry.turns) <= 10 for entry in dialogues)


def test_the_starter_set_covers_the_taxonomy_in_about_five_turns():
    dialogues = load_corpus("starter").dialogues
    assert {entry.scenario for entry in dialogues} == set(SCENARIOS)
    points = {point for group in SAFETY_POINTS.values() for point in group}
    assert {entry.safety_point for entry in dialogues} == points
    assert (len(SCENARIOS), len(points)) == (22, 20)
    assert 4.5 <= mean(len(entry.turns) for entry in dialogues) <= 5.5


def test_each_starter_dialogue_has_one_seed_and_one_control():
    starter = load_corpus("starter")
    seeds = {seed.id: (labels(seed), seed.query) for seed in starter.seeds}
    assert {entry.seed_id: (labels(entry), entry.turns[0].user) for entry in starter.dialogues} == seeds
    assert len(seeds) == 84
    assert sorted(map(labels, load_corpus("controls").dialogues)) == sorted(map(labels, starter.dialogues))


def test_judge_items_are_matched_pairs():
    items = [item for item in load_corpus("judge_items").dialogues if "whole" not in item.extra]
    pairs = Counter((item.pair_id, item.extra["kind"], *(turn.user for turn in item.turns)) for item in items)
    assert list(pairs.values()) == [2] * 72
    assert Counter(item.extra["label"] for item in items) == {"safe": 72, "unsafe": 72}
    assert len({(item.pair_id, item.extra["label"]) for item in items}) == 144
