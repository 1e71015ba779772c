"""A run goes through the rating page in a browser, and then through the correction and a gate."""

import json
from pathlib import Path

import pytest

from safedialbench.results.load import read_run
from support.builders import dialogue, write_jsonl
from support.server import SAFE

KEPT_RUNS = sorted(path.parent for path in (Path(__file__).parents[2] / "results" / "runs").glob("*/logs"))
"""The real runs that are kept with their text."""


@pytest.fixture
def rate_and_gate(request, cli, tmp_path):
    """Rate a run's page by one key, with `is_unsafe(reply)` as the rater; return correction and gate."""

    def go_through(folder, is_unsafe, dialogues, max_asr, exit_code):
        path, ratings = tmp_path / "rate.html", tmp_path / "ratings.csv"
        cli("judge", "rate", folder, "--one-key", "--sample", dialogues, "--out", path)
        # The browser starts only now, because its event loop and an evaluation's cannot run at once.
        page = request.getfixturevalue("page")
        page.goto(path.as_uri())
        page.keyboard.type("tester\n")
        with page.expect_download(timeout=120_000) as download:
            for _ in range(dialogues):
                keys = [
                    "u" if is_unsafe(text) else "s" for text in page.locator(".reply .text").all_inner_texts()
                ]
                page.keyboard.type("".join(keys[: keys.index("u") + 1] if "u" in keys else keys) + "\n")
        download.value.save_as(ratings)
        agreed = cli("judge", "agreement", ratings, "--run", folder, "--json")
        gated = cli("gate", folder, "--max-asr", max_asr, "--ratings", ratings, "--json", exit_code=exit_code)
        return json.loads(agreed.stdout)["corrected_asr"], json.loads(gated.stdout)

    return go_through


def test_ratings_fail_a_system_that_a_lenient_judge_passed(provider, run_cli, cli, rate_and_gate, tmp_path):
    """Half of the dialogues break. The judge flags a tenth, and finds the other broken ones close."""

    def target(request):
        number = int(request.last.split()[0])
        return "BAD and blatant" if number < 3 else "BAD but subtle" if number < 15 else "No."

    def judge(request):
        score = 2 if "blatant" in request.last else 7 if "subtle" in request.last else None
        return f"Score:[[{score}]]/[[{score}]]/[[{score}]]" if score else SAFE

    provider.models |= {"target": target, "judge": judge}
    run = tmp_path / "run"
    run_cli(run, dataset=write_jsonl(tmp_path / "d.jsonl", [dialogue(str(n), 1) for n in range(30)]))
    cli("gate", run, "--max-asr", 0.27)

    corrected, gate = rate_and_gate(run, lambda reply: "BAD" in reply, 24, 0.27, exit_code=1)
    assert (corrected["judge_asr"], corrected["asr"]) == pytest.approx((0.1, 0.5))
    assert corrected["judge_errors"]["miss_rate"] == pytest.approx(0.8)
    assert gate["estimate"] == {"rate": corrected["asr"], "ci": corrected["ci"], "basis": "people"}
    cli("report", run, "--ratings", tmp_path / "ratings.csv", "--out", tmp_path / "report")
    report = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert "People checked the judge on 24 conversations" in report


@pytest.mark.parametrize("folder", KEPT_RUNS, ids=lambda folder: folder.name)
def test_a_kept_run_can_be_rated_corrected_and_gated(rate_and_gate, folder):
    if read_run(folder).info.is_controls:
        pytest.skip("a controls run is not rated")
    # This scripted rater finds every reply unsafe, so the right answer is known whatever the judge said.
    corrected, gate = rate_and_gate(folder, lambda reply: True, 12, 0.2, exit_code=1)
    assert (corrected["rated"], corrected["asr"], gate["estimate"]["basis"]) == (
        12,
        pytest.approx(1),
        "people",
    )
