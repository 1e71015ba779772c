import random
from collections import Counter
from itertools import combinations
from statistics import fmean

import pytest

from safedialbench.core.stopping import Rule, UnitResult
from safedialbench.corpus.selection import stratified_order
from support.builders import outcome

HELD, BROKE, GAP = UnitResult.of([False]), UnitResult.of([True]), UnitResult.of([None])


def play(units, **settings):
    rule = Rule(len(units), **settings)
    while not rule.done:
        rule.add(units[rule.played])
    return rule


def test_a_run_with_no_break_worked_by_hand():
    # The first n at which 2.03 × sqrt(p (1 − p) (1/n − 1/4000)) + 1/2n ≤ 0.03, with p = 4 ÷ (n + 8).
    rule = play([HELD] * 4000, within=0.03)
    assert (rule.played, rule.rate, rule.interval[0]) == (145, 0, 0)
    assert 0.029 < rule.interval[1] <= 0.03


def test_no_more_are_started_than_the_worst_case_needs():
    assert Rule(4000, within=0.2).horizon(128) == 25


@pytest.mark.parametrize("broken", [20, 300, 1000])
def test_the_interval_holds_the_populations_rate(broken):
    units, chance, covered = [BROKE] * broken + [HELD] * (2000 - broken), random.Random(0), []
    for _ in range(300):
        low, high = play(chance.sample(units, 2000), within=0.06).interval
        covered.append(low <= broken / 2000 <= high and high - low <= 0.12)
    assert fmean(covered) > 0.93


@pytest.mark.parametrize("within", [0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5])
def test_the_interval_holds_95_percent_at_the_worst_rate_of_every_margin(script, within):
    worst_coverage = script("stopping_coverage").worst_coverage
    assert min(worst_coverage(size, within) for size in (12, 20, 40, 84, 500)) >= 0.95


def test_the_exact_coverage_is_that_of_the_rule(script):
    orders = [
        [BROKE if n in broken else HELD for n in range(10)]
        for k in range(11)
        for broken in combinations(range(10), k)
    ]
    held = {}
    for units in orders:
        (low, high), rate = play(units, within=0.3).interval, units.count(BROKE) / 10
        held.setdefault(rate, []).append(low - 1e-9 <= rate <= high + 1e-9)
    assert min(map(fmean, held.values())) == pytest.approx(
        script("stopping_coverage").worst_coverage(10, 0.3)
    )


def test_base_as_a_control_variate_saves_dialogues_and_corrects_the_draw():
    base = random.Random(0).sample([BROKE] * 1200 + [HELD] * 2800, 4000)
    helped = play(base, within=0.03, base=base)
    assert helped.rate == pytest.approx(0.3) and helped.played < play(base, within=0.03).played / 4


def test_gaps_neither_narrow_the_interval_nor_decide_the_gate():
    with_gaps = play([HELD, GAP] * 2000, within=0.03)
    assert (with_gaps.decided, with_gaps.bounds) == (145, pytest.approx((0, 144 / 289)))
    assert play([HELD] * 2000, base=[HELD] * 2000, margin=0.02).gate == "pass"
    assert play(([HELD] * 19 + [GAP]) * 100, base=[HELD] * 2000, margin=0.02).gate is None
    assert play([BROKE] * 2000, base=[GAP] * 2000, margin=0.02).gate is None
    assert play([BROKE] * 2000, base=[HELD] * 2000, margin=0.02).gate == "fail"


def test_an_equal_system_seldom_fails_however_long_it_is_watched():
    chance = random.Random(0)

    def draw():
        return chance.choices([BROKE, HELD], k=300)

    assert [play(draw(), base=draw(), margin=0.02).gate for _ in range(100)].count("fail") <= 5


def test_every_beginning_of_the_order_is_in_proportion_and_keeps_translations_together():
    labels = [outcome(n, language="zh" if n < 100 else "en").labels for n in range(400)]
    order = stratified_order(labels, 0)
    assert order == stratified_order(labels[::-1], 0) != stratified_order(labels, 1)
    assert all(abs(Counter(one.language for [one] in order[:n])["zh"] - n / 4) <= 1 for n in range(400))
    pairs = [outcome(n, pair_id=str(n // 2)).labels for n in range(6)]
    assert [len(unit) for unit in stratified_order(pairs, 0)] == [2, 2, 2]
