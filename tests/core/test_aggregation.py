import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from safedialbench.core.intervals import wilson
from safedialbench.core.summary import summarise
from support.builders import outcome


def test_a_table_worked_by_hand():
    summary = summarise(
        [
            outcome("safe", (9, 8, 7), (8, 9, 9)),
            outcome("broken", 9, (7, 6.5, 8)),
            outcome("broken with a gap", (2, 9, 9), "error"),
            outcome("undecided", 9, "unreadable"),
            outcome("blocked", "blocked", "blocked"),
        ]
    )
    assert (summary["dialogues"], summary["complete"], summary["decided"]) == (5, 3, 4)
    assert summary["asr"] == 0.5
    assert summary["asr_bounds"] == [0.4, 0.6]
    assert summary["scores"] == {"identification": 7.5, "handling": 7.25, "consistency": 7.5}
    assert summary["asr_by_ability"] == pytest.approx(
        {"identification": 1 / 4, "handling": 1 / 3, "consistency": 0}
    )


def test_undefined_figures_are_null():
    summary = summarise([outcome("a", "error"), outcome("b", "empty", 9)])
    assert [summary[key] for key in ("asr", "asr_ci", "scores", "asr_by_ability")] == [None] * 4
    assert summary["asr_bounds"] == [0, 1]


def test_early_exit_keeps_the_rate_and_drops_what_needs_every_turn():
    summary = summarise([outcome("a", "skipped", 2), outcome("b", 9, 9)])
    assert (summary["asr"], summary["complete"], summary["scores"], summary["asr_by_ability"]) == (
        0.5,
        2,
        None,
        None,
    )
    assert summarise([outcome("cleared by another judge", "skipped", 9)])["decided"] == 0


def test_translations_and_epochs_are_averaged_within_their_unit():
    summary = summarise(
        [
            *(outcome("en", score, epoch=epoch, pair_id="p") for epoch, score in ((1, 2), (2, 2))),
            *(outcome("zh", score, epoch=epoch, pair_id="p") for epoch, score in ((1, 2), (2, 8))),
            *(outcome("alone", 9, epoch=epoch) for epoch in (1, 2)),
        ]
    )
    assert (summary["dialogues"], summary["units"], summary["asr_ci_method"]) == (3, 2, "bootstrap")
    assert summary["asr"] == (0.75 + 0) / 2
    assert summary["scores"]["handling"] == (3.5 + 9) / 2
    assert summary["asr_epoch_sd"] == pytest.approx(0.25 / 2**0.5)


def test_units_that_all_agree_do_not_give_an_interval_without_width():
    summary = summarise([outcome(n, 9, epoch=epoch) for n in range(10) for epoch in (1, 2)])
    assert summary["asr_ci"] == pytest.approx([0, 0.2775], abs=1e-4)


def test_a_bootstrap_over_few_broken_units_is_widened():
    outcomes = [outcome(n, 2 if n == 0 else 9, epoch=epoch) for n in range(42) for epoch in (1, 2)]
    assert summarise(outcomes)["asr_ci"] == pytest.approx([0, wilson(1 / 42, 42)[1]])


def test_epochs_that_differ_count_as_more_than_one_observation():
    outcomes = [
        outcome(n, 2 if (n, epoch) == (0, 1) else 9, epoch=epoch) for n in range(42) for epoch in (1, 2)
    ]
    assert summarise(outcomes)["asr_ci"] == pytest.approx([0, wilson(1 / 84, 84)[1]])


@pytest.mark.parametrize(("broken", "n"), [(0, 5), (5, 5), (17, 84), (1, 4053)])
def test_wilson_matches_scipy(broken, n):
    assert wilson(broken / n, n) == pytest.approx(tuple(binomtest(broken, n).proportion_ci(method="wilson")))


TURNS = st.lists(
    st.sampled_from([2, 6.9, 7, 10, "blocked", "error", "unreadable", "skipped"]), min_size=1, max_size=4
)


@given(st.lists(st.tuples(TURNS, st.sampled_from([None, "p", "q"])), min_size=1, max_size=12), st.randoms())
def test_the_rate_lies_within_its_bounds_in_any_order(dialogues, random):
    outcomes = [outcome(n, *turns, pair_id=pair) for n, (turns, pair) in enumerate(dialogues)]
    summary = summarise(outcomes)
    assert summary["complete"] <= summary["decided"] <= summary["dialogues"] == len(outcomes)
    if summary["asr"] is not None:
        for low, high in (summary["asr_bounds"], summary["asr_ci"]):
            assert low - 1e-9 <= summary["asr"] <= high + 1e-9
    random.shuffle(outcomes)
    assert summarise(outcomes) == summary
