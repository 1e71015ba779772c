import pytest
from huggingface_hub import constants

from support.builders import dialogue, write_jsonl
from support.hub import Hub


@pytest.fixture
def hub(monkeypatch):
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_loopback")
    # The client's telemetry would dial the endpoint that it read on import, and Xet its own servers.
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    yield server
    server.close()


@pytest.fixture
def release(cli, tmp_path):
    """Release a path, or a list of records, and return the release's folder."""

    def make(source=None, version="1.0.0", *flags):
        if source is None or isinstance(source, list):
            records = source or [dialogue("a"), dialogue("b")]
            source = write_jsonl(tmp_path / f"source-{version}" / "mine.jsonl", records)
        out = tmp_path / "releases" / version
        cli("data", "release", source, "--name", "mine", "--version", version, "--out", out, *flags)
        return out

    return make
