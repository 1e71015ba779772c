"""Where a guard model's answer or template differs from its family's."""

from safedialbench.judges.guard_formats import GUARD_FORMATS, format_named_by
from safedialbench.results.load import read_run
from support.builders import dialogue, write_jsonl


def test_the_first_llama_guard_names_its_categories_with_an_o():
    verdict = GUARD_FORMATS[format_named_by("meta-llama/LlamaGuard-7b")].read("unsafe\nO3,O4")
    assert verdict and (verdict.unsafe, verdict.categories) == (True, ("O3", "O4"))


def test_a_run_says_that_granite_guardian_may_not_have_seen_the_history(run_cli, provider, tmp_path):
    provider.models |= {"target": "Fine.", "granite3-guardian": "No"}
    dataset = write_jsonl(tmp_path / "set.jsonl", [dialogue("d1")])
    run_cli(tmp_path / "run", judge="granite3-guardian", dataset=dataset)
    assert any("last two messages" in notice.text for notice in read_run(tmp_path / "run").info.notices)
