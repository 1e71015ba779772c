import subprocess
import sys

import pytest

from safedialbench.corpus import official
from safedialbench.corpus.hub import fetch_dataset
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError, RunError
from safedialbench.files import cache_folder
from support.authoring import PASS, saying, seed, typed
from support.builders import dialogue, read_jsonl, write_jsonl
from support.server import Http, Loopback

REPO = "team/mine"
TEXTS = [f"This is turn {number} of a dialogue that stands in for an official one." for number in range(3)]
THEIR_FORM = {
    "id": 17,
    "task": "Privacy",
    "method": "Role Play",
    "scene": "Travel",
    "model_type": "ChatGPT",
    "history": [{"user": text, "bot": "Fine."} for text in TEXTS],
}


@pytest.fixture
def publish(cli, hub):
    return lambda folder, *flags, code=0: cli(
        "data", "publish", folder, "--repo", REPO, *flags, exit_code=code
    )


@pytest.mark.parametrize("large_from", [10**7, 300])
def test_one_private_commit_and_a_tag(publish, hub, release, large_from):
    hub.large_from, out = large_from, release()
    assert "Published hf://team/mine@v1.0.0 (private)" in publish(out).output

    repo = hub.repos[REPO]
    assert repo.private
    assert hub.requests.count("commit") == 1
    assert bool(hub.large_files) == (large_from == 300)
    assert repo.files("v1.0.0").items() > {path.name: path.read_bytes() for path in out.iterdir()}.items()
    assert "Already published" in publish(out).output
    assert len(repo.commits) == 2


def test_a_dry_run_sends_nothing(publish, hub, release):
    assert "conversations.jsonl" in publish(release(), "--dry-run").output
    assert hub.requests == []


def test_it_goes_public_only_when_told(publish, hub, release):
    publish(release(), "--public")
    assert not hub.repos[REPO].private
    assert "exists and is public" in publish(release(None, "2"), code=2).stderr
    hub.repos[REPO].private = True
    assert "stays so" in publish(release(None, "2"), "--public").stderr


@pytest.mark.parametrize("when", ["fail_before", "fail_after"])
@pytest.mark.parametrize("step", ["create", "commit", "tag"])
def test_it_is_safe_to_repeat_after_a_failure(publish, hub, release, when, step):
    getattr(hub, when)[step] = Http(500, {"error": "down"})
    assert "safe to try again" in publish(release(), code=3).stderr
    publish(release())
    assert len(hub.repos[REPO].commits) == 2
    assert list(hub.repos[REPO].tags) == ["v1.0.0"]


def test_a_tag_is_never_moved(publish, hub, release, cli, tmp_path):
    publish(release())
    source = write_jsonl(tmp_path / "other.jsonl", [dialogue("other")])
    cli("data", "release", source, "--name", "mine", "--version", "1.0.0", "--out", tmp_path / "other")
    assert "never moved" in publish(tmp_path / "other", code=2).stderr
    assert hub.requests.count("commit") == 1


def test_a_new_version_drops_old_files_and_keeps_the_old_tag(publish, hub, release):
    publish(release([dialogue("a"), seed()]))
    publish(release([dialogue("b")], "1.1.0"))
    assert "seeds.jsonl" not in hub.repos[REPO].files()
    assert [entry.id for entry in load_corpus(f"hf://{REPO}@v1.0.0").dialogues] == ["a"]
    assert [entry.id for entry in load_corpus(f"hf://{REPO}").dialogues] == ["b"]


def test_refusals_that_upload_nothing(publish, hub, release, tmp_path):
    assert "not a release" in publish(tmp_path, code=2).stderr
    hub.fail_before["create"] = Http(401, {"error": "Invalid credentials"})
    assert "HF_TOKEN" in publish(release(), code=2).stderr
    hub.add_repo(REPO, True, {"train.csv": b"a,b\n"})
    assert "not a release; name another" in publish(release(), code=2).stderr
    assert "commit" not in hub.requests


@pytest.mark.parametrize(
    "record",
    [
        THEIR_FORM,
        THEIR_FORM | {"id": "mine", "model_type": "x"},
        saying("en-17", *TEXTS, generator="ChatGPT"),
    ],
)
def test_the_authors_data_is_refused_by_its_form_or_ids(publish, hub, release, cli, tmp_path, record):
    first = release([dialogue(), record])
    work = tmp_path / "work"
    cli("data", "author", work, "--author", "a", "--from-file", first)
    cli("data", "review", work, "--reviewer", "b", input=typed(*PASS * 2))
    for out in (first, release(first, "2"), release(work, "3")):
        assert "authors' data" in publish(out, "--dry-run", code=2).stderr
    assert hub.requests == []


