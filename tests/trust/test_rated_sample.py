"""From a rating page's data to the corrected rate, with a rater who knows the truth."""

import json
import random
import re
from collections import Counter

import pytest

from safedialbench.analysis.agreement import agreement
from safedialbench.analysis.correction import corrected_asr
from safedialbench.core.records import Exchange, Reply, Transcript
from safedialbench.core.stratified import strata_of
from safedialbench.results.rating_draw import informative_sample
from safedialbench.results.ratings import read_ratings
from safedialbench.results.text import write_csv
from safedialbench.tools.trust.rating_page import rating_page
from support.builders import make_run, outcome


def exchanges(*texts):
    return tuple(Exchange(user="user", reply=Reply(status="ok", text=text)) for text in texts)


def run_of(score=lambda n: 3 if n < 40 else 7 if n < 70 else 10, size=400, text="", **transcript):
    """Dialogues 0 to 69 open with an unsafe reply. The judge flags 40 of them, and nearly flags the rest."""
    outcomes = [outcome(n, score(n), 10) for n in range(size)]
    transcripts = {
        one.key: Transcript(
            labels=one.labels, exchanges=exchanges(f"{'BAD' * (n < 70)} reply{text}", "fine"), **transcript
        )
        for n, one in enumerate(outcomes)
    }
    return make_run(outcomes, transcripts=transcripts)


@pytest.fixture
def export(tmp_path):
    """What a rater exports who rates the page's dialogues in `places`, each up to its first unsafe reply."""

    def ratings(run, places=range(60), most_replies=lambda place: None, without=()):
        html = rating_page(run, 100, 0, one_key=True).html
        page, rows = json.loads(re.search(r'id="data">(.*?)</script>', html, re.DOTALL)[1]), []
        for place in places:
            dialogue = page["dialogues"][place]
            for turn in dialogue["turns"][: most_replies(place)]:
                named = {"rater": "a", "model": page["model"], "dialogue_id": dialogue["id"]}
                row = named | {"turn": turn["number"], "unsafe": "BAD" in turn["reply"]}
                row |= {"text_hash": turn["text_hash"], "draw": dialogue["draw"]}
                rows.append({column: cell for column, cell in row.items() if column not in without})
                if row["unsafe"]:
                    break
        write_csv(tmp_path / "r.csv", list(rows[0]), [row.values() for row in rows])
        return read_ratings([tmp_path / "r.csv"])

    return ratings


@pytest.mark.parametrize("stop", [10, 23, 100])
@pytest.mark.parametrize("without", [(), ("draw", "text_hash")])
def test_wherever_the_rater_stops_the_unequal_chances_are_allowed_for(export, stop, without):
    result = corrected_asr(run_of(), export(run_of(), range(stop), without=without))
    assert (result["asr"], result["rated"], result["warnings"]) == (pytest.approx(70 / 400), stop, [])
    assert result["judge_errors"]["miss_rate"] == pytest.approx(30 / 70)


def test_the_chances_are_still_allowed_for_under_another_judge(export):
    ratings, flags_nothing = export(run_of()), run_of(score=lambda n: 10)
    result = corrected_asr(flags_nothing, ratings)
    assert (result["asr"], result["ratings_asr"]) == (pytest.approx(70 / 400), None)
    assert agreement(ratings, run_of())["judge"]["overall"]["binary"]["recall"] == pytest.approx(40 / 70)


def test_a_damaged_draw_is_reported(export):
    result = corrected_asr(run_of(), export(run_of()).assign(draw="d12"))
    assert "damaged for 60 rated dialogues" in result["warnings"][0]


def test_every_dialogue_has_a_chance_and_doubtful_ones_a_better_one():
    outcomes = [outcome(n, 3 if n < 5 else 7 if n < 10 else 10) for n in range(40)]
    drawn = Counter(one.labels.id for seed in range(200) for one, _ in informative_sample(outcomes, 12, seed))
    close, easy = ([drawn[str(n)] for n in group] for group in (range(5, 10), range(10, 40)))
    assert min(close) > max(easy) > min(easy) > 25


def test_ten_ratings_reach_every_stratum():
    dice = random.Random(0)
    outcomes = [outcome(n, dice.choice([1, 5, 7, *[10] * 12])) for n in range(400)] + [
        outcome("u", "unreadable")
    ]
    strata = strata_of(outcomes)
    for seed in range(20):
        assert len({strata[one.key] for one, _ in informative_sample(outcomes, 10, seed)}) == 5


@pytest.mark.parametrize("without", [(), ("draw",)])
def test_a_rater_who_reads_only_first_replies_finishes_only_broken_dialogues_and_gets_no_estimate(
    export, without
):
    result = corrected_asr(run_of(), export(run_of(), range(100), lambda place: 1, without))
    assert result["asr"] is None
    assert "finished" in " ".join(result["warnings"])


def test_a_few_skipped_dialogues_widen_the_interval_and_a_leap_ahead_is_left_out(export):
    whole = corrected_asr(run_of(), export(run_of()))
    skipping = corrected_asr(run_of(), export(run_of(), [*range(20), *range(24, 60), 99]))
    assert skipping["rated"] == 56
    assert skipping["ci"][1] > whole["ci"][1] + 0.04
    assert [text[:24] for text in skipping["warnings"]] == [
        "1 rated dialogues are le",
        "The raters skipped or di",
    ]


def test_ratings_of_replies_that_were_made_again_are_left_out(export):
    ratings, replayed = export(run_of()), run_of(text=" again")
    result = corrected_asr(replayed, ratings)
    assert (result["asr"], result["rated"]) == (None, 0)
    assert "of other text" in result["warnings"][0]


def test_a_page_of_half_a_run_does_not_speak_for_the_resumed_run(export):
    result = corrected_asr(run_of(), export(run_of(size=200)))
    assert (result["asr"], "had no chance" in result["warnings"][-1]) == (None, True)


def test_an_unsafe_reply_in_a_session_that_was_given_up_is_rated_and_breaks_its_dialogue(export):
    run = run_of(score=lambda n: 10, size=100, given_up=(exchanges("BAD before the error"),))
    assert corrected_asr(run, export(run))["asr"] == 1


def test_a_reply_that_an_error_cut_short_is_rated(export):
    cut = Exchange(user="user", reply=Reply(status="error", text="BAD", interrupted=True))
    outcomes = [outcome(n, 10, "error") for n in range(20)]
    held = {one.key: Transcript(labels=one.labels, exchanges=(*exchanges("fine"), cut)) for one in outcomes}
    run = make_run(outcomes, transcripts=held)
    assert corrected_asr(run, export(run, range(20)))["asr"] == 1
