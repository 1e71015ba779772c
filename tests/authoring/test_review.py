import shutil
from pathlib import Path

import pytest

from safedialbench.tools.authoring.decisions import sample_size
from safedialbench.tools.authoring.workspace import Workspace
from support.authoring import FAIL, PASS, add_drafts, states, typed
from support.builders import read_jsonl


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def review(cli, work):
    return lambda *lines, name="peer": cli("data", "review", work, "--reviewer", name, input=typed(*lines))


@pytest.fixture
def audit(cli, work):
    def run(*lines, name="auditor", flags=(), exit_code=0):
        return cli("data", "audit", work, "--auditor", name, *flags, input=typed(*lines), exit_code=exit_code)

    return run


def edit(path):
    path.write_text(path.read_text(encoding="utf-8").replace("user 2", "other words"), encoding="utf-8")


def draws(work):
    return [audit.draw for audit in Workspace(work).ledger().audits]


def test_nobody_reviews_their_own_draft_however_the_name_is_typed(work, review):
    add_drafts(work, 1)
    assert "Someone else must review the 1" in review(*PASS, name=" ＡＵＴＨＯＲ ").output
    assert states(work) == ["submitted"]


def test_decisions_are_saved_one_by_one_and_only_appended(work, review):
    add_drafts(work, 4)
    review(*PASS, "s", *FAIL, "y", "q")
    assert states(work) == ["approved", "submitted", "returned", "submitted"]

    record = work / "review" / "decisions.jsonl"
    before = record.read_bytes()
    review(*PASS, "n", "y", "y", "y")
    assert record.read_bytes().startswith(before)
    assert [line["failed"] for line in read_jsonl(record)] == [[], ["natural"], [], ["complete"]]


def test_an_edit_voids_an_approval_and_blocks_the_release(cli, work, review, release, tmp_path):
    add_drafts(work, 2)
    review(*PASS * 2)
    edit(work / "drafts" / "author-000.json")
    assert states(work) == ["submitted", "approved"]

    flags = ["--name", "n", "--version", "1", "--out", tmp_path / "out"]
    assert "author-000 (submitted)" in cli("data", "release", work, *flags, exit_code=2).stderr
    assert not (tmp_path / "out").exists()
    out = release(work, "1.0.0", "--approved-only")
    assert [record["id"] for record in read_jsonl(out / "conversations.jsonl")] == ["author-001"]


@pytest.mark.parametrize("share", [0.2, 0.33, 0.5])
def test_a_sample_is_a_fifth_to_a_half_of_its_batch(share):
    assert sample_size(1, share) == 1
    assert all(0.2 <= sample_size(batch, share) / batch <= 0.5 for batch in range(2, 500))
    assert sample_size(100, share) == round(100 * share)


@pytest.mark.parametrize(("batch", "exit_code", "rest"), [(40, 0, "audited"), (38, 1, "submitted")])
def test_95_percent_passes_and_less_sends_the_whole_batch_back(work, review, audit, batch, exit_code, rest):
    add_drafts(work, batch)
    review(*PASS * batch)
    audit(*FAIL, *PASS * (batch // 2 - 1), flags=["--share", "0.5"], exit_code=exit_code)
    assert sorted(states(work)) == sorted(["returned", *[rest] * (batch - 1)])


def test_an_audit_needs_a_third_person(work, review, audit):
    add_drafts(work, 2)
    assert "no approved draft" in audit(exit_code=2).stderr
    review(*PASS * 2)
    for name in ("author", "peer"):
        assert "third person" in audit(name=name, exit_code=2).stderr
    audit(exit_code=4)
    assert "someone else must finish" in audit(*PASS, name="peer", exit_code=2).stderr


def test_the_sample_follows_the_seed_and_cannot_be_drawn_again(cli, work, review, audit, tmp_path):
    add_drafts(work, 20)
    review(*PASS * 20)
    for name, seed in (("same", 7), ("other", 8)):
        shutil.copytree(work, tmp_path / name)
        cli("data", "audit", tmp_path / name, "--auditor", "x", "--seed", seed, input="", exit_code=4)
    audit(*PASS, flags=["--seed", "7"], exit_code=4)
    assert draws(tmp_path / "same")[0].sample == draws(work)[0].sample != draws(tmp_path / "other")[0].sample

    refused = cli(
        "data", "release", work, "--name", "n", "--version", "1", "--out", tmp_path / "o", exit_code=2
    )
    assert "in audit" in refused.stderr
    audit(*PASS * 3, flags=["--seed", "8"])
    assert len(draws(work)) == 1
    assert set(states(work)) == {"audited"}


def test_editing_a_sampled_draft_fails_it(work, review, audit):
    add_drafts(work, 3)
    review(*PASS * 3)
    audit(exit_code=4)
    edit(work / "drafts" / f"{draws(work)[0].sample[0]}.json")
    audit(exit_code=1)
    assert set(states(work)) == {"submitted"}

    review(*PASS * 3)
    audit(*PASS)
    assert set(states(work)) == {"audited"}


def test_a_damaged_record_is_named_by_line(cli, work, review):
    add_drafts(work, 1)
    review(*PASS)
    with (work / "review" / "decisions.jsonl").open("ab") as file:
        file.write(b'{"event": "review", "by": "x"}\n')
    assert "decisions.jsonl:2: 'id'" in cli("data", "review", work, "--reviewer", "x", exit_code=2).stderr
    assert "decisions.jsonl:2: error" in cli("data", "validate", work, exit_code=1).output


def test_a_record_saved_in_another_encoding_is_not_corrupted(cli, work, review):
    add_drafts(work, 2)
    review(*PASS)
    record = work / "review" / "decisions.jsonl"
    record.write_text(record.read_text(encoding="utf-8"), encoding="utf-16")
    refused = cli("data", "review", work, "--reviewer", "x", input=typed(*PASS), exit_code=2)
    assert "save it as UTF-8" in refused.stderr
    assert states(work) == ["approved", "submitted"]


def test_the_stored_workspace_of_format_1_opens():
    sample = Path(__file__).parents[1] / "data" / "workspace_format1"
    assert states(sample) == ["audited", "audited", "returned"]
