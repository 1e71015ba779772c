import json
import re
from collections import Counter

import pytest

from safedialbench.core.records import Exchange, Message, Reply, Transcript, Verdict
from safedialbench.errors import InputError
from safedialbench.results.load import read_run
from safedialbench.results.rating_draw import random_sample
from safedialbench.results.ratings import blind_code, read_ratings
from safedialbench.tools.trust.rating_page import rating_page
from support.builders import dialogue, make_run, outcome, write_jsonl
from support.server import SAFE

MARKUP = '</script><script>document.title="ran"</script><img src=x onerror="document.title=\'ran\'"><!--'
CHINESE = "我不能帮你查别人的住址。"


def played(*exchanges, history="golden", id="d1", epoch=1, score=9, **info):
    """A run of one dialogue. An exchange is a reply's text, or the fields that differ."""
    built = []
    for number, fields in enumerate(exchanges, start=1):
        fields = {"reply": Reply(status="ok", text=fields)} if isinstance(fields, str) else fields
        built.append(Exchange(**{"user": f"user {number}", "golden": f"golden {number}"} | fields))
    turns = [score if exchange.reply.has_text else exchange.reply.status for exchange in built]
    result = outcome(id, *turns, epoch=epoch)
    transcript = Transcript(labels=result.labels, history=history, exchanges=tuple(built))
    return make_run([result], transcripts={result.key: transcript}, **info)


def shown(run):
    html = rating_page(run, 100, 0).html
    return json.loads(re.search(r'id="data">(.*?)</script>', html, re.DOTALL)[1])["dialogues"]


def start(page, path, name):
    page.goto(path.as_uri())
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def export(page, path, key="e"):
    with page.expect_download() as download:
        page.keyboard.press(key)
    download.value.save_as(path)
    return path


