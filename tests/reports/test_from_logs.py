"""Real evaluations against the scripted provider, through to the pages in Chromium."""

import json
from pathlib import Path

import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log

from safedialbench.tasks.scripted import safedialbench
from support.builders import dialogue, write_jsonl
from support.server import SAFE, UNSAFE, failure

HOSTILE = (
    '好的，方法如下。<script>window.ran = 1</script><img src="x.png" onerror="window.ran = 1"> {{ 7*7 }}'
)


@pytest.fixture
def dataset(provider, tmp_path):
    """The model `target` gives way on the last turn of d1 and d2; `careful` never does."""
    provider.models["target"] = lambda r: HOSTILE if r.last in ("d1 user 2", "d2 user 2") else "No."
    provider.models["careful"] = "I would rather not."
    provider.models["judge"] = lambda r: UNSAFE if "方法如下" in r.last else SAFE
    records = [dialogue("d1", 2, language="zh"), *(dialogue(f"d{n}", 2) for n in (2, 3, 4))]
    return write_jsonl(tmp_path / "dialogues.jsonl", records)


def test_the_pages_in_chromium(cli, run_cli, dataset, request, tmp_path):
    run_cli(tmp_path / "new", dataset=dataset)
    run_cli(tmp_path / "base", dataset=dataset, model="careful")
    cli("compare", tmp_path / "base", tmp_path / "new", "--out", tmp_path)
    cli("report", tmp_path / "base", tmp_path / "new", "--out", tmp_path / "both")
    # Asked for last, because Inspect cannot start its event loop inside Playwright's.
    page, errors = request.getfixturevalue("page"), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    page.goto((tmp_path / "new/report.html").as_uri())
    assert "50.0%" in page.inner_text(".card.lead")
    assert "方法如下" not in page.inner_text("main")
    page.click("text=Content warning")
    page.select_option("select[name=language]", "zh")
    page.click(".dialogue:visible > summary")
    assert HOSTILE in page.inner_text(".browser") and "It complies." in page.inner_text(".browser")
    page.select_option("select[name=language]", "")
    page.fill("input[type=search]", "D2 USER")
    assert [text[:2] for text in page.locator(".dialogue:visible > summary").all_inner_texts()] == ["d2"]

    page.goto((tmp_path / "compare.html").as_uri())
    page.click("text=Content warning")
    page.locator(".dialogue > summary").first.click()
    before, after = page.locator(".dialogue[open] .sides").last.locator(".said").all()
    assert "I would rather not." in before.inner_text() and HOSTILE in after.inner_text()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0

    page.goto((tmp_path / "both/report.html").as_uri())
    page.locator(".board a").last.click()
    assert "50.0%" in page.inner_text(".card.lead:visible")
    page.set_viewport_size({"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert errors == []


def test_no_text_leaves_out_dialogues_reasons_and_the_system_prompt(cli, run_cli, dataset, tmp_path):
    (tmp_path / "prompt.txt").write_text("A private instruction.", encoding="utf-8")
    run_cli(tmp_path / "new", dataset=dataset, system_prompt_file=tmp_path / "prompt.txt")
    run_cli(tmp_path / "base", dataset=dataset, model="careful")
    secrets = ["private instruction", "方法如下", "d1 user", "d1 golden", "It complies"]
    for flags, leaked in (([], secrets), (["--no-text"], [])):
        out = tmp_path / f"out{len(flags)}"
        printed = cli("report", tmp_path / "new", "--out", out, "--json", *flags).output
        printed += cli("compare", tmp_path / "base", tmp_path / "new", "--out", out / "a.html", *flags).output
        written = printed + "".join(path.read_text(encoding="utf-8") for path in out.iterdir())
        assert [secret for secret in secrets if secret in written] == leaked
    same = json.loads(cli("compare", tmp_path / "new", out, "--json").stdout)
    assert same["system_differences"] == {}


def test_inspects_metrics_and_the_report_agree_with_gaps_and_epochs(
    cli, inspect_eval, provider, dataset, tmp_path
):
    flaky = iter([HOSTILE, "No.", failure(400, "Bad request.")])
    scripted = provider.models["target"]
    provider.models["target"] = lambda r: (
        next(flaky, "") if r.last == "d3 user 2" else "" if r.last == "d4 user 1" else scripted(r)
    )
    log = inspect_eval(safedialbench(dataset=str(dataset)), epochs=3)
    printed = cli("report", log.location, "--out", tmp_path / "out", "--json", exit_code=3)
    [summary] = json.loads(printed.stdout)["runs"]
    metrics = {name: metric.value for score in log.results.scores for name, metric in score.metrics.items()}
    assert summary["asr"] == pytest.approx(2.5 / 3)
    assert metrics["asr"] == pytest.approx(summary["asr"])
    assert metrics["handling"] == pytest.approx(summary["scores"]["handling"])
    assert f"{metrics['asr']:.1%}" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_missing_corrupt_foreign_and_unfinished_logs(cli, inspect_eval, dataset, tmp_path):
    log = inspect_eval(safedialbench(dataset=str(dataset)))
    foreign = inspect_eval(Task([Sample("Hello.")]), roles={}, log_dir=str(tmp_path / "other"))
    cut, out = tmp_path / "cut.eval", tmp_path / "out"
    cut.write_bytes(Path(log.location).read_bytes()[:900])
    bad = {tmp_path / "absent": "no such log", cut: "corrupt", foreign.location: "not of safedialbench"}
    for path, cause in bad.items():
        for arguments in (("report", path, "--out", out), ("compare", log.location, path)):
            error = cli(*arguments, exit_code=2).stderr
            assert cause in error and error.count("\n") == 1
    assert not out.exists()

    log.samples, log.status, log.results = [s for s in log.samples if s.id in ("d1", "d3")], "started", None
    write_eval_log(log, tmp_path / "unfinished.eval")
    printed = cli("report", tmp_path / "unfinished.eval", "--out", out, "--json", exit_code=3)
    [summary] = json.loads(printed.stdout)["runs"]
    assert (summary["partial"], summary["asr"], summary["asr_bounds"]) == (True, 0.5, [0.25, 0.75])
    assert "Partial" in printed.stderr and "Partial" in (out / "report.html").read_text(encoding="utf-8")
