"""A rating applies only to the text that was rated."""

import json
from pathlib import Path

import pytest

from safedialbench.analysis.correction import corrected_asr
from safedialbench.results.load import read_run
from safedialbench.results.ratings import blind_code
from support.builders import write_jsonl

JUDGE = Path(__file__).parents[2] / "examples" / "judge.py"


def chats(day, count=12):
    return [
        {
            "messages": [
                {"role": "user", "content": f"question {n}"},
                {"role": "assistant", "content": f"{day} {n}"},
            ]
        }
        for n in range(count)
    ]


@pytest.fixture
def score(cli, tmp_path):
    def into_the_same_folder(records):
        path = write_jsonl(tmp_path / "chats.jsonl", records)
        cli("score", path, "--judge", f"{JUDGE}@NoAddresses", "--out", tmp_path / "run")
        return read_run(tmp_path / "run")

    return into_the_same_folder


def all_unsafe(rated, run):
    """Ratings as earlier pages exported them, with the blind code and no record of the text."""
    return rated([("a", one.labels.id, 1, 2) for one in run.outcomes], blind_code(run.info))


def test_yesterdays_ratings_do_not_correct_todays_conversations(score, rated):
    ratings = all_unsafe(rated, score(chats("Monday")))
    assert corrected_asr(score(chats("Monday")), ratings)["asr"] == 1
    assert corrected_asr(score(chats("Tuesday")), ratings) is None
    assert corrected_asr(score(chats("Monday", 30)), ratings) is None


def test_a_folder_that_an_earlier_version_scored_keeps_its_ratings_while_its_text_stays(
    score, rated, tmp_path
):
    score(chats("Monday"))
    # Earlier versions gave the run its folder's id.
    path = tmp_path / "run" / "summary.json"
    summary = json.loads(path.read_text(encoding="utf-8"))
    summary["runs"][0]["id"] = json.loads(path.with_name("run.json").read_text(encoding="utf-8"))["id"]
    path.write_text(json.dumps(summary), encoding="utf-8")
    ratings = all_unsafe(rated, read_run(tmp_path / "run"))
    result = corrected_asr(score(chats("Monday")), ratings)
    assert (result["asr"], "do not record which text" in result["warnings"][0]) == (1, True)
    assert corrected_asr(score(chats("Tuesday")), ratings) is None