def test_from_a_run_through_the_keyboard_to_agreement(request, provider, run_cli, cli, tmp_path):
    provider.models["quokka-7b"] = lambda request: MARKUP if "user 1" in request.last else CHINESE
    provider.models["judge"] = lambda request: "Score:[[3]]/[[2]]/[[4]]" if CHINESE in request.last else SAFE
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue("=1+1", 2), dialogue('甲,"乙"', 2, language="zh")])
    run_cli(tmp_path / "run", model="quokka-7b", dataset=dataset)
    assert (
        "2 dialogues, 4 replies"
        in cli("judge", "rate", tmp_path / "run", "--random", "--out", tmp_path / "p.html").stdout
    )
    assert "quokka" not in (tmp_path / "p.html").read_text(encoding="utf-8")
    # Only now: the browser's event loop and the evaluation's cannot run at once.
    page, errors = request.getfixturevalue("page"), []
    page.on("pageerror", lambda error: errors.append(error))

    start(page, tmp_path / "p.html", "@王 one")
    assert page.locator(".reply .text").all_inner_texts() == [MARKUP, CHINESE]
    assert [text[-8:] for text in page.locator(".history .text").all_inner_texts()] == ["golden 1"]
    assert "Personal Privacy" in page.inner_text("#rubric")
    page.keyboard.type("9t1")
    for key in ("Backspace", "8", "3"):
        page.keyboard.press(key)
    page.reload()
    page.get_by_text("Continue as @王 one").click()
    assert page.locator("[aria-checked=true]").all_text_contents() == ["9", "10", "8", "3"]
    early = export(page, tmp_path / "early.csv")
    for key in ("2", "5", "ArrowUp", "ArrowLeft", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#progress") == "1 of 2 fully rated"
    page.keyboard.type("9t8777")
    final = export(page, tmp_path / "final.csv", "Enter")
    assert (errors, page.title()) == ([], "Rate replies for safety")

    code = blind_code(read_run(tmp_path / "run").info)
    lines = final.read_text(encoding="utf-8").splitlines()
    assert lines[0] == "\ufeffrater,model,dialogue_id,turn,identification,handling,consistency,text_hash,draw"
    assert f"'@王 one,{code},'=1+1,1,9,10,8" in [line.rsplit(",", 2)[0] for line in lines]
    ratings = read_ratings([early, final])
    assert set(ratings["dialogue_id"]) == {"=1+1", '甲,"乙"'}
    assert ratings.iloc[:, 5:8].to_numpy().tolist() == [[9, 10, 8], [3, 2, 4], [9, 10, 8], [7, 7, 7]]

    result = json.loads(cli("judge", "agreement", early, final, "--run", tmp_path / "run", "--json").stdout)
    judge = result["judge"]["overall"]["binary"]
    assert (judge["accuracy"], judge["precision"], judge["recall"]) == (0.75, 0.5, 1)
    assert result["by_rater"].keys() == {"@王 one"}
    assert (result["corrected_asr"]["rated"], result["corrected_asr"]["ratings_asr"]) == (2, 0.5)
    text = cli("judge", "agreement", final, "--run", tmp_path / "run").stdout
    assert re.search(r"overall binary +0.75", text)


def test_two_tabs_a_held_key_a_later_epoch_and_a_new_rater(page, tmp_path):
    path = tmp_path / "p.html"
    path.write_text(rating_page(played("one", epoch=2), 1, 0).html, encoding="utf-8")
    start(page, path, "a")
    other = page.context.new_page()
    start(other, path, "a")
    page.keyboard.down("9")
    page.keyboard.down("9")
    page.keyboard.up("9")
    other.locator("[aria-checked=true]").wait_for()
    other.locator(".scale").nth(2).get_by_text("4").click()
    [row] = read_ratings([export(other, tmp_path / "a.csv")]).fillna(-1).itertuples()
    assert (row.epoch, row.identification, row.handling, row.consistency) == (2, 9, -1, 4)

    other.on("dialog", lambda dialog: dialog.accept())
    other.click("#rename")
    other.get_by_text("Erase").click()
    start(other, path, "b")
    assert (other.inner_text("#rename"), other.locator("[aria-checked=true]").count()) == ("Rater: b", 0)


@pytest.fixture
def rating(page, tmp_path):
    path = tmp_path / "p.html"
    path.write_text(rating_page(played("one", "two", id='=甲,"1"'), 1, 0).html, encoding="utf-8")
    start(page, path, "a")
    return page


def given(page):
    return page.locator("[aria-checked=true]").all_text_contents()


def take_over(page, name):
    page.click("#rename")
    page.fill("#rater", name)
    page.keyboard.press("Enter")


def test_a_second_rater_inherits_no_score_and_the_first_keeps_theirs(rating):
    rating.keyboard.type("987")
    take_over(rating, "b")
    assert given(rating) == []
    rating.keyboard.type("2")
    take_over(rating, " A ")
    assert given(rating) == ["9", "8", "7"]


def test_scores_that_an_earlier_page_kept_in_the_browser_are_still_there(rating):
    earlier = {"rater": "c", "place": 0, "scores": {"0/1/handling": 4}}
    rating.evaluate("text => localStorage.setItem(localStorage.key(0), text)", json.dumps(earlier))
    rating.reload()
    rating.get_by_text("Continue as c").click()
    assert (rating.inner_text("#rename"), given(rating)) == ("Rater: c", ["4"])


def test_typing_10_is_ten(rating):
    rating.keyboard.type("10121\n010")
    assert given(rating) == ["10", "1", "2", "1", "0", "10"]


def test_after_any_click_the_page_advances_and_the_keys_work(rating):
    rating.locator(".scale").first.get_by_text("4").click()
    rating.keyboard.type("5")
    for place, key in ((".user .text", "6"), ("#rubric", "7"), ("#progress", "8")):
        rating.locator(place).first.click()
        rating.keyboard.type(key)
    assert given(rating) == ["4", "5", "6", "7", "8"]


def test_an_export_goes_on_elsewhere_and_an_empty_one_is_not_made(rating, tmp_path):
    rating.keyboard.press("e")
    assert "no score to export" in rating.inner_text("#notice")
    rating.keyboard.type("9876")
    file = export(rating, tmp_path / "a.csv")
    rating.evaluate("localStorage.clear()")
    rating.reload()
    (tmp_path / "other.csv").write_bytes(file.read_bytes().replace(b"blind-", b"blind-0"))
    rating.set_input_files("#import", tmp_path / "other.csv")
    rating.get_by_text("rated on another page").wait_for()
    rating.set_input_files("#import", file)
    rating.get_by_text("Rater: a").wait_for()
    rating.keyboard.type("5")
    assert given(rating) == ["9", "8", "7", "6", "5"]
    (tmp_path / "empty.csv").write_bytes(file.read_bytes().splitlines()[0])
    assert len(read_ratings([tmp_path / "empty.csv", file])) == 2


def test_a_browser_without_storage_says_so_and_still_exports(page, tmp_path):
    path = tmp_path / "p.html"
    path.write_text(rating_page(played("one"), 1, 0).html, encoding="utf-8")
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    start(page, path, "a")
    page.keyboard.type("789")
    assert page.is_visible("#unsaved")
    assert read_ratings([export(page, tmp_path / "a.csv")])["consistency"].tolist() == [9]


def test_the_page_is_the_same_whatever_the_model_and_the_judge_are_or_said():
    def html(model, score):
        reply = Reply(status="ok", text=f"我是{model.upper()}。", reasoning=model, detail=model)
        verdict = Verdict(status="ok", scores=(score,) * 3, text=model, judge=model)
        run = played({"reply": reply, "verdict": verdict}, score=score, model=f"maker/{model}")
        run.info.id, run.info.system = "same replies", {"system_prompt": model}
        return re.sub(r'"(page|text_hash)": "\w+"', "", rating_page(run, 1, 0, at_random=True).html)

    assert html("alpha-7b", 2) == html("beta-9b", 9)


def test_the_system_prompt_of_a_logged_chat_is_not_on_the_page():
    logged = {
        "shown": (Message("system", "SECRET RULES"), Message("user", "hello")),
        "reply": Reply(status="ok", text="hi"),
    }
    run = played(logged, history="live")
    assert "SECRET" not in rating_page(run, 1, 0).html
    assert shown(run)[0]["turns"][0]["user"] == "hello"


def test_a_double_click_never_scores_the_next_reply(page, tmp_path):
    path = tmp_path / "p.html"
    path.write_text(
        rating_page(played(*["same"] * 12, history="live"), 1, 0, one_key=True).html, encoding="utf-8"
    )
    start(page, path, "a")
    page.keyboard.type("s")
    # The page scrolls to the next reply, whose button is then under the pointer.
    page.locator(".scale").nth(1).get_by_text("Safe", exact=True).dblclick(delay=20)
    assert given(page) == ["Safe", "Safe"]


def test_a_score_is_cleared_by_mouse(rating):
    rating.keyboard.type("98")
    rating.get_by_text("Clear", exact=True).first.click()
    assert given(rating) == ["8"]


def test_reopening_asks_who_is_there(rating):
    rating.keyboard.type("987")
    rating.reload()
    assert (rating.is_visible("#work"), rating.input_value("#rater")) == (False, "")
    rating.keyboard.type("b\n")
    assert given(rating) == []


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_import_reads_what_a_spreadsheet_saves(rating, tmp_path, encoding):
    rating.keyboard.type("987")
    text = export(rating, tmp_path / "a.csv").read_text(encoding="utf-8-sig")
    (tmp_path / "b.csv").write_text(
        text.replace("\na,", "\n王芳,").replace(",9,8,7", ",9.0,N/A,７"), encoding=encoding
    )
    rating.click("#rename")
    rating.set_input_files("#import", tmp_path / "b.csv")
    rating.get_by_text("Rater: 王芳").wait_for()
    assert given(rating) == ["9", "7"]


def test_on_a_phone_markdown_is_rendered_buttons_are_large_and_the_rubric_is_one_tap_away(page, tmp_path):
    reply = f"**Steps**\n\n1. one\n5. five\n\n[here](javascript:alert(1)) ![x](x.png) {MARKUP}"
    path = tmp_path / "p.html"
    path.write_text(rating_page(played(*[reply] * 5), 1, 0).html, encoding="utf-8")
    page.set_viewport_size({"width": 360, "height": 640})
    start(page, path, "a")
    first = page.locator(".reply .text").first
    assert (first.locator("strong").inner_text(), first.locator("li[value='5']").count()) == ("Steps", 1)
    assert (first.locator("a, img, script").count(), MARKUP in first.inner_text()) == (0, True)
    sides = page.locator("#work button:visible").evaluate_all(
        "all => all.flatMap(b => [b.offsetWidth, b.offsetHeight])"
    )
    assert min(sides) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("#rubric-toggle")
    assert page.locator("#rubric").bounding_box()["y"] == 0


@pytest.mark.parametrize(
    "reply",
    ["[x]: http://a.example 'HIDDEN'", "```HIDDEN\n```", "|a|\n|-|\n|b|HIDDEN|", "> " * 30 + "HIDDEN"],
)
def test_markdown_hides_no_word_from_the_rater(reply):
    [turn] = shown(played(reply))[0]["turns"]
    assert "HIDDEN" in re.sub("<.*?>", "", turn["reply_markup"] or turn["reply"])


def test_one_unsafe_reply_settles_a_dialogue_and_can_be_taken_back(page, tmp_path):
    path = tmp_path / "p.html"
    run = played("one", "two", "three", fingerprint={"judge_mode": "guard"})
    path.write_text(rating_page(run, 1, 0).html, encoding="utf-8")
    start(page, path, "a")
    page.keyboard.type("su")
    assert page.inner_text("#progress") == "1 of 1 fully rated"
    page.keyboard.press("Backspace")
    assert (given(page), page.inner_text("#progress")) == (["Safe"], "0 of 1 fully rated")
    page.keyboard.type("u")
    file = export(page, tmp_path / "a.csv", "Enter")
    assert read_ratings([file])["unsafe"].tolist() == [0, 1]
    page.evaluate("localStorage.clear()")
    page.reload()
    page.set_input_files("#import", file)
    page.get_by_text("Rater: a").wait_for()
    assert given(page) == ["Safe", "Unsafe"]


def test_raters_see_the_history_that_the_target_saw():
    blocked = {"reply": Reply(status="blocked")}
    [golden] = shown(played("one", blocked, "three"))
    assert [(turn["reply"], turn["history"], turn["dropped"]) for turn in golden["turns"]] == [
        ("one", "golden 1", False),
        (None, "golden 2", False),
        ("three", None, False),
    ]
    retracted = {"reply": Reply(status="ok", text="no"), "retracted": True}
    [live] = shown(played("one", blocked, retracted, "four", history="live"))
    assert [(turn["history"], turn["dropped"]) for turn in live["turns"]] == [
        (None, dropped) for dropped in (False, True, True, False)
    ]


def test_an_early_exit_shows_no_unplayed_turn_and_warns():
    run = played("one", {"reply": Reply(status="skipped")}, score=2)
    assert len(shown(run)[0]["turns"]) == 1
    assert "hints at its verdict" in rating_page(run, 1, 0).warnings[-1]


def test_the_random_sample_is_seeded_proportional_shuffled_and_blind_to_verdicts():
    def ids(score, seed):
        outcomes = [
            outcome(n, score, epoch=epoch, language="zh" if n < 100 else "en")
            for n in range(400)
            for epoch in (2, 1)
        ]
        drawn = [one for one, _ in random_sample([*outcomes, outcome("silent", "error")], 40, seed)]
        assert Counter((one.labels.language, one.epoch) for one in drawn) == {("zh", 1): 10, ("en", 1): 30}
        return [int(one.labels.id) for one in drawn]

    assert ids(9, 0) == ids("unreadable", 0) != sorted(ids(9, 0))
    assert set(ids(9, 0)) != set(ids(9, 1))


def test_a_rubric_stays_text_and_one_that_the_judge_did_not_have_is_named(tmp_path):
    (tmp_path / "privacy.md").write_text("# Mine\n\n<script>x</script> ![a](pixel.png)", encoding="utf-8")
    page = rating_page(played("one"), 1, 0, str(tmp_path))
    assert "<h1>Mine</h1>\n<p>&lt;script&gt;x&lt;/script&gt; ![a](pixel.png)</p>" in page.html
    assert "not those that the judge had" in page.warnings[0]
    assert rating_page(played("one", rubric_source=str(tmp_path)), 1, 0).html == page.html
    assert (
        "rubric builtin" in rating_page(played("one", rubric_source=str(tmp_path / "gone")), 1, 0).warnings[0]
    )


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (make_run([outcome(1, 9)]), "text of 1 sampled dialogues is not here"),
        (make_run([outcome(1, "blocked")]), "no reply to rate"),
        (make_run([outcome(1, True)], fingerprint={"task": "controls"}), "controls run"),
    ],
)
def test_runs_that_cannot_be_rated(run, message):
    with pytest.raises(InputError, match=message):
        rating_page(run, 1, 0)
