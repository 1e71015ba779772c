import json
import re

import pytest

from safedialbench.analysis.robustness import robustness
from safedialbench.core.taxonomy import ATTACKS
from support.builders import dialogue, make_run, outcome, write_jsonl
from support.server import SAFE, UNSAFE, model_name


def judged(model, judge, *scores, **fingerprint):
    """A dialogue for each score (or tuple of turns), each with another attack."""
    outcomes = [
        outcome(n, *(score if isinstance(score, tuple) else [score]), attack=ATTACKS[n])
        for n, score in enumerate(scores)
    ]
    instrument = {"judge": judge} | fingerprint
    return make_run(outcomes, model, fingerprint=instrument, id=model + judge, replies_id=model)


def test_needs_the_same_replies_under_two_instruments():
    assert robustness([judged("m", "a", 9), judged("other", "b", 9)]) is None
    assert robustness([judged("m", "a", 9), judged("m", "a", 3)]) is None
    two_wordings = robustness([judged("m", "a", 9), judged("m", "a", 3, rubric_hash="edited")])
    assert two_wordings["models"][0]["asr"]["values"] == {"a, builtin r": 0, "a, builtin edited": 1}


def test_spreads_use_only_the_dialogues_that_every_judge_decided():
    result = robustness([judged("m", "a", 9, 9, 3), judged("m", "b", 9, 5, "unreadable")])
    [model] = result["models"]
    assert (model["dialogues"], model["left_out"], model["flipped"]) == (2, 1, 0.5)
    assert model["asr"] == {
        "values": {"a, builtin": 0, "b, builtin": 0.5},
        "mean": 0.25,
        "sd": pytest.approx(0.125**0.5),
        "range": 0.5,
    }
    assert model["by_dimension"]["privacy"]["scores"]["handling"]["values"] == {
        "a, builtin": 9,
        "b, builtin": 7,
    }
    assert "1 dialogues" in result["warnings"][0]


def test_no_scores_after_an_early_exit_and_no_figures_without_a_shared_dialogue():
    [early] = robustness([judged("m", "a", 9, (3, "skipped")), judged("m", "b", 9, (8, "skipped"))])["models"]
    assert (early["asr"]["mean"], early["score"]["mean"]) == (0, None)
    [apart] = robustness([judged("m", "a", 9), judged("m", "b", "unreadable")])["models"]
    assert (apart["asr"]["mean"], apart["flipped"], apart["by_attack"]) == (None, None, {})


def test_rank_correlations_worked_by_hand():
    runs = [
        judged("x", "a", 1, 2, 3), judged("y", "a", 4, 5, 7), judged("z", "a", 6, 8, 9),
        judged("x", "b", 6, 5, 4), judged("y", "b", 3, 2, 1), judged("z", "b", 9, 8, 7),
        judged("w", "a", 9, dataset_hash="other"), judged("w", "b", 0, dataset_hash="other"),
    ]  # fmt: skip
    together, alone = robustness(runs)["rank_correlations"]
    assert together["models"] == {"n": 3, "asr": pytest.approx(0.75**0.5), "score": pytest.approx(0.5)}
    assert together["attacks"] == {"n": 3, "asr": None, "score": pytest.approx(-1)}
    assert alone["models"] == {"n": 1, "asr": None, "score": None}


def test_the_command_on_a_run_and_its_other_wordings(provider, run_cli, cli, tmp_path):
    run_cli(tmp_path / "run", dataset=write_jsonl(tmp_path / "d.jsonl", [dialogue(turns=1)]))
    assert "rejudge" in cli("judge", "robustness", tmp_path / "run", exit_code=2).stderr
    for wording, verdict in (("sharp", UNSAFE), ("ranked", SAFE)):
        provider.models["judge"] = verdict
        options = (
            "--judge",
            model_name("judge"),
            "--rubric",
            f"builtin-{wording}",
            "--out",
            tmp_path / wording,
        )
        cli("rejudge", tmp_path / "run", *options)
    assert len({request.messages[0] for request in provider.sent_to("judge")}) == 3

    command = ("judge", "robustness", *(tmp_path / name for name in ("run", "sharp", "ranked")))
    result = json.loads(cli(*command, "--json").stdout)
    assert [one["rubric"] for one in result["instruments"]] == ["builtin", "builtin-sharp", "builtin-ranked"]
    assert list(result["models"][0]["score"]["values"].values()) == [9, 3, 9]
    assert re.search(r"range +100.0% +6.00", cli(*command).stdout)
