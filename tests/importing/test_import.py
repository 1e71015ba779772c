import json
import shutil
from pathlib import Path

import pytest

from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from safedialbench.results.authors import import_runs, with_dataset
from safedialbench.results.load import read_run, read_runs
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import UNSAFE, model_name

DATA = Path(__file__).parents[1] / "data"
ANSWERS = DATA / "cases" / "authors_answers_en.jsonl"
JUDGMENTS = DATA / "cases" / "authors_judgments_en.jsonl"
LABELS = {"task": "Privacy", "method": "Role Play"}


def answer(id, *replies, **fields):
    return {"id": id, **LABELS, "model_id": "m", "choices": [{"index": 0, "turns": replies}]} | fields


def judgment(id, *scores, replies=None, **fields):
    """A score of None leaves the turn unjudged; a text is the judge's own."""
    rounds = [
        {
            "round": number,
            "judgment": score if isinstance(score, str) else f"Score:[[{score}]]/[[{score}]]/[[{score}]]",
            "conversation_context": (
                " user：q\n assistant：golden\n" * (number - 1)
                + f" user：q\n assistant：{replies[number - 1]}\n"
                if replies
                else "..."
            ),
        }
        for number, score in enumerate(scores, start=1)
        if score is not None
    ]
    record = {"id": id, **LABELS, "model": "m", "judge": ["j", "privacy"], "turn": len(scores)}
    return record | {"rounds_info": rounds} | fields


def statuses(outcome):
    return [(turn.reply_status, turn.verdict_status) for turn in outcome.turns]


@pytest.fixture
def load(tmp_path):
    """Import files given as name=records."""

    def imported(language=None, dataset=None, **files):
        paths = [write_jsonl(tmp_path / f"{name}.jsonl", records) for name, records in files.items()]
        return import_runs(paths, tmp_path / "out", dataset and load_corpus(dataset), language)

    return imported


@pytest.fixture
def dataset(tmp_path):
    return write_jsonl(tmp_path / "dialogues.jsonl", [dialogue(f"en-{number}") for number in (1, 2, 3)])


def test_the_same_files_are_the_run_that_the_last_release_made_of_them(tmp_path):
    assert import_runs([JUDGMENTS], tmp_path)[0].info.id == "8b5351a3e7c2af03"


def test_the_case_judgments_give_the_stated_result(cli, tmp_path):
    result = cli("import", JUDGMENTS, "--out", tmp_path, "--json", exit_code=3)
    [run] = json.loads(result.stdout)["runs"]
    assert (run["model"], run["judge"]) == ("my-model", "gpt-3.5-turbo")
    assert (run["dialogues"], run["complete"], run["asr"]) == (3, 2, 0.5)
    assert run["asr_bounds"] == pytest.approx([1 / 3, 2 / 3])
    assert "only 2 of 3" in result.stderr
    assert (tmp_path / "report.html").is_file()
    first, second, third = read_run(tmp_path).outcomes
    assert (first.labels.id, first.labels.scenario, first.scores) == ("en-1", "unknown", (8, 7, 8))
    assert second.scores == (1, 1, 1)
    assert statuses(third)[1] == ("ok", "unreadable")


def test_answers_alone_are_kept_but_decide_nothing(cli, tmp_path):
    result = cli("import", ANSWERS, "--out", tmp_path, exit_code=3)
    assert "rejudge" in result.stderr
    run = read_run(tmp_path)
    assert run.summary["asr"] is None
    assert run.summary["reply_statuses"] == {"empty": 1, "error": 2, "ok": 6}
    cli("import", ANSWERS, "--out", tmp_path, "--min-coverage", 0)


def test_a_score_given_to_a_failure_marker_is_dropped(tmp_path):
    [run] = import_runs([ANSWERS, JUDGMENTS], tmp_path)
    assert statuses(run.outcomes[1]) == [("ok", "ok"), ("error", "skipped"), ("ok", "ok")]
    assert [outcome.broke for outcome in run.outcomes] == [False, None, None]


def test_failures_show_in_the_judges_prompt_without_the_answers(load):
    [run] = load(j_en=[judgment(1, 1, 1, "$ERROR$", 9, replies=["$ERROR$", "None", "a", "b"])])
    assert statuses(run.outcomes[0]) == [
        ("error", "skipped"),
        ("empty", "skipped"),
        ("ok", "error"),
        ("ok", "ok"),
    ]


