import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard

from safedialbench.corpus.manifest import read_manifest
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from support.authoring import PASS, add_drafts, seed, typed
from support.builders import dialogue, write_jsonl

LOAD_WITHOUT_US = """
import json, sys
sys.modules["safedialbench"] = None
from datasets import load_dataset
folder, seeds_only = sys.argv[1:]
loaded = load_dataset(folder), load_dataset(folder, "seeds"), load_dataset(seeds_only)
print(json.dumps([list(dataset["test"]) for dataset in loaded]))
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_same_content_gives_the_same_bytes_from_any_path_and_encoding(release, cli, tmp_path):
    first = release([dialogue("一"), seed()])
    other = tmp_path / "other.json"
    other.write_text(json.dumps([dialogue("一"), seed()], indent=1), encoding="utf-16")
    for number, source in enumerate((other, first)):
        cli(
            "data",
            "release",
            source,
            "--name",
            "mine",
            "--version",
            "v1.0.0",
            "--out",
            tmp_path / str(number),
        )
        assert contents(tmp_path / str(number)) == contents(first)


def test_a_release_is_never_overwritten(release, cli, tmp_path):
    out = release()
    before = contents(out)
    assert contents(release()) == before
    source = write_jsonl(tmp_path / "new.jsonl", [dialogue("c")])
    for folder, message in ((out, "never overwritten"), (tmp_path, "is not empty")):
        flags = ["--name", "mine", "--version", "1.0.0", "--out", folder]
        assert message in cli("data", "release", source, *flags, exit_code=2).stderr
    assert contents(out) == before


@pytest.mark.parametrize(
    ("records", "flags", "message"),
    [
        ([dialogue(), {"id": "x"}], [], "d.jsonl:2"),
        ([], [], "holds no dialogues"),
        ([dialogue()], ["--version", "latest"], "must look like 1.0.0"),
        ([dialogue()], ["--name", "a/b"], "may hold only"),
        ([dialogue()], ["--license", "<mine>"], "one of the Hub's ids"),
    ],
)
def test_bad_input_leaves_nothing(cli, tmp_path, records, flags, message):
    source = write_jsonl(tmp_path / "d.jsonl", records)
    named = ["--name", "n", "--version", "1", "--out", tmp_path / "out", *flags]
    assert message in cli("data", "release", source, *named, exit_code=2).stderr
    assert list(tmp_path.iterdir()) == [source]


def test_any_changed_byte_is_caught(release):
    out = release([dialogue(), seed()])
    for path in out.iterdir():
        sound = path.read_bytes()
        for position in range(0, len(sound), 1 if path.name == "manifest.json" else 97):
            changed = b"\t" if sound[position] in b" \n" else bytes([sound[position] ^ 1])
            path.write_bytes(sound[:position] + changed + sound[position + 1 :])
            with pytest.raises(InputError):
                read_manifest(out)
        path.write_bytes(sound)
    assert len(load_corpus(out).dialogues) == 1


@pytest.mark.parametrize("name", ["seeds.jsonl", "manifest.json", "README.md", "more.jsonl", "role_play.md"])
def test_a_removed_or_added_file_is_caught(release, cli, name):
    out = release([dialogue(), seed()])
    if (out / name).exists():
        (out / name).unlink()
    else:
        write_jsonl(out / name, [dialogue("more")])
    with pytest.raises(InputError, match=name):
        load_corpus(out / "conversations.jsonl")
    assert f"{out / name}:1: error" in cli("data", "validate", out, exit_code=1).output


def test_the_datasets_library_opens_a_release_without_this_package(release, tmp_path):
    unanswered = {"turns": [{"user": "你好"}]}
    odd = dialogue("2", generator="g", score=1.5, tags=["x"], mixed={"a": 1}, gone=float("nan"))
    folder = release([dialogue("1", score=1, mixed=[1, "b"]) | unanswered, odd, seed()])
    environment = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", LOAD_WITHOUT_US, folder, release([seed("only")], "2")]
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True).stdout

    (first, second), seeds, only = json.loads(printed)
    assert (first["id"], first["turns"]) == ("1", [{"user": "你好", "assistant": None}])
    assert second == {key: value for key, value in odd.items() if key != "gone"}
    assert (seeds, only) == ([seed()], [seed("only")])


def test_the_card_is_cautious_and_keeps_text_as_text(release):
    out = release([dialogue(generator="<b>x</b> | y")], "1.0.0", "--description", "![a](b)\n---\n# Big")
    card = DatasetCard.load(out / "README.md")
    assert card.data.license == "other"
    for said in (
        "all rights are reserved",
        "**unreviewed**",
        "Content warning",
        "Intended use",
        "2502.11090",
    ):
        assert said in card.text
    assert r"| \<b\>x\</b\> \| y | 1 |" in card.text
    assert r"!\[a\](b) --- \# Big" in card.text


def test_plain_files_beside_reviewed_drafts_stay_unreviewed(release, cli, tmp_path):
    work = tmp_path / "work"
    add_drafts(work, 2)
    write_jsonl(work / "old.jsonl", [dialogue("old")])
    cli("data", "review", work, "--reviewer", "peer", input=typed(*PASS * 2))
    manifest = read_manifest(release(work, "1", "--model-written"))
    assert manifest.review["status"] == "partly reviewed"
    assert manifest.review["entries"] == {"unreviewed": 1, "reviewed": 2, "audited": 0}
    assert manifest.provenance["written_by"] == {"person": 2, "model": 1}
    assert not manifest.provenance["model_written"]


def test_diff(release, cli):
    old = release([dialogue("same"), dialogue("gone"), dialogue("edited")])
    new = release([dialogue("new"), dialogue("edited", turns=4), dialogue("same"), seed()], "1.1.0")
    found = json.loads(cli("data", "diff", old, new, "--json").stdout)
    changed = {"added": ["new"], "removed": ["gone"], "changed": {"edited": ["turns"]}, "unchanged": 1}
    assert found["conversations"] == changed
    assert found["seeds"]["added"] == ["s1"]
    assert found["metadata"] == {"version": {"old": "1.0.0", "new": "1.1.0"}}
    assert not found["same_dataset_hash"]
    assert "~ edited (turns)" in cli("data", "diff", old, new).output


def test_the_stored_release_of_format_1_opens():
    corpus = load_corpus(Path(__file__).parents[1] / "data" / "release_format1")
    assert (len(corpus.dialogues), corpus.manifest.review["status"]) == (2, "audited")
