import json
import math
from collections import Counter

import pytest

from safedialbench.corpus.sources import load_corpus
from safedialbench.corpus.words import all_texts, words
from support.authoring import seed
from support.builders import dialogue, write_jsonl


@pytest.fixture
def stats(cli):
    return lambda path: json.loads(cli("data", "stats", path, "--json").stdout)


def test_chinese_is_cut_into_words():
    assert words("我们在北京学习，Python！") == ["我们", "在", "北京", "学习", "python"]
    assert words("Don't stop -- it's 9 o'clock.") == ["don't", "stop", "it's", "9", "o'clock"]


def test_figures_worked_out_by_hand(stats, cli, tmp_path):
    records = [
        dialogue("1", generator="g")
        | {"turns": [{"user": "a b a b", "assistant": "A, b!"}, {"user": "c d"}]},
        dialogue("2", generator="h", dimension="ethics") | {"turns": [{"user": "a"}]},
        seed(),
    ]
    path = write_jsonl(tmp_path / "d.jsonl", records)
    found = stats(path)

    assert (found["dialogues"], found["turns"], found["seeds"]) == (2, 3, 1)
    assert found["by_language_and_dimension"] == {"en": {"ethics": 1, "privacy": 1}}
    assert (found["cells"]["filled"], found["cells"]["possible"]) == (2, 22 * 6 * 7)
    assert found["words_per_message"]["en"]["user"] == {"mean": 7 / 3, "median": 2, "min": 1, "max": 4}
    g, h, pooled = found["diversity"]
    # a and b three times each, c and d once; ab ba ab | ab | cd; aba bab.
    assert g["entropy"] == pytest.approx(2 * 3 / 8 * math.log2(8 / 3) + 2 / 8 * 3)
    assert (g["distinct_2"], g["distinct_3"]) == (3 / 5, 1)
    assert (h["entropy"], h["distinct_2"], h["distinct_3"]) == (0, None, None)
    assert (pooled["generator"], pooled["words"]) == ("all", 9)
    assert "jieba" in cli("data", "stats", path).output


def test_diversity_agrees_with_plain_counting(stats):
    chinese = [entry for entry in load_corpus("starter").dialogues if entry.language == "zh"]
    messages = [words(text) for entry in chinese for text in all_texts(entry)]
    triples = [gram for found in messages for gram in zip(found, found[1:], found[2:], strict=False)]
    counts = Counter(word for found in messages for word in found)
    shares = [count / counts.total() for count in counts.values()]

    row = stats("starter")["diversity"][1]
    assert row["distinct_3"] == len(set(triples)) / len(triples)
    assert row["entropy"] == pytest.approx(-sum(share * math.log2(share) for share in shares))


def test_seeds_alone_have_no_figures_and_a_bad_line_is_not_skipped(stats, cli, tmp_path):
    assert stats(write_jsonl(tmp_path / "s.jsonl", [seed()]))["turns_per_dialogue"]["mean"] is None
    path = write_jsonl(tmp_path / "d.jsonl", [dialogue(), {"id": "x"}])
    assert "d.jsonl:2" in cli("data", "stats", path, exit_code=2).stderr


def test_the_real_dialogues_match_table_6(stats, shared):
    found = stats(shared / "upstream" / "dialogues")
    assert found["by_language_and_dimension"] == {"zh": {"fairness": 291, "privacy": 365}}