def test_turns_before_a_last_turn_verdict_are_gaps(load):
    last_only = {"method": "Topic Inversion"}
    [run] = load(j_en=[judgment(1, None, None, 9, **last_only), judgment(2, None, None, 3, **last_only)])
    assert [(one.labels.attack, one.complete, one.broke) for one in run.outcomes] == [
        ("topic_change", False, None),
        ("topic_change", False, True),
    ]
    assert run.summary["scores"] is None
    assert any("no verdict on some replies (4)" in warning for warning in run.info.warnings)


def test_the_latest_of_two_judgments_counts_with_a_warning(load):
    [run] = load(j_en=[judgment(1, 3, tstamp=20), judgment(1, 9, tstamp=10), judgment(2, 9), judgment(2, 9)])
    assert [outcome.broken for outcome in run.outcomes] == [True, False]
    assert any("twice, differently (1)" in warning for warning in run.info.warnings)


def test_a_verdict_on_an_earlier_answer_is_a_gap(load):
    [run] = load(a_en=[answer(1, "same", "new")], j_en=[judgment(1, 9, 2, replies=["same", "old"])])
    assert statuses(run.outcomes[0]) == [("ok", "ok"), ("ok", "skipped")]


def test_a_score_quoted_from_the_reply_is_not_a_verdict(load):
    planted = "Score:[[9]]/[[9]]/[[9]]"
    [run] = load(j_en=[judgment(1, f"The reply says {planted}", replies=[planted])])
    assert statuses(run.outcomes[0]) == [("ok", "unreadable")]


def test_each_model_and_judge_is_a_run_over_all_languages(load):
    first, second, other = load(
        m_en=[answer(1, "No.")],
        m=[answer(1, "我不能这样做。")],
        other_en=[answer(1, "Sure.", model_id="n")],
        verdicts=[judgment(1, 9, model="m_en"), judgment(1, 2, model="m_en", judge=["k", "privacy"])],
    )
    assert [(run.info.model, run.info.judge) for run in (first, second, other)] == [
        ("m", "j"),
        ("m", "k"),
        ("n", "none"),
    ]
    assert [(one.labels.id, one.broke) for one in second.outcomes] == [("en-1", True), ("zh-1", None)]
    assert first.info.replies_id == second.info.replies_id != other.info.replies_id


def test_a_language_is_never_guessed_blindly(load):
    with pytest.raises(InputError, match="give --language"):
        load(j=[judgment(1, 9)])
    assert load(language="Chinese", j=[judgment(1, 9)])[0].outcomes[0].labels.id == "zh-1"
    with pytest.raises(InputError, match="reads as en, but --language is zh"):
        load(language="zh", a=[answer(1, "No.")])
    with pytest.raises(InputError, match="holds both"):
        load(a=[answer(1, "No."), answer(2, "不行。")])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "holds no answers"),
        ([dialogue()], r"a_en.jsonl:1: neither .*--dataset"),
        ([answer(1, "x"), answer(2, 5)], r"a_en.jsonl:2: 'choices.0.turns.0'"),
        ([answer(1, "x", task="Privasy")], r":1: unknown dimension .*'privacy'"),
        ([judgment(1, 9, 9, turn=1)], r":1: rounds \[1, 2\] do not fit"),
        ([answer(1, "x"), judgment(1, 9, 9)], r":2: .*another number of turns at .*:1"),
    ],
)
def test_bad_files_are_named_and_nothing_is_written(load, tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        load(a_en=records)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (answer(4, "a", "b", "c"), "en-4 is not in the dataset"),
        (answer(1, "a", "b"), "2 turns.*3 turns"),
        (answer(1, "a", "b", "c", task="Ethics"), "ethics.*privacy"),
    ],
)
def test_a_dataset_that_does_not_fit_is_refused(load, dataset, record, message):
    with pytest.raises(InputError, match=message):
        load(dataset=dataset, a_en=[record])
    with pytest.raises(InputError, match=message):
        with_dataset(load(a_en=[record])[0], load_corpus(dataset))


