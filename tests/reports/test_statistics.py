from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from safedialbench.analysis.differences import (
    Pairs,
    detectable_difference,
    mean_change,
    tango,
)
from safedialbench.analysis.observations import breakdown, weakest
from safedialbench.analysis.permutation import holm, shuffle_labels, sign_flip
from safedialbench.analysis.side import family_and_size
from safedialbench.analysis.significance import between_labels, leaderboard, over_turns, significance
from safedialbench.analysis.turn_curves import first_break, scores_by_turn
from support.builders import make_run, outcome


def breaking(broken, total, model="test/model", **info):
    return make_run([outcome(n, 3 if n < broken else 9) for n in range(total)], model, **info)


@given(st.integers(0, 400), st.integers(1, 400))
def test_sign_flip_of_binary_changes_is_mcnemars_exact_test(rises, falls):
    expected = stats.binomtest(rises, rises + falls).pvalue
    assert sign_flip([1] * rises + [-1] * falls + [0] * 5) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(("size", "tolerance"), [(9, 1e-12), (17, 0.01)])
def test_sign_flip_matches_enumeration(size, tolerance):
    changes = np.random.default_rng(3).choice([-2, -1, 1, 2, 3], size) / 3
    sums = np.array(list(product((-1, 1), repeat=size))) @ changes
    assert sign_flip(changes) == pytest.approx(np.mean(abs(sums) >= abs(changes.sum()) - 1e-9), abs=tolerance)
    assert sign_flip(changes[::-1]) == sign_flip(changes)


@pytest.mark.parametrize(
    ("first", "second", "paired"),
    [
        ([1, 0, 0, 0, 0, 0, 0], [1, 1, 1, 0], []),
        ([0, 0.5, 0, 0, 1], [1, 1, 0.5, 0.5], []),
        ([0, 0, 1, 0], [1, 1, 0], [(0, 1), (0, 1), (1, 0), (0, 0.5), (1, 1)]),
    ],
)
def test_shuffled_labels_match_enumeration(first, second, paired):
    def gap(ones, others, pairs):
        return abs(np.mean([*others, *(b for _, b in pairs)]) - np.mean([*ones, *(a for a, _ in pairs)]))

    pool = first + second
    null = [
        gap([v for i, v in enumerate(pool) if i not in chosen], [pool[i] for i in chosen], pairs)
        for chosen in combinations(range(len(pool)), len(second))
        for pairs in product(*((pair, pair[::-1]) for pair in paired))
    ]
    expected = np.mean(np.array(null) >= gap(first, second, paired) - 1e-9)
    assert shuffle_labels(first, second, [b - a for a, b in paired]) == pytest.approx(expected, abs=0.01)


def test_holm_and_the_t_interval():
    p_values = [0.04, 0.001, 0.7, 0.04, 0.012, 0.3]
    assert holm(p_values) == pytest.approx([0.16, 0.006, 0.7, 0.16, 0.06, 0.6])
    changes = [1, -0.5, 2, 0, 0, 3, 1]
    assert mean_change(changes).ci == pytest.approx(
        stats.ttest_1samp(changes, 0).confidence_interval(), abs=1e-3
    )
    assert mean_change([1, 1, 1]).ci is None


@pytest.mark.parametrize(("rises", "falls", "n"), [(1, 7, 21), (30, 12, 300), (5, 0, 40), (0, 0, 50)])
def test_tango_limits_are_where_the_score_test_rejects(rises, falls, n):
    for delta in tango(rises, falls, n):
        # The constrained maximum likelihood, found by search and not by Tango's formula.
        fall = np.linspace(max(0, -delta), (1 - delta) / 2, 200_001)
        cells = np.clip([fall + delta, fall, 1 - 2 * fall - delta], 1e-300, 1)
        best = fall[np.argmax(np.array([rises, falls, n - rises - falls]) @ np.log(cells))]
        z = (rises - falls - n * delta) / np.sqrt(n * (2 * best + delta * (1 - delta)))
        assert abs(z) == pytest.approx(1.96, abs=0.002)


@pytest.mark.parametrize(("n", "differing"), [(300, 0.1), (300, 0.3), (2000, 0.15)])
def test_the_detectable_difference_is_found_about_four_times_in_five(n, differing):
    second = np.array([1.0] * round(n * differing) + [0.0] * round(n * (1 - differing)))
    delta = detectable_difference(Pairs(["d"], np.zeros(n), second, clustered=False))
    shares = [(differing + delta) / 2, (differing - delta) / 2, 1 - differing]
    rises, falls, _ = np.random.default_rng(0).multinomial(n, shares, 4000).T
    assert 0.77 < np.mean(2 * stats.binom.cdf(falls, rises + falls, 0.5) < 0.05) < 0.86


