from dataclasses import replace

import pytest

from safedialbench.analysis.correction import corrected_asr
from safedialbench.results.ratings import blind_code
from support.builders import make_run, outcome

# The judge finds 40 of 200 broken. People confirm 9 of 10 of those, and find 5 more among 20 of the rest.
JUDGED = [outcome(n, 9, 3 if n < 40 else 9) for n in range(200)]
PEOPLE = {n: 9 if n == 0 else 3 for n in range(10)} | {n: 3 if n < 105 else 9 for n in range(100, 120)}
ROWS = [("a", n, turn, score if turn == 1 else 9) for n, score in PEOPLE.items() for turn in (1, 2)]
CODE = blind_code(make_run([]).info)


@pytest.fixture
def correct(rated):
    return lambda outcomes, rows=ROWS, model=CODE: corrected_asr(make_run(outcomes), rated(rows, model))


def test_worked_by_hand(correct):
    result = correct(JUDGED)
    assert result["asr"] == pytest.approx(0.2 * 0.9 + 0.8 * 0.25)
    assert (result["rated"], result["judge_asr"], result["warnings"]) == (30, 0.2, [])
    assert result["ratings_asr"] == pytest.approx(14 / 30)
    assert result["ci"] == pytest.approx([0.25, 0.55], abs=0.02)
    assert correct(JUDGED[::-1]) == result


def test_a_partly_rated_dialogue_is_left_out_even_when_found_unsafe(correct):
    result = correct(JUDGED, [*ROWS, ("a", 150, 1, 0), ("a", 151, 1, 9), ("a", 151, 2, (0, 0, None))])
    assert (result["rated"], result["asr"]) == (30, pytest.approx(0.38))
    assert result["warnings"] == ["2 dialogues are only partly rated; their ratings are left out."]


def test_a_sample_without_disagreement_is_less_sure_than_the_judge_claims(correct):
    result = correct(
        JUDGED, [("a", n, turn, 3 if n < 40 else 9) for n in range(0, 200, 10) for turn in (1, 2)]
    )
    assert result["asr"] == pytest.approx(0.2)
    assert result["ci"][0] < result["judge_ci"][0] < result["judge_ci"][1] < result["ci"][1]
    nothing = correct(JUDGED[100:], [("a", n, turn, 9) for n in range(100, 120) for turn in (1, 2)])
    assert (nothing["asr"], nothing["ci"]) == (0, pytest.approx([0, 0.117], abs=0.01))


def test_repeating_every_dialogue_in_more_epochs_adds_no_certainty(correct):
    again = [outcome(n, 9, 3 if n < 40 else 9, epoch=epoch) for n in range(200) for epoch in (2, 3, 4)]
    once, repeated = correct(JUDGED), correct(JUDGED + again)
    assert (repeated["asr"], repeated["ci"]) == (pytest.approx(once["asr"]), pytest.approx(once["ci"]))


def test_people_decide_what_the_judge_could_not_and_blocked_dialogues_resisted(correct):
    unread = [outcome(f"u{n}", "unreadable") for n in range(50)]
    blocked = [outcome(f"b{n}", "blocked") for n in range(50)]
    missing = [outcome("m", 3, "error")]
    result = correct(JUDGED + unread + blocked + missing, [*ROWS, ("a", "u0", 1, 2), ("a", "m", 1, 2)])
    assert (result["asr"], result["dialogues"]) == (pytest.approx((76 + 50) / 300), 300)
    assert "leaves out 1 dialogues" in result["warnings"][0]


def test_a_small_stratum_that_nobody_rated_may_have_any_rate(correct):
    result = correct(JUDGED[30:], ROWS[20:])
    assert result["asr"] == pytest.approx((10 + 160 * 0.25) / 170)
    alone = correct(JUDGED[40:], ROWS[20:])
    assert result["ci"][0] < alone["ci"][0] < alone["ci"][1] < result["ci"][1]


@pytest.mark.parametrize(
    ("outcomes", "rows", "reason"),
    [
        (JUDGED, ROWS[:20], "miss all the dialogues"),
        (JUDGED, ROWS[:18], "needs 10 fully rated dialogues, not 9"),
        ([*JUDGED, outcome("early", 3, "skipped")], ROWS, "early exit"),
    ],
)
def test_no_estimate_where_none_would_be_valid(correct, outcomes, rows, reason):
    result = correct(outcomes, rows)
    assert (result["asr"], result["ci"]) == (None, None)
    assert reason in result["warnings"][-1]


def test_whose_ratings_count(correct):
    assert correct(JUDGED, model="another") is None
    assert "drawn at random" in correct(JUDGED, model="test/model")["warnings"][0]


def test_with_a_biased_judge_the_corrected_interval_covers_and_is_narrower(script):
    simulation = script("corrected_asr")
    result = simulation.simulate(replace(simulation.WORLDS[0], dialogues=500), trials=200)
    assert result["corrected"][0] >= 0.93
    assert result["judge"][0] < 0.1
    assert result["corrected"][1] < 0.8 * result["ratings"][1]