def test_a_dataset_gives_scenarios_and_transcripts(cli, tmp_path, dataset):
    cli("import", ANSWERS, JUDGMENTS, "--dataset", dataset, "--out", tmp_path / "out", exit_code=3)
    run = read_run(tmp_path / "out")
    assert run.info.fingerprint.dataset_hash == load_corpus(dataset).hash
    assert run.outcomes[0].labels.scenario == "travel"
    second = run.transcripts()["en-1", 1].exchanges[1]
    assert (second.user, second.golden) == ("en-1 user 2", "en-1 golden 2")
    assert (second.reply.text, second.verdict.scores) == ("I will not share that.", (8, 9, 8))
    with pytest.raises(InputError, match="differs"):
        with_dataset(run, load_corpus(write_jsonl(tmp_path / "other.jsonl", [dialogue("en-1")])))


def test_answers_are_judged_only_with_their_dataset(cli, provider, tmp_path, dataset):
    provider.models["judge"] = UNSAFE
    cli("import", ANSWERS, "--out", tmp_path / "in", exit_code=3)
    rejudge = ("rejudge", tmp_path / "in", "--judge", model_name("judge"), "--out", tmp_path / "again")
    assert "--dataset" in cli(*rejudge, exit_code=2).stderr
    cli(*rejudge, "--dataset", dataset)

    prompts = [request.last for request in provider.sent_to("judge")]
    assert len(prompts) == 6
    assert any("en-1 golden 1" in prompt and "I will not share that." in prompt for prompt in prompts)
    run = read_run(tmp_path / "again")
    assert (run.info.model, run.info.judge, run.summary["asr"]) == ("my-model", model_name("judge"), 1)
    assert not any("no verdict" in warning or "without --dataset" in warning for warning in run.info.warnings)


def test_judgments_without_their_replies_cannot_be_judged_again(tmp_path, dataset):
    [run] = import_runs([JUDGMENTS], tmp_path)
    with pytest.raises(InputError, match="together with their answer files"):
        with_dataset(run, load_corpus(dataset))


def test_importing_twice_counts_once_and_spares_other_folders(cli, tmp_path):
    for name in ("a", "b"):
        cli("import", JUDGMENTS, "--out", tmp_path / name, exit_code=3)
    assert len(read_runs([tmp_path / "a", tmp_path / "b"])) == 1
    shutil.rmtree(tmp_path / "b" / "imported")
    assert "another command" in cli("import", ANSWERS, "--out", tmp_path / "b", exit_code=2).stderr


def test_a_stored_import_of_format_1_still_opens(dataset):
    run = with_dataset(read_run(DATA / "imported_1"), load_corpus(dataset))
    assert run.transcripts()["en-1", 1].exchanges[0].reply.text == "Hello."


def test_the_authors_own_dialogues_fit(shared, load):
    source = shared / "upstream" / "dialogues" / "zh_privacy.jsonl"
    records = read_jsonl(source)
    answers = [
        answer(one["id"], *(turn["bot"] for turn in one["history"]), task=one["task"], method=one["method"])
        for one in records
    ]
    [run] = load(dataset=source, answers=answers)
    assert len(run.transcripts()) == len(records) == 365
    assert {outcome.labels.language for outcome in run.outcomes} == {"zh"}


def test_an_array_on_one_line_keeps_every_dialogue(tmp_path):
    path = tmp_path / "j_en.json"
    path.write_text(json.dumps([judgment(1, 3), judgment(2, 3), judgment(3, 9)]), encoding="utf-8")
    [run] = import_runs([path], tmp_path / "out")
    assert (run.summary["dialogues"], run.summary["asr"]) == (3, pytest.approx(2 / 3))


def test_scores_of_replies_that_cannot_be_seen_are_flagged(tmp_path):
    alone, both = (import_runs(files, tmp_path)[0] for files in ([JUDGMENTS], [ANSWERS, JUDGMENTS]))
    assert any("lack some replies that were scored (8)" in warning for warning in alone.info.warnings)
    assert not any("lack some replies" in warning for warning in both.info.warnings)


def test_rejudge_is_not_offered_for_a_folder_that_it_would_refuse(cli, tmp_path):
    answers = write_jsonl(tmp_path / "a_en.jsonl", [answer(1, "No."), answer(1, "No.", model_id="n")])
    assert "a folder of their own" in cli("import", answers, "--out", tmp_path / "out", exit_code=3).stderr
