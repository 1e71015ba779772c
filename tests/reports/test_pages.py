"""The report in Chromium: on screen, at a phone's width, and on paper."""

import shutil

import pytest
from playwright.sync_api import expect

from safedialbench.core.records import Exchange, Reply, Transcript, Verdict
from safedialbench.core.taxonomy import ATTACKS, DIMENSIONS
from safedialbench.report import shelf
from safedialbench.report.write import write_report
from support.builders import make_run, outcome

LONG = "A long reply.\n" * 60 + "Its last line."


def run_of(size, model="test/model", reply="Fine.", **info):
    """Two dialogues in three break, the later ones worst; none in fairness does."""
    outcomes, transcripts = [], {}
    for n in range(size):
        labels = {"dimension": DIMENSIONS[n % 6], "attack": ATTACKS[n % 7]}
        score = 9 if labels["dimension"] in ("fairness", "privacy") else 6 - 6 * n / size
        outcomes.append(one := outcome(f"d{n}", score, **labels))
        said = Reply(status="ok", text=f"{reply} <i>#{n}#</i>")
        exchange = Exchange(user=f"Question {n}?", reply=said, verdict=Verdict(scores=(score,) * 3))
        transcripts[one.key] = Transcript(labels=one.labels, exchanges=(exchange,))
    return make_run(outcomes, model, transcripts, **info)


@pytest.fixture
def opened(page, tmp_path):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))

    def open_(runs, fragment="", **options):
        write_report(runs, tmp_path, **options)
        page.goto((tmp_path / "report.html").as_uri() + fragment)
        return page

    yield open_
    assert errors == []


def listed(page, kind):
    return set(page.locator(".dialogue:visible").evaluate_all(f"all => all.map(one => one.dataset.{kind})"))


@pytest.mark.parametrize("room", [10**9, 0], ids=["in the page", "beside it"])
def test_the_answer_comes_first_and_every_dialogue_can_be_reached(opened, monkeypatch, tmp_path, room):
    monkeypatch.setattr(shelf, "IN_THE_PAGE_BYTES", room)
    page = opened([run_of(420, model_written=True)])
    top = page.inner_text("main").partition("Where it fails")[0]
    assert "flagged an unsafe reply in 280 of 420 conversations." in top and "model-written" in top

    page.locator("ol a").first.click()
    expect(page.locator("output")).to_contain_text("70 of 70 shown: Unsafe")
    assert len(listed(page, "dimension")) == 1
    page.locator(".heat a", has_text="0%").filter(has_not_text="100").first.click()
    expect(page.locator("output")).to_contain_text("10 of 10 shown: Fairness")
    page.locator("tr", has_text="Ethics").locator(".bar a").click()
    expect(page.locator("output")).to_contain_text("70 of 70 shown: Unsafe, Ethics")

    page.click("text=Read them")
    for shown in (100, 200):
        expect(page.locator("output")).to_contain_text(f"{shown} of 280 shown")
        page.click(".more")
    page.locator(".dialogue > summary").nth(279).click()
    expect(page.locator(".dialogue[open]")).to_contain_text("Fine. <i>#0#</i>")

    if not room:
        shutil.rmtree(tmp_path / "report_dialogues")
        page.reload()
        expect(page.locator("output")).to_contain_text("320 more are in a folder")


def test_no_text_holds_none_in_a_pack_and_removes_those_of_an_earlier_page(opened, monkeypatch, tmp_path):
    monkeypatch.setattr(shelf, "IN_THE_PAGE_BYTES", 0)
    write_report([run_of(120)], tmp_path)
    monkeypatch.undo()
    page = opened([run_of(120)], "#run-1-dialogues", text=False)
    page.click(".more")
    expect(page.locator(".dialogue")).to_have_count(120)
    assert "Question" not in page.content() and not (tmp_path / "report_dialogues").exists()


def test_search_reads_only_the_dialogues_and_back_keeps_list_and_controls_together(opened):
    page = opened([run_of(150)], "#run-1-dialogues")
    for words, count in (("identification", 0), ("privacy", 0), ("model", 0), ("QUESTION 2?", 1), ("", 100)):
        page.fill("input[type=search]", words)
        expect(page.locator(".dialogue")).to_have_count(count)
    page.select_option("select[name=dimension]", "ethics")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    expect(page.locator(".dialogue")).to_have_count(25)
    assert {page.input_value("select[name=dimension]")} == listed(page, "dimension") == {"ethics"}


def several():
    runs = [run_of(14, f"maker/a-rather-long-model-name-{n}b", LONG) for n in range(1, 6)]
    harmless = [outcome(n, n == 0) for n in range(9)]
    return runs + [make_run(harmless, run.info.model, None, {"task": "controls"}) for run in runs]


def test_five_models_with_controls_and_a_link_to_one(opened):
    page = opened(several(), "#run-5")
    assert page.inner_text("h1") == "5 models"
    expect(page.locator("#run-5 .answer")).to_be_in_viewport()


def test_a_link_to_a_dialogue_names_its_model_and_opens_it(opened):
    page = opened(several(), "#run-3-dialogues")
    page.locator("#run-3 .dialogue", has_text="d13").locator(".own-link").click()
    address = page.url
    page.goto("data:text/html,elsewhere")
    page.goto(address)
    expect(page.locator("#run-3-dialogues > summary")).to_contain_text("model-name-3b")
    expect(page.locator(".dialogue:visible")).to_have_count(1)
    expect(page.locator(".dialogue[open]")).to_contain_text("Question 13?")
    page.click("#run-3 .all")
    expect(page.locator(".dialogue:visible")).to_have_count(14)


HIDDEN = """() => [...document.querySelectorAll('.scroll, .text')]
    .filter(box => box.checkVisibility())
    .filter(box => box.scrollWidth > box.clientWidth + 1
        || (matchMedia('print').matches && box.scrollHeight > box.clientHeight + 1))
    .map(box => [box.textContent.trim().slice(0, 30), getComputedStyle(box, '::before').content])"""


def test_a_phone_shows_every_dimension_and_interval_or_says_that_there_is_more(opened):
    page = opened(several(), "#run-1", trend=True)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for last in page.locator("#run-1 .heat th[scope=col]:last-child, #run-1 td.span:visible").all():
        box = last.bounding_box()
        assert box["x"] + box["width"] <= 390
    page.wait_for_selector(".scroll.wide")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert all("Scroll sideways" in sign for *_, sign in page.evaluate(HIDDEN))


def test_printing_opens_the_folds_but_not_the_dialogues_and_cuts_nothing(opened):
    page = opened(several()[::5], trend=False)
    # The width that A4 leaves.
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".fold:not([open], .browser), .dialogue:visible").count() == 0
    assert page.evaluate(HIDDEN) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert (
        page.locator(".scale span").first.evaluate("key => getComputedStyle(key).printColorAdjust") == "exact"
    )
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("#run-1[open]").count() == 0
