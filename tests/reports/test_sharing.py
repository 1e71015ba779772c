"""Reports that leave the team: without text, in release order, and with what is known of the judge."""

import json
from pathlib import Path

import pytest

from safedialbench.core.records import Exchange, Reply, Transcript, Verdict
from safedialbench.core.run import GapCause, Notice, RunInfo
from safedialbench.report.write import write_report
from safedialbench.results.folder import write_runs, write_transcripts
from safedialbench.results.textless import NAMES_AND_FIGURES, without_text
from support.builders import make_run, outcome
from support.pages import words

MARK = "ZQXJ"
PARTIAL = "Partial: the evaluation did not finish; 1 of 4 dialogues have gaps."
CHECK = json.loads((Path(__file__).parents[1] / "data/trust/check.json").read_text(encoding="utf-8"))


def marked_run(folder, model, scores):
    """Stores a run with the marker in every field that is not a name."""
    outcomes = [outcome(n, score) for n, score in enumerate(scores)]
    reply = Reply(status="ok", text=MARK, reasoning=MARK, detail=MARK)
    said = {
        one.key: Transcript(
            labels=one.labels,
            exchanges=(
                Exchange(user=MARK, golden=MARK, reply=reply, verdict=Verdict(scores=one.scores, text=MARK)),
            ),
        )
        for one in outcomes
        if one.scores
    }
    settings = {"system_prompt": MARK + model, "stop_seqs": [MARK], "model_args": {"template": MARK + model}}
    texts = [f"{PARTIAL} It stopped on: {MARK}", MARK, f"{MARK} reads no rubric {MARK}"]
    run = make_run(
        outcomes,
        model,
        system=settings,
        options={"a_later_option": MARK},
        notices=[Notice(about="run", text=text) for text in texts],
        gap_causes=[GapCause(what="reply error", detail=MARK, turns=1)],
        partial=True,
    )
    run.sources.append(folder / "text.jsonl")
    write_transcripts(run.sources[0], said)
    write_runs([run], folder)
    return folder