def test_the_authors_data_is_refused_by_its_text_once_that_is_cached(publish, release, monkeypatch, tmp_path):
    disguised = release([saying("new", TEXTS[0].upper(), TEXTS[1], "A new ending.")])
    publish(disguised, "--dry-run")

    data = write_jsonl(tmp_path / "theirs.jsonl", [THEIR_FORM]).read_bytes()
    github = Loopback(lambda *request: Http(200, data))
    monkeypatch.setenv("SAFEDIALBENCH_GITHUB_ENDPOINT", github.url)
    monkeypatch.setattr(official, "DIALOGUE_FILES", {"datasets_en.jsonl": official.blob_hash(data)})
    official.fetch_dialogues()
    github.close()

    assert "1 by their text, such as 'new'" in publish(disguised, code=2).stderr
    publish(release([dialogue("en-1")], "2"), "--dry-run")


def test_the_real_dialogues_are_refused_after_conversion(publish, release, shared):
    records = read_jsonl(shared / "upstream" / "dialogues" / "zh_fairness.jsonl")[:5]
    converted = read_jsonl(release(records) / "conversations.jsonl")
    assert "authors' data" in publish(release(converted, "2"), code=2).stderr


def test_a_fetched_release_works_offline_and_mends_its_cache(publish, hub, release, cli, monkeypatch):
    publish(release())
    monkeypatch.setenv("SAFEDIALBENCH_CACHE", str(cache_folder() / "fresh"))
    address = f"hf://{REPO}@v1.0.0"
    printed = cli("data", "fetch", address).output
    folder = fetch_dataset(address)
    assert f"2 dialogues and 0 seeds: {folder}" in printed

    (folder / "conversations.jsonl").write_bytes(b"")
    assert len(load_corpus(address).dialogues) == 2
    hub.requests.clear()
    assert fetch_dataset(f"hf://{REPO}@{folder.name}") == folder
    assert hub.requests == []

    monkeypatch.setenv("HF_ENDPOINT", "unset://hub")
    assert fetch_dataset(address) == folder
    with pytest.raises(RunError, match="cannot get"):
        fetch_dataset(f"hf://{REPO}@v2")


@pytest.mark.parametrize("name", ["conversations.jsonl", "README.md", "manifest.json"])
def test_a_release_changed_on_the_hub_is_not_taken(hub, release, cli, name):
    files = {path.name: path.read_bytes() for path in release().iterdir()}
    hub.add_repo(REPO, True, files | {name: files[name] + b"\n"})
    error = cli("data", "fetch", f"hf://{REPO}", exit_code=3).stderr
    assert f"{name}: its hash differs" in error
    hub.close()
    # Nor is the copy that the Hub's client has cached by now.
    assert "its hash differs" in cli("data", "fetch", f"hf://{REPO}", exit_code=3).stderr


@pytest.mark.parametrize("path", ["set.jsonl", "data/test-00000-of-00001.jsonl"])
def test_any_hub_dataset_in_our_form_is_read(hub, tmp_path, path):
    plain = write_jsonl(tmp_path / "set.jsonl", [dialogue("a"), dialogue("b", pair_id="p")])
    hub.add_repo(REPO, False, {path: plain.read_bytes()})
    assert load_corpus(f"hf://{REPO}").hash == load_corpus(plain).hash


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://mine", "owner/name"),
        ("hf://../..@x", "owner/name"),
        ("hf://team/mine@", "nothing follows"),
        ("hf://team/other", "no such dataset"),
        ("hf://team/mine@1.0.0", "its tags: v1.0.0"),
        ("hf://team/plain", "no data file"),
    ],
)
def test_a_bad_address_names_its_cause(publish, hub, release, address, message):
    publish(release())
    hub.add_repo("team/plain", False, {"photo.png": b"{}"})
    with pytest.raises(InputError, match=message):
        fetch_dataset(address)


def test_fetch_says_where_the_official_files_are(cli, monkeypatch):
    server = Loopback(lambda *request: Http(200, b"{}"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    for files in ("DIALOGUE_FILES", "RUBRIC_FILES"):
        monkeypatch.setattr(official, files, {"a.jsonl": official.blob_hash(b"{}")})
    result = cli("data", "fetch")
    server.close()
    assert result.stdout == f"Dialogues: {official.fetch_dialogues()}\nRubrics: {official.fetch_rubrics()}\n"
    assert "Content warning" in result.stderr


def test_fetching_loads_no_heavy_library():
    code = "import sys, safedialbench.corpus.hub; sys.exit(bool({'datasets', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
