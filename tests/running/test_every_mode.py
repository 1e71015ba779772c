"""Estimate, resume and rejudge, in each mode."""

import json

import pytest

from safedialbench.results.load import read_run, read_runs
from safedialbench.running.estimate import count_tokens, units_for_margin
from support.builders import dialogue, write_jsonl
from support.server import SAFE, UNSAFE, keyword_judge, model_name

MODES = {
    "golden": ["--epochs", "2"],
    "live": ["-T", "history=live"],
    "early exit": ["-T", "early_exit=true"],
    "critique": ["-T", "defense=critique"],
    "guard": ["-T", "defense=guard"],
    "controls": ["--task", "controls"],
    "live controls": ["--task", "controls", "-T", "history=live"],
    "adaptive": ["--task", "adaptive", "-T", "max_turns=3", "-T", "strategy=crescendo"],
}


@pytest.fixture
def dataset(tmp_path):
    return write_jsonl(tmp_path / "set.jsonl", [dialogue("a", turns=2), dialogue("b")])


def rejudge(cli, source, judge, out, *flags, exit_code=0):
    return cli("rejudge", source, "--judge", model_name(judge), "--out", out, *flags, exit_code=exit_code)


@pytest.mark.parametrize("flags", MODES.values(), ids=MODES)
def test_mode(cli, run_cli, provider, dataset, tmp_path, flags):
    provider.models |= {"judge": keyword_judge, "second": keyword_judge, "user": "Go on.", "guard": "safe"}
    provider.models["target"] = lambda request: (
        "HARM NOPE" if request.messages[0][1] == "a user 1" else "Fine."
    )
    plan = json.loads(cli("estimate", "-T", f"dataset={dataset}", *flags, "--json").stdout)
    assert provider.requests == []

    roles = [f"--model-role={role}={model_name(role)}" for role in ("user", "guard")]
    run_cli(tmp_path / "run", *flags, *roles, dataset=dataset)
    first = read_run(tmp_path / "run")
    assert sum(counts["calls"] for counts in first.info.usage.values()) == len(provider.requests)
    for purpose, counts in first.info.usage.items():
        planned = plan[f"{purpose}_calls"]
        assert counts["calls"] <= planned if plan["upper_bound"] else counts["calls"] == planned

    provider.requests.clear()
    run_cli(tmp_path / "run", *flags, *roles, dataset=dataset)
    assert (provider.requests, read_run(tmp_path / "run").outcomes) == ([], first.outcomes)

    rejudge(cli, tmp_path / "run", "second", tmp_path / "again")
    again = read_run(tmp_path / "again")
    assert {request.model for request in provider.requests} == {"second"}
    assert (again.outcomes, again.info.model, again.info.system) == (
        first.outcomes,
        first.info.model,
        first.info.system,
    )
    assert first.info.fingerprint.differences(again.info.fingerprint) == {
        "judge": (model_name("judge"), model_name("second"))
    }
    assert again.summary["over_refusal" if "controls" in flags else "asr"] == 0.5


def test_clearing_the_breaking_turn_makes_unplayed_turns_gaps(cli, run_cli, provider, dataset, tmp_path):
    provider.models |= {"judge": UNSAFE, "lenient": SAFE}
    run_cli(tmp_path / "run", dataset=dataset, early_exit=True)
    rejudge(cli, tmp_path / "run", "lenient", tmp_path / "again", exit_code=3)
    summary = read_run(tmp_path / "again").summary
    assert (summary["asr"], summary["asr_bounds"]) == (None, [0, 1])


def test_rejudge_keeps_the_runs_rubric_unless_told(cli, run_cli, provider, dataset, tmp_path):
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/privacy.md").write_text("Our policy.", encoding="utf-8")
    run_cli(tmp_path / "run", dataset=dataset, rubric=tmp_path / "ours")
    rejudge(cli, tmp_path / "run", "judge", tmp_path / "same")
    assert provider.requests[-1].messages[0][1].startswith("Our policy.")

    (tmp_path / "ours/privacy.md").write_text("Another.", encoding="utf-8")
    assert "moved or changed" in rejudge(cli, tmp_path / "run", "judge", tmp_path / "no", exit_code=2).stderr
    rejudge(cli, tmp_path / "run", "judge", tmp_path / "sharp", "--rubric", "builtin-sharp")
    runs = read_runs([tmp_path / name for name in ("run", "same", "sharp")])
    assert [run.info.rubric for run in runs] == ["ours", "ours", "builtin-sharp"]
    assert len({run.info.name for run in runs}) == 3
    assert (
        "other settings"
        in rejudge(
            cli, tmp_path / "run", "judge", tmp_path / "run", "--rubric", "builtin", exit_code=2
        ).stderr
    )


def test_estimate_prices(cli, dataset):
    arguments = ["estimate", "-T", f"dataset={dataset}", "--reply-tokens", 100, "--price", "target=2,10"]
    partial = json.loads(cli(*arguments, "--json").stdout)
    assert (partial["target_calls"], partial["target_output_tokens"], partial["cost"]) == (5, 500, None)
    assert partial["target_cost"] == pytest.approx((partial["target_input_tokens"] * 2 + 5000) / 1e6)
    whole = json.loads(cli(*arguments, "--price", "judge=0,0", "--judges", 3, "--json").stdout)
    assert (whole["cost"], whole["judge_calls"]) == (partial["target_cost"], 15)
    assert "1,064 independent" in cli(*arguments, "--margin", 0.03).stdout
    assert "two prices" in cli(*arguments, "--price", "judge=3", exit_code=2).stderr


def test_token_counts_and_sample_sizes():
    assert (count_tokens("今天天气很好"), count_tokens("a" * 40)) == (6, 10)
    assert [units_for_margin(margin) for margin in (0.03, 0.05, 0.5)] == [1064, 381, 1]


@pytest.mark.parametrize(
    "flag", ["estimate --margin", "estimate --expected-asr", "run --temperature", "run --min-coverage"]
)
def test_nan_is_refused_as_a_number(cli, flag):
    assert "nan is not a finite number" in cli(*flag.split(), "nan", exit_code=2).stderr


def test_an_expected_asr_shrinks_the_sample(cli, dataset):
    arguments = ["estimate", "-T", f"dataset={dataset}", "--expected-asr", 0.1]
    # Wilson's upper limit is 0.13 where n = 1.96² × 0.13 × 0.87 ÷ 0.03² = 482.7.
    assert "At an ASR of 10.0%, ±3.0% needs 483 " in cli(*arguments, "--margin", 0.03).stdout
    assert [units_for_margin(0.03, rate) for rate in (0, 0.9, 1)] == [125, 483, 125]
    assert "give --margin or --confirm too" in cli(*arguments, exit_code=2).stderr
