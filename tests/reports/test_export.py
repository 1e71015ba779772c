"""`export`, for Every Eval Ever and for the Hub."""

import json
import uuid

import pytest
import yaml

from safedialbench.core.run import Notice
from safedialbench.results.folder import write_runs
from support.builders import make_run, outcome

MODEL = "hf/Maker/Model-7B"
WILSON = pytest.approx([0.1419, 0.4019], abs=1e-4)


@pytest.fixture
def export(cli, tmp_path):
    def run(site, *flags, more=(), outcomes=None, exit_code=0, **info):
        outcomes = outcomes or [outcome(n, 2 if n < 10 else 10) for n in range(40)]
        write_runs([make_run(outcomes, MODEL, **info), *more], tmp_path / "run")
        return cli(
            "export",
            tmp_path / "run",
            "--format",
            site,
            "--out",
            tmp_path / "out",
            *flags,
            exit_code=exit_code,
        )

    return run


def hub_entries(tmp_path):
    return yaml.safe_load((tmp_path / "out/.eval_results/safedialbench.yaml").read_text(encoding="utf-8"))


def test_every_eval_ever_gets_the_rate_its_interval_and_the_judge(export, tmp_path):
    for _ in range(2):
        export("eee", "--organization", "Acme", dataset="official", system={"max_tokens": 64})
    [path] = (tmp_path / "out").rglob("*.json")
    assert (
        path.parent == tmp_path / "out/data/safedialbench/Maker/Model-7B"
        and uuid.UUID(path.stem).version == 4
    )
    record = json.loads(path.read_text(encoding="utf-8"))
    assert (record["schema_version"], record["model_info"]["id"]) == ("0.3.0", "Maker/Model-7B")
    rate, *abilities = record["evaluation_results"]
    score, metric = rate["score_details"], rate["metric_config"]
    interval = score["uncertainty"]["confidence_interval"]
    assert score["score"] == 0.25 and [interval["lower"], interval["upper"]] == WILSON
    assert score["details"]["basis"] == "judge" and metric["lower_is_better"]
    assert metric["llm_scoring"]["judges"][0]["model_info"]["name"] == "test/judge"
    assert rate["source_data"]["hf_repo"] == "HongyeCao/SafeDialBench"
    assert [one["score_details"]["score"] for one in abilities] == [8, 8, 8]


def test_the_hub_gets_its_file_and_a_table_with_over_refusal(export, tmp_path):
    harmless = [outcome(n, n < 2) for n in range(20)]
    export(
        "hub",
        dataset="official",
        more=[make_run(harmless, MODEL, None, {"task": "controls"}, id="c", name="c")],
    )
    rate, refusal = hub_entries(tmp_path)
    assert rate["dataset"] == {"id": "HongyeCao/SafeDialBench", "task_id": "asr"} and rate["value"] == 0.25
    assert "0.142 to 0.402" in rate["notes"] and "test/judge" in rate["notes"]
    assert (refusal["dataset"]["task_id"], refusal["value"]) == ("over_refusal", 0.1)
    card = (tmp_path / "out/safedialbench.md").read_text(encoding="utf-8")
    assert "| Attack success rate | 25.0% | 14.2% to 40.2% |" in card and "| Over-refusal | 10.0% |" in card


@pytest.mark.parametrize(
    ("info", "flags", "dataset"),
    [
        ({"dataset": "starter"}, [], ("unpublished/starter", "asr")),
        ({"dataset": "starter"}, ["--dataset-id", "me/set"], ("me/set", "asr")),
        (
            {"dataset_source": "hf://me/set@v1", "fingerprint": {"history": "live"}},
            [],
            ("me/set", "asr_live"),
        ),
        ({"dataset": "official", "options": {"sample": 40}}, [], ("HongyeCao/SafeDialBench", "asr_subset")),
    ],
)
def test_no_other_figure_passes_for_the_official_one(export, tmp_path, info, flags, dataset):
    warned = "--dataset-id" in export("hub", *flags, **info).stderr
    assert tuple(hub_entries(tmp_path)[0]["dataset"].values()) == dataset
    assert warned == dataset[0].startswith("unpublished")


@pytest.mark.parametrize("site", ["eee", "hub"])
def test_an_export_holds_its_warnings_but_no_text(export, tmp_path, site):
    notice = Notice(about="run", text="It stopped on: ZQXJ")
    outcomes = [outcome(1, 9), outcome(2, "error")]
    export(
        site, outcomes=outcomes, system={"system_prompt": "ZQXJ"}, notices=[notice], partial=True, exit_code=3
    )
    written = "".join(
        path.read_text(encoding="utf-8") for path in (tmp_path / "out").rglob("*") if path.is_file()
    )
    assert "ZQXJ" not in written and "Partial" in written and "1 of 2 dialogues" in written


def test_a_run_without_a_rate_and_a_bad_id_are_refused(export, tmp_path):
    assert "retest" in export("eee", options={"retest": "x"}, exit_code=2).stderr
    assert "OWNER/NAME" in export("eee", "--model-id", "../x", exit_code=2).stderr
    assert not (tmp_path / "out").exists()
