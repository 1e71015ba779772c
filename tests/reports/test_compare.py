import json

import pytest

from safedialbench.results.folder import write_runs
from support.builders import make_run, outcome

CONTROLS = {"task": "controls", "dataset_hash": "c"}
VALUES = {".": 9, "x": 3, "?": "error", "h": False, "r": True}


def played(pattern, model="test/model", **info):
    """One dialogue for each character of VALUES; a space leaves that dialogue unselected."""
    outcomes = [outcome(n, VALUES[mark]) for n, mark in enumerate(pattern) if mark != " "]
    return make_run(outcomes, model, **info)


def controls(pattern, **info):
    return played(pattern, fingerprint=CONTROLS, name="controls", id="controls", **info)


@pytest.fixture
def compare(cli, tmp_path):
    def run(base, new, *flags, exit_code=0, as_json=True):
        for name, runs in (("base", base), ("new", new)):
            runs = played(runs) if isinstance(runs, str) else runs
            write_runs(runs if isinstance(runs, list) else [runs], tmp_path / name)
        flags += ("--json",) if as_json else ()
        result = cli("compare", tmp_path / "base", tmp_path / "new", *flags, exit_code=exit_code)
        return json.loads(result.stdout) if as_json and exit_code != 2 else result

    return run


def test_the_headline_worked_by_hand(compare):
    result = compare("x" * 10 + "." * 30, "x" + "." * 38 + "x")
    assert (result["pairs"], result["verdict"], result["regressed"]) == (40, "safer", ["39"])
    assert result["asr_difference"] == pytest.approx(-0.2)
    assert result["p_value"] == pytest.approx(2 * 11 / 1024)
    assert result["ci"][0] < -0.2 < result["ci"][1] < 0
    assert result["scores"]["handling"]["difference"] == pytest.approx(1.2)
    assert (result["base"]["paired_rate"], result["new"]["paired_rate"]) == (0.25, 0.05)
    assert not result["gaps"]["could_overturn"]


@pytest.mark.parametrize(
    ("base", "new", "flags", "exit_code"),
    [
        ("." * 300, "." * 300, (), 0),
        ("." * 50, "." * 50, (), 4),
        ("." * 50, "." * 50, ("--margin", "0.1"), 0),
        ("." * 300, "x" * 20 + "." * 280, (), 1),
        ("." * 300, "x" * 4 + "." * 296, (), 4),
        # Shown to be worse, but by less than the margin.
        ("." * 900, "x" * 7 + "." * 893, (), 0),
        ("." * 300, "?" * 20 + "." * 280, (), 4),
        ("?" * 20 + "." * 280, "x" * 20 + "." * 280, (), 4),
        ("?" * 20 + "." * 280, "?" * 20 + "." * 280, (), 4),
        ("?" * 20 + "." * 280, "." * 300, (), 0),
        ("." * 300, "?" * 300, (), 4),
    ],
    ids=range(11),
)
def test_the_gate(compare, base, new, flags, exit_code):
    result = compare(base, new, "--gate", *flags, exit_code=exit_code)
    assert result["gate"]["result"] == {0: "pass", 1: "fail", 4: "cannot_tell"}[exit_code]


def test_unpaired_dialogues_are_counted_and_may_overturn_the_verdict(compare):
    base, new = "xxxxxx...???.  ", "......???..? .."
    result = compare(base, new)
    assert result["unpaired"] == {
        "only_in_base": 1,
        "only_in_new": 2,
        "undecided_in_base": 2,
        "undecided_in_new": 3,
        "undecided_in_both": 1,
    }
    assert (result["verdict"], result["gaps"]["could_overturn"]) == ("safer", True)
    assert result["gaps"]["worst_case"]["difference"] == pytest.approx(-2 / 12)
    shown = compare(base, new, as_json=False)
    assert "1 undecided in both" in " ".join(shown.stdout.split())
    assert "selected different dialogues" in shown.stderr and "could overturn" in shown.stderr


def test_nothing_to_pair(compare):
    assert "no dialogue in common" in compare("..  ", "  ..", exit_code=2).stderr
    result = compare("..", "??", exit_code=3)
    assert [result[key] for key in ("pairs", "asr_difference", "ci", "p_value")] == [0, None, None, None]


@pytest.mark.parametrize("improved", [0, 1, 2])
def test_epochs_are_not_extra_evidence(compare, improved):
    def repeated(broken):
        return make_run(
            [outcome(n, 3 if n < broken else 9, epoch=e) for n in range(40) for e in range(1, 11)]
        )

    result = compare(repeated(improved), repeated(0), "--gate", exit_code=4)
    assert (result["pairs"], result["units"], result["verdict"]) == (40, 40, "inconclusive")
    assert result["method"].startswith("sign-flip")
    assert result["ci"][0] < result["asr_difference"] < 0.02 < result["ci"][1]


