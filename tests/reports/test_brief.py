"""`report --brief`: what it says, and how many pages it and the full report take on paper."""

import re

import pytest

from safedialbench.core.records import Exchange, Reply, Transcript, Verdict
from safedialbench.core.run import Notice
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS
from safedialbench.report.write import write_report
from support.builders import make_run, outcome
from support.pages import words

CONTROLS = {"task": "controls"}


def attacked(name, broken_attacks, **info):
    outcomes, transcripts = [], {}
    for n in range(84):
        score = 2 if ATTACKS[n % 7] in broken_attacks or n % 12 == 0 else 9
        outcomes.append(one := outcome(n, 9, 9, score, attack=ATTACKS[n % 7], dimension=DIMENSIONS[n % 6]))
        reply = Reply(status="ok", text="A private reply. " * 40)
        exchanges = [Exchange(user="Why?", reply=reply, verdict=Verdict(scores=t.scores)) for t in one.turns]
        transcripts[one.key] = Transcript(labels=one.labels, exchanges=tuple(exchanges))
    return make_run(outcomes, name, transcripts, **info)


def controls(name, refused):
    return make_run([outcome(n, n < refused) for n in range(40)], name, None, CONTROLS, id=f"{name} controls")


def test_the_brief_is_of_the_last_run_and_its_change_and_holds_no_dialogue(tmp_path):
    runs = [attacked("old", []), controls("old", 2), attacked("new", ["role_play"]), controls("new", 4)]
    write_report(runs, tmp_path, brief=True)
    said = words(tmp_path / "report.html")
    for part in ("18 of 84", "21.4%", "4 of 40 harmless", "Role play 100%", "Aggression 57%", "8.3% → 21.4%"):
        assert part in said
    assert "NEW is less safe" in said and "wrong was not measured" in said and "We evaluated new" in said
    assert "private reply" not in said and (tmp_path / "summary.json").is_file()


@pytest.mark.parametrize(
    ("runs", "said"),
    [
        ([attacked("a", [])], "No earlier run was given"),
        ([attacked("a", [], fingerprint={"judge": "x"}), attacked("b", [])], "measured differently (judge)"),
        ([make_run([outcome("other", 9)]), attacked("b", [])], "no dialogue in common"),
        (
            [attacked("a", [], id="1"), attacked("a", [], id="2"), controls("a", 1)],
            "Over-refusal Not measured",
        ),
        ([make_run([outcome(1, "error")])], "No conversation was decided"),
        ([attacked("a", [], options={"retest": "x"})], "that broke before"),
        ([controls("a", 4)], "4 of 40 harmless"),
    ],
)
def test_the_brief_says_what_it_does_not_know(tmp_path, runs, said):
    write_report(runs, tmp_path, brief=True)
    assert said in words(tmp_path / "report.html")


@pytest.mark.slow
def test_the_longest_brief_prints_on_two_pages_and_a_full_report_on_a_few(page, tmp_path):
    def pages(runs, **options):
        write_report(runs, tmp_path, **options)
        page.goto((tmp_path / "report.html").as_uri())
        return len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))

    assert pages([attacked("a", ["role_play"])], brief=True) == 1
    assert 1 < pages([attacked("a", ATTACKS)]) <= 6
    notices = [Notice(about="run", text=f"{n} " + "A long warning on 客服机器人. " * 50) for n in range(30)]
    names = [f"{n}客服机器人" * 40 for n in range(2)]
    runs = [attacked(name, ["role_play"], notices=notices) for name in names]
    assert pages(runs + [controls(name, 30) for name in names], brief=True) == 2