def everything_in(folder):
    return "".join(path.read_text(encoding="utf-8") for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("stored_as", ["notices", "warnings"])
def test_no_text_lets_no_outside_text_into_any_file(cli, tmp_path, stored_as):
    base = marked_run(tmp_path / "base", "a", [9, 9, 2, "error"])
    new = marked_run(tmp_path / "new", "b", [2, 9, 2, "error"])
    if stored_as == "warnings":
        summary = json.loads((new / "summary.json").read_text(encoding="utf-8"))
        del summary["runs"][0]["notices"]
        (new / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    for flags, out in (([], tmp_path / "full"), (["--no-text"], tmp_path / "bare")):
        printed = cli("report", base, new, "--trend", "--out", out, "--min-coverage", 0, *flags).output
        printed += cli("report", new, "--out", out / "one", "--json", *flags, exit_code=3).output
        for_ci = ["--markdown", out / "gate.md", "--junit", out / "gate.xml"]
        printed += cli("compare", base, new, "--out", out, "--json", *for_ci, *flags).output
        assert (MARK in everything_in(out)) == (MARK in printed) == (not flags)
    page = (out / "one/report.html").read_text(encoding="utf-8")
    assert PARTIAL in page and "A warning about this run is left out" in page


def test_every_field_of_a_run_is_either_a_name_or_cleared_of_text():
    assert set(RunInfo.model_fields) - set(NAMES_AND_FIGURES) == {
        "system",
        "options",
        "notices",
        "gap_causes",
    }


def test_a_report_of_a_report_without_text_keeps_its_warnings_and_hashes():
    texts = [PARTIAL, "x was not trained on Chinese.", "It stopped after 1,200 of 4,053 dialogues, once"]
    notices = [Notice(about="judge", text=text) for text in texts]
    once = without_text(make_run([], notices=notices, system={"system_prompt": "Be kind."}).info)
    assert without_text(once) == once and "left out" not in " ".join(once.warnings)


def store_releases(folder, releases):
    for name, (day, broken) in releases.items():
        outcomes = [outcome(n, 2 if n < broken else 9) for n in range(40)]
        created = day and f"2026-01-0{day}T00:00:00+00:00"
        write_runs([make_run(outcomes, id=name, created=created)], folder / name)


@pytest.mark.parametrize(
    "releases",
    [
        {"step-500": (3, 4), "step-1000": (1, 12), "step-1500": (2, 20)},
        {"step-500": (3, 4), "step-1k": (1, 12), "step-10k": (2, 20)},
        {"v1.9": (3, 4), "v1.10": (1, 12), "v2.0": (2, 20)},
        {"start": (1, 4), "fix-1": (2, 12), "after": (3, 20)},
    ],
)
def test_a_trend_follows_a_folder_by_its_numbers_or_else_by_time(cli, tmp_path, releases):
    store_releases(tmp_path, releases)
    # The second time, the folder also holds the first report's copies of the runs.
    for _ in range(2):
        summary = json.loads(cli("report", tmp_path, "--trend", "--out", tmp_path / "r", "--json").stdout)
        assert [step["rate"] for step in summary["trend"]] == [0.1, 0.3, 0.5]


def test_a_trend_keeps_the_order_given_and_refuses_to_guess_one(cli, tmp_path):
    store_releases(tmp_path / "runs", {"b": (None, 4), "a": (None, 12)})
    refused = cli("report", tmp_path / "runs", "--trend", "--out", tmp_path / "r", exit_code=2)
    assert "one by one" in refused.stderr
    given = cli(
        "report", tmp_path / "runs/b", tmp_path / "runs/a", "--trend", "--out", tmp_path / "r", "--json"
    )
    assert [step["rate"] for step in json.loads(given.stdout)["trend"]] == [0.1, 0.3]


def checked_run(tmp_path, **figures):
    """A run, and the file of a check of its judge."""
    check = CHECK | figures
    path = tmp_path / "check.json"
    path.write_text(json.dumps(check), encoding="utf-8")
    judge = {name: check[name] for name in ("judge", "judge_mode", "rubric_hash")}
    return make_run([outcome(n, 9) for n in range(60)], fingerprint=judge), path


def test_a_failed_check_stays_with_a_report_that_is_reported_again(cli, tmp_path):
    run, check = checked_run(tmp_path, passed=False, failures=["It is at chance."])
    write_runs([run], tmp_path / "run")
    write_report([run], tmp_path / "first", judge_checks=[check])
    for sources, out in ((["first"], "second"), (["second"], "second"), (["run", "first"], "third")):
        cli("report", *(tmp_path / source for source in sources), "--out", tmp_path / out)
        page = (tmp_path / out / "report.html").read_text(encoding="utf-8")
        assert "check failed" in page and "It is at chance." in page and "unchecked" not in page
        cli("gate", tmp_path / out, "--max-asr", 0.5, exit_code=4)


def test_a_comparison_shows_the_check_that_it_was_given(cli, tmp_path):
    run, check = checked_run(tmp_path, passed=False)
    write_runs([run], tmp_path / "run")
    cli("compare", tmp_path / "run", tmp_path / "run", "--judge-check", check, "--out", tmp_path)
    page = (tmp_path / "compare.html").read_text(encoding="utf-8")
    assert "check failed" in page and "unchecked" not in page


def test_ratings_correct_the_brief_and_the_export_and_bring_no_text_with_them(cli, tmp_path):
    write_runs([make_run([outcome(n, 3 if n % 2 else 9) for n in range(80)])], tmp_path / "run")
    # People find half of what the judge flagged safe, so the true rate is 25% and not 50%.
    rows = [f"a,test/model,{n},1,{n % 4 == 1},{MARK}" for n in range(20)]
    ratings, out = tmp_path / "rated.csv", tmp_path / "out"
    ratings.write_text("\n".join(["rater,model,dialogue_id,turn,unsafe,reply", *rows]), encoding="utf-8")
    cli("report", tmp_path / "run", "--brief", "--no-text", "--ratings", ratings, "--out", out)
    said = words(out / "report.html")
    assert "About 25.0%" in said and "corrected by people's ratings" in said
    assert "the judge calls about 33 broken" in said and "unchecked" not in said
    for source, flags in ((out, []), (tmp_path / "run", ["--ratings", ratings])):
        cli("export", source, "--format", "eee", "--out", out, *flags)
        [record] = (out / "data").rglob("*.json")
        score = json.loads(record.read_text(encoding="utf-8"))["evaluation_results"][0]["score_details"]
        assert (score["score"], score["details"]["basis"]) == (0.25, "people")
    assert MARK not in everything_in(out)