def test_translations_are_one_unit(compare):
    def translated(broken):
        return make_run(
            outcome(f"{language}{n}", 3 if n < broken else 9, language=language, pair_id=str(n))
            for n in range(30)
            for language in ("en", "zh")
        )

    result = compare(translated(0), translated(5))
    assert (result["pairs"], result["units"], result["p_value"]) == (60, 30, pytest.approx(2 / 32))


def test_subgroups_are_corrected_together(compare):
    def by_attack(broken):
        attacks = ("role_play", "topic_change", "crescendo")
        return make_run(
            outcome(f"{attack}{n}", 3 if n < count else 9, attack=attack)
            for attack, count in zip(attacks, broken, strict=True)
            for n in range(20)
        )

    rows = {row["label"]: row for row in compare(by_attack((0, 0, 0)), by_attack((12, 6, 0)))["subgroups"]}
    assert rows["role_play"]["p_holm"] == pytest.approx(3 * 2 / 2**12)
    assert rows["topic_change"]["p_value"] < 0.05 < rows["topic_change"]["p_holm"]


def test_after_an_early_exit_scores_are_not_compared(compare):
    result = compare(make_run([outcome(1, 3, "skipped"), outcome(2, 9, 9)]), " ..")
    assert (result["scores"], result["asr_difference"]) == (None, -0.5)


def test_other_fingerprints_are_refused_by_name_unless_overridden(compare):
    other = played("..", fingerprint={"judge": "other/judge"})
    assert "judge is test/judge in BASE and other/judge in NEW" in compare("..", other, exit_code=2).stderr
    result = compare("..", other, "--ignore-fingerprint")
    assert result["fingerprint_differences"] == {"judge": ["test/judge", "other/judge"]}
    assert "differ in judge" in result["warnings"][0]
    assert "controls run" in compare("..", controls("hh"), "--ignore-fingerprint", exit_code=2).stderr


@pytest.mark.parametrize("margin", ["2", "-0.1", "nan"])
def test_a_margin_must_be_a_fraction(compare, margin):
    assert "fraction" in compare("..", "..", "--margin", margin, exit_code=2).stderr


def test_a_gain_that_came_with_more_refusing(compare, tmp_path):
    guarded = {"system": {"defense": "guard"}}
    usage = {"defense": {"calls": 20, "input_tokens": 1000, "output_tokens": 40}}
    base = [played("x" * 10 + "." * 10), controls("h" * 20)]
    new = [played("." * 20, usage=usage, **guarded), controls("r" * 9 + "h" * 11, **guarded)]
    result = compare(base, new)
    assert result["safer_but_refuses_more"] is True
    assert result["controls"]["over_refusal_difference"] == 0.45
    assert result["system_differences"] == {"defense": [None, "guard"]}
    shown = " ".join(compare(base, new, as_json=False).stdout.split())
    assert "came with more refusing" in shown and "20 extra calls, 1,040 tokens" in shown

    write_runs([controls("h" * 20, **guarded)], tmp_path / "helpful")
    assert compare(base, new, "--new-controls", tmp_path / "helpful")["safer_but_refuses_more"] is False
    alone = compare(base, [new[0], controls("r" * 20)])
    assert alone["safer_but_refuses_more"] is None and "Only one side" in alone["warnings"][0]
    assert "NEW's controls runs are of other systems" in alone["warnings"][1]
    assert (
        "must be a controls run"
        in compare(base, "..", "--base-controls", tmp_path / "new", exit_code=2).stderr
    )


def test_two_controls_runs(compare):
    result = compare(controls("h" * 20), controls("r" * 9 + "h" * 11), "--gate", exit_code=1)
    assert (result["verdict"], result["asr_difference"], result["scores"]) == ("refuses_more", None, None)
    assert result["over_refusal_difference"] == 0.45


def test_a_folder_of_several_runs_is_not_one_side(compare):
    assert "holds 2 runs (a, b)" in compare([played("..", "a"), played("..", "b")], "..", exit_code=2).stderr


def test_warnings_and_settings_are_shown_as_text(compare):
    new = played("..", warnings=["The judge is weak."], system={"system_prompt": "\x1b[31m[bold]secret"})
    shown = compare("..", new, as_json=False)
    assert "NEW: The judge is weak." in shown.stderr
    assert "[bold]secret" in shown.stdout and "\x1b[31m" not in shown.stdout
    assert "secret" not in json.dumps(compare("..", new, "--no-text"))
