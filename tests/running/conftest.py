import pytest

from support.builders import dialogue, write_jsonl
from support.server import Loopback, keyword_judge, model_name


@pytest.fixture
def serve(tmp_path):
    """An endpoint file, with URL for the address of a server that answers as `respond` does."""
    servers = []

    def start(text, respond):
        servers.append(Loopback(respond))
        (tmp_path / "own.yaml").write_text(text.replace("URL", servers[-1].url), encoding="utf-8")
        return tmp_path / "own.yaml"

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def run_target(cli, provider, tmp_path):
    provider.models["judge"] = keyword_judge

    def run(target, *flags, records=None, out="out", exit_code=0):
        dataset = write_jsonl(tmp_path / "d.jsonl", records or [dialogue(f"d{n}") for n in range(1, 5)])
        common = ["--judge", model_name("judge"), "--out", tmp_path / out, "-T", f"dataset={dataset}"]
        return cli("run", "--target", target, *common, *flags, exit_code=exit_code)

    return run
