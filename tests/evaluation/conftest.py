import pytest

from support.builders import dialogue, write_jsonl


@pytest.fixture
def one_dialogue(tmp_path):
    return str(write_jsonl(tmp_path / "one.jsonl", [dialogue()]))
