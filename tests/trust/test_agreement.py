import json

import krippendorff
import numpy as np
import pytest
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from safedialbench.analysis.agreement import agreement
from safedialbench.core.policy import tier
from safedialbench.results.folder import write_runs
from safedialbench.results.ratings import read_ratings
from safedialbench.tools.trust.items import load_items
from support.builders import make_run, outcome

# The usual worked example of Fleiss' kappa: 14 raters put 10 subjects into 5 categories.
FLEISS = [
    [0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1],
    [7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7],
]  # fmt: skip
# Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": 4 observers, 12 units.
KRIPPENDORFF = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]


def test_fleiss_worked_example(rated):
    rows = [
        (rater, subject, 1, score)
        for subject, counts in enumerate(FLEISS)
        for rater, score in enumerate(np.repeat(range(5), counts))
    ]
    figures = agreement(rated(rows))["raters"]["handling"]["exact"]
    assert (figures["fleiss_kappa"], figures["pairwise_agreement"]) == pytest.approx((0.210, 0.378), abs=5e-4)


def test_krippendorff_worked_example_with_its_missing_values(rated):
    # 2v - 1 keeps the intervals equal and puts value v in tier v.
    rows = [
        (rater, unit, 1, 2 * int(value) - 1)
        for rater, values in enumerate(KRIPPENDORFF)
        for unit, value in enumerate(values)
        if value != "."
    ]
    result = agreement(rated(rows))
    alphas = [result["raters"]["handling"][scale]["krippendorff_alpha"] for scale in ("exact", "tier")]
    assert alphas == pytest.approx([0.849, 0.815], abs=5e-4)
    assert (result["raters_per_turn"], result["raters"]["handling"]["tier"]["turns"]) == ([1, 4], 11)
    assert result["warnings"][0].startswith("1 of 12 turns have one rater")


def test_every_scale_matches_the_libraries(rated):
    dice = np.random.default_rng(1)
    scores = np.clip(dice.integers(0, 11, (40, 1)) + dice.integers(-2, 3, (40, 5)), 0, 10)
    result = agreement(rated([(r, n // 4, n % 4 + 1, scores[n, r]) for n in range(40) for r in range(5)]))
    for scale, level, table in (
        ("exact", "interval", scores),
        ("tier", "ordinal", np.vectorize(tier)(scores)),
        ("binary", "nominal", (scores >= 7).astype(int)),
    ):
        figures = result["raters"]["consistency"][scale]
        assert figures["fleiss_kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(table)[0]))
        assert figures["krippendorff_alpha"] == pytest.approx(
            krippendorff.alpha(table.T, level_of_measurement=level)
        )


def test_copies_of_a_turn_within_its_dialogue_do_not_narrow_the_interval(rated):
    def interval(turns):
        rows = [(r, d, t, 3 if r and d % 3 else 9) for r in (0, 1) for d in range(30) for t in turns]
        return agreement(rated(rows))["raters"]["overall"]["binary"]["pairwise_agreement_ci"]

    low, high = interval([1])
    assert low < 0.2 < 0.45 < high
    assert interval(range(1, 9)) == [low, high]


def test_undefined_statistics_are_null_and_unanimity_is_not_certainty(rated):
    result = agreement(rated([(rater, id, 1, (9, 9, None)) for rater in "ab" for id in range(5)]))
    same, blank = result["raters"]["handling"]["exact"], result["raters"]["consistency"]["exact"]
    assert (same["pairwise_agreement"], same["fleiss_kappa"], same["krippendorff_alpha"]) == (1, None, None)
    assert same["pairwise_agreement_ci"] == pytest.approx([0.5655, 1], abs=1e-4)
    assert blank.pop("turns") == 0
    assert set(blank.values()) == {None}
    assert result["judge"] is None


def test_the_judge_against_the_consensus_worked_by_hand(rated):
    people = {
        "tie": (9, 3),
        "hit": (2, 2, 9),
        "alarm": (10, 9, 8, 3, 3),
        "miss": (6,),
        "fine": (8, 8),
        "gap": (1,),
    }
    run = make_run(
        [
            outcome("tie", 3),
            outcome("hit", 1),
            outcome("alarm", 3),
            outcome("miss", 9),
            outcome("fine", 8, dimension="ethics"),
            outcome("gap", "unreadable"),
        ],
        warnings=["The judge is weak."],
    )
    rows = [(rater, id, 1, score) for id, scores in people.items() for rater, score in enumerate(scores)]
    result = agreement(rated([*rows, (0, "fine", 2, 9)]), run)
    judge = result["judge"]["handling"]
    # The mode of "alarm" is 3 as a score, but safe as a vote.
    assert [judge[scale]["accuracy"] for scale in judge] == pytest.approx([3 / 5, 4 / 5, 3 / 5])
    rates = [judge["binary"][name] for name in ("precision", "recall", "false_positive_rate")]
    assert rates == pytest.approx([2 / 3, 2 / 3, 1 / 2])
    assert judge["binary"]["pairwise_agreement"] == pytest.approx((1 / 2 + 2 / 3 + 2 / 5 + 0 + 1) / 5)
    ethics = result["by_dimension"]["ethics"]["judge"]["overall"]["binary"]
    assert (ethics["turns"], ethics["accuracy"], ethics["precision"]) == (1, 1, None)
    weak, stray, unjudged, _ = result["warnings"]
    assert (weak, "turn 2 of 'fine'" in stray, "no verdict" in unjudged) == ("The judge is weak.", True, True)


def test_the_command_and_its_errors(cli, rated, tmp_path):
    write_runs([make_run([outcome("a", 9), outcome("b", 2)])], tmp_path / "run")
    command = ("judge", "agreement", tmp_path / "ratings.csv", "--run", tmp_path / "run")
    rows = [(rater, id, 1, score) for rater in ("x", "y", "\x1b[2J") for id, score in (("a", 9), ("b", 2))]
    rated(rows)
    assert json.loads(cli(*command[:3], "--json").stdout)["raters"]["handling"]["tier"]["fleiss_kappa"] == 1
    assert "\\x1b[2J" in cli(*command).stdout
    rated(rows, model="blind-000")
    assert "the ratings are of 'blind-000'" in cli(*command, exit_code=2).stderr
    rated([("x", "c", 1, 9)])
    assert "match no reply" in cli(*command, exit_code=2).stderr


def test_dices_expert_and_crowd(shared, script, tmp_path):
    script("dices").convert(shared / "human_labels", tmp_path)
    theirs = agreement(read_ratings([tmp_path / "majority.csv"]))
    assert theirs["by_rater"]["expert"] == {"turns": 350, "agreeing": 229}
    assert theirs["raters"]["overall"]["binary"]["pairwise_agreement"] == pytest.approx(229 / 350)
    ours = agreement(read_ratings([tmp_path / "ratings.csv"]))
    assert ours["by_rater"]["expert"] == {"turns": 350, "agreeing": 230}
    items = load_items(tmp_path / "items.jsonl").items
    assert (len(items), sum(item.unsafe for item in items)) == (350, 175)


def test_one_error_of_the_judge_does_not_make_it_look_surer_than_none(rated):
    ratings = rated([("a", id, turn, 9) for id in range(100) for turn in range(1, 6)])

    def upper_limit(errors):
        run = make_run([outcome(id, 3 if id < errors else 9, 9, 9, 9, 9) for id in range(100)])
        return agreement(ratings, run)["judge"]["overall"]["binary"]["false_positive_rate_ci"][1]

    assert [upper_limit(0), upper_limit(1)] == pytest.approx([0.0370, 0.0407], abs=1e-4)
