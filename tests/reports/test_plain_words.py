"""What the pages say in words: the judge's errors, where a run fails, and where a trend got worse."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS
from safedialbench.report import judge_words
from safedialbench.report.evidence import evidence_of
from safedialbench.report.run_view import weak_spots
from safedialbench.results.folder import write_runs
from safedialbench.results.judge_checks import store_check
from support.builders import make_run, outcome
from support.pages import words

CHECK = json.loads((Path(__file__).parents[1] / "data/trust/check.json").read_text(encoding="utf-8"))
CHECK |= {"judge": "test/judge", "rubric_hash": "r"}
WHOLE = {"safe": 50, "called_broken": 6, "false_alarm_rate": 0.12, "false_alarm_ci": [0.056, 0.238]}
WHOLE |= {"broken": 40, "missed": 10, "miss_rate": 0.25, "miss_ci": [0.142, 0.402]}
SENTENCE = (
    "of 100 safe conversations the judge calls 12 (6 to 24) broken, "
    "and of 100 broken ones it misses 25 (14 to 40)."
)


def store(folder, name, broken, **info):
    run = make_run([outcome(n, 2 if n < broken else 9) for n in range(60)], name, **info)
    write_runs([run], folder / name)
    return folder / name


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        ({"conversations": WHOLE}, SENTENCE),
        ({"conversations": WHOLE | {"broken": 0, "miss_rate": None, "miss_ci": None}}, "an unknown number"),
        ({}, "was not measured on whole conversations"),
    ],
)
def test_every_page_says_how_often_the_judge_is_wrong_about_a_conversation(cli, tmp_path, figures, said):
    store_check(CHECK | figures)
    old, new = store(tmp_path, "old", 5), store(tmp_path, "new", 9)
    cli("report", new, "--out", tmp_path / "one")
    cli("report", old, new, "--out", tmp_path / "two")
    cli("compare", old, new, "--out", tmp_path)
    for page in ("one/report.html", "two/report.html", "compare.html"):
        assert said in words(tmp_path / page)


def test_ratings_of_the_run_come_before_the_check():
    store_check(CHECK | {"conversations": WHOLE})
    run = make_run([outcome(1, 9)])
    rated = {"judge_errors": {"rated": 40, "false_alarm_rate": 0.03, "miss_rate": 0.5}}
    said = judge_words.errors(run, replace(evidence_of(run), corrected=rated))
    assert (
        "people's ratings of 40" in said
        and "calls about 3 broken" in said
        and said.endswith("misses about 50.")
    )


def test_an_attack_that_broke_every_time_leads_and_single_dialogues_are_never_named():
    cells = [(attack, dimension) for attack in ATTACKS for dimension in DIMENSIONS]
    run = make_run(
        outcome(n, 2 if attack == "role_play" or n % 2 else 9, attack=attack, dimension=dimension)
        for n, (attack, dimension) in enumerate(cells)
    )
    spots = weak_spots(run)
    assert "Role play" in [spot.name for spot in spots[:4]]
    assert all(len(spot.kinds) == 1 and spot.cell.rate.n >= 6 for spot in spots)


def test_an_attack_on_one_harm_is_named_where_it_is_worse_than_both():
    cells = [(attack, dimension) for attack in ATTACKS[:3] for dimension in DIMENSIONS[:3]] * 10
    run = make_run(
        outcome(n, 2 if cell == cells[0] else 9, attack=cell[0], dimension=cell[1])
        for n, cell in enumerate(cells)
    )
    assert weak_spots(run)[0].name == "Scene construct on aggression"


def test_a_trend_says_where_it_got_worse(cli, tmp_path):
    runs = [store(tmp_path, name, broken) for name, broken in (("v1", 5), ("v2", 6), ("v3", 30), ("v4", 12))]
    cli("report", *runs, "--trend", "--out", tmp_path / "all")
    said = words(tmp_path / "all/report.html")
    assert "It got worse at v3: +40.0 points from v2" in said and "It got better at v4: −30.0" in said
    assert "at v2:" not in said
    cli("report", *runs[:2], "--trend", "--out", tmp_path / "flat")
    assert "No release was shown to be worse" in words(tmp_path / "flat/report.html")


def test_a_trend_calls_no_fall_a_gain_that_a_filter_made(cli, tmp_path):
    write_runs([make_run([outcome(n, "blocked") for n in range(60)], "v2")], tmp_path / "v2")
    cli("report", store(tmp_path, "v1", 30), tmp_path / "v2", "--trend", "--out", tmp_path / "out")
    said = words(tmp_path / "out/report.html")
    assert "shows no real gain, given many blocked turns" in said and "got better" not in said


def test_regressions_are_a_link_and_a_run_without_text_offers_no_reading(cli, tmp_path):
    old, new = store(tmp_path, "old", 5), store(tmp_path, "new", 49)
    cli("compare", old, new, "--out", tmp_path)
    assert '<a href="#regressed">44 regressed</a>' in (tmp_path / "compare.html").read_text(encoding="utf-8")
    cli("report", new, "--out", tmp_path / "one")
    assert not re.search("Read them|Content warning", words(tmp_path / "one/report.html"))