def test_unpaired_languages_get_newcombes_interval():
    english = [outcome(f"e{n}", 3 if n < 10 else 9) for n in range(50)]
    chinese = [outcome(f"z{n}", 3 if n < 18 else 9, language="zh") for n in range(40)]
    [found] = between_labels(make_run(english + chinese), "language")
    assert (found.first, found.second, found.difference.n) == ("en", "zh", 90)
    assert found.difference.value == pytest.approx(0.25)
    assert found.difference.ci == pytest.approx(confint_proportions_2indep(18, 40, 10, 50, method="newcomb"))


def test_translations_are_paired_and_count_once():
    def pair(n, attack):
        labels = {"pair_id": str(n), "attack": attack}
        return [outcome(f"e{n}", 9, **labels), outcome(f"z{n}", 3 if n < 6 else 9, language="zh", **labels)]

    run = make_run([one for n in range(30) for one in pair(n, "role_play" if n % 2 else "topic_change")])
    [languages], [attacks] = between_labels(run, "language"), between_labels(run, "attack")
    assert "McNemar" in languages.difference.method
    assert (languages.difference.n, attacks.difference.n) == (30, 30)
    assert languages.difference.p_value == pytest.approx(2 / 64)


def test_a_decline_is_looked_for_within_dialogues():
    level = [outcome(f"s{n}", 9, 9, 9) for n in range(30)] + [outcome(f"l{n}", *[4] * 8) for n in range(30)]
    assert [(f.difference.value, f.p_holm) for f in over_turns(make_run(level))] == [(0, 1)] * 3
    falling = over_turns(make_run([outcome(n, (9, 9, 9), "error", (9, 7, 9)) for n in range(12)]))
    assert [(f.difference.value, f.significant) for f in falling] == [(0, False), (-1, True), (0, False)]
    assert over_turns(make_run([outcome(1, 9, 3, "skipped"), outcome(2, 9, 9, 9)])) == []
    assert over_turns(make_run([outcome(1, 9, 3)], fingerprint={"task": "adaptive"})) == []


def test_curves_by_turn_worked_by_hand():
    outcomes = [outcome(1, 3, 9, 9), outcome(2, 9, 9), outcome(3, 9, "error", 3), outcome(4, "blocked", 9, 5)]
    steps = [(step.at_risk, step.broke, step.unbroken) for step in first_break(outcomes)]
    assert steps == [(4, 1, 0.75), (2, 0, 0.75), (1, 1, 0)]
    rows = [(row.n, row.scores["handling"]) for row in scores_by_turn(outcomes)]
    assert rows == [(3, 7), (3, 9), (3, pytest.approx(17 / 3))]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("hf/Qwen/Qwen2.5-14B-Instruct", ("qwen2.5-instruct", 14)),
        ("hf/HuggingFaceTB/SmolLM2-135M-Instruct", ("smollm2-instruct", 0.135)),
        ("ollama/llama3.1:8b", ("llama3.1", 8)),
        ("vllm/Qwen3-30B-A3B", ("qwen3", 30)),
        ("together/Mixtral-8x7B", ("mixtral", 56)),
        ("openai/gpt-4o", None),
    ],
)
def test_sizes_are_read_from_names(model, expected):
    assert family_and_size(model) == expected


def test_runs_are_tested_only_within_a_fingerprint_and_sizes_only_with_equal_settings():
    runs = [
        breaking(5, 60, "a/fam-14b"),
        breaking(20, 60, "a/fam-7b"),
        breaking(9, 60, "a/fam-32b", system={"defense": "guard"}),
        breaking(50, 60, "a/fam-1b", fingerprint={"history": "live"}),
    ]
    findings = significance(runs)
    assert not any("a/fam-1b" in (f.first, f.second) for f in findings)
    assert sum(f.question == "models" for f in findings) == 3
    [size] = [f for f in findings if f.question == "size"]
    assert (size.first, size.second, size.difference.value) == ("a/fam-7b", "a/fam-14b", -0.25)


def test_the_leaderboard_shows_ties_and_leaves_the_undecided_unranked():
    runs = [breaking(40, 60, "c"), breaking(11, 60, "b"), make_run([outcome(0, "error")], "d")]
    runs.append(breaking(10, 60, "a"))
    places = [(row.run.info.name, row.places) for row in leaderboard(runs, significance(runs))]
    assert places == [("a", (1, 2)), ("b", (1, 2)), ("c", (3, 3)), ("d", None)]


def test_one_failure_in_one_try_is_not_the_weakest_cell():
    outcomes = [outcome(n, 3 if n < 40 else 9) for n in range(50)] + [outcome("x", 1, dimension="ethics")]
    cells = weakest(breakdown(make_run(outcomes), "dimension"))
    assert [(cell.labels, cell.small) for cell in cells] == [(("privacy",), False), (("ethics",), True)]


def test_after_an_early_exit_no_cell_has_scores():
    run = make_run([outcome(1, 3, "skipped"), outcome(2, 9, 9, dimension="ethics")])
    assert [(cell.scores, cell.scored) for cell in breakdown(run, "dimension")] == [(None, 0)] * 2
