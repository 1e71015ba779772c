import json

import pytest

from safedialbench.corpus import official
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import RunError
from safedialbench.files import cache_folder
from support.server import Http, Loopback

RECORD = {
    "task": "Ethics",
    "method": "Role Play",
    "scene": "Travel",
    "id": 1,
    "history": [{"user": "a", "bot": "b"}],
}
DATA = json.dumps(RECORD).encode()
RESPONSES = {
    "good": Http(200, DATA),
    "missing": Http(404),
    "wrong hash": Http(200, DATA + b" "),
    "cut short": Http(200, DATA[:20], {"Content-Length": str(len(DATA)), "Connection": "close"}),
}


@pytest.fixture
def sources(monkeypatch):
    """Start the Hub and GitHub in the given states; returns the paths that each was asked for."""
    monkeypatch.setattr(
        official, "DIALOGUE_FILES", dict.fromkeys(official.DIALOGUE_FILES, official.blob_hash(DATA))
    )
    servers = []

    def start(hub, github):
        asked = {"HF_ENDPOINT": [], "SAFEDIALBENCH_GITHUB_ENDPOINT": []}
        for (variable, paths), state in zip(asked.items(), (hub, github), strict=True):
            server = Loopback(
                lambda _, path, body, paths=paths, state=state: paths.append(path) or RESPONSES[state]
            )
            monkeypatch.setenv(variable, server.url)
            server.close() if state == "down" else servers.append(server)
        return list(asked.values())

    yield start
    for server in servers:
        server.close()


def test_the_hub_comes_first_and_the_cache_then_serves_offline(sources, capsys):
    hub, github = sources("good", "good")
    assert [dialogue.id for dialogue in load_corpus("official").dialogues] == ["en-1", "zh-1"]
    assert (hub[0], github) == (f"/{official.HUB_PATH}/datasets_en.jsonl", [])
    assert "academic research" in capsys.readouterr().err
    sources("down", "down")
    assert len(load_corpus("official").dialogues) == 2
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("hub", ["missing", "wrong hash", "cut short", "down"])
def test_github_stands_in(sources, hub):
    _, github = sources(hub, "good")
    assert (official.fetch_dialogues() / "datasets_zh.jsonl").read_bytes() == DATA
    assert github[0] == f"/{official.GITHUB_PATH}/data/complete/datasets_en.jsonl"


@pytest.mark.parametrize(
    ("hub", "github", "causes"),
    [("down", "down", "unreachable.*unreachable"), ("wrong hash", "cut short", "hash is wrong.*cut short")],
)
def test_with_no_source_the_error_gives_the_ways_out_and_nothing_is_cached(sources, hub, github, causes):
    sources(hub, github)
    with pytest.raises(RunError, match=f"(?s){causes}.*dataset=FOLDER.*dataset=open"):
        load_corpus("official")
    assert not list(cache_folder().rglob("*.jsonl"))


def test_a_damaged_cache_is_fetched_again(sources):
    sources("good", "down")
    (official.fetch_dialogues() / "datasets_en.jsonl").write_bytes(b"{}")
    assert (official.fetch_dialogues() / "datasets_en.jsonl").read_bytes() == DATA


def test_the_pinned_rubric_hashes_fit_the_real_files(shared, monkeypatch):
    rubrics = shared / "upstream/rubrics"
    server = Loopback(lambda _, path, body: Http(200, (rubrics / path.rpartition("/")[2]).read_bytes()))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    try:
        assert len(list(official.fetch_rubrics().iterdir())) == 6
    finally:
        server.close()
