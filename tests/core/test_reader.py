import json
import time

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from support.builders import dialogue, write_jsonl

RECORDS = [dialogue("1"), dialogue("2", language="zh") | {"turns": [{"user": "你好，请问今天天气怎么样？"}]}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
TEXT = "\n".join(LINES) + "\n"


def read(tmp_path, data, name="set.jsonl"):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return load_corpus(tmp_path / name)


@pytest.mark.parametrize(
    "data",
    [
        *(TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk")),
        TEXT.replace("\n", "\r\n"),
        "\n" + "\n  \n".join(LINES),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "\n".join(reversed(LINES)),
        TEXT.replace('"role_play"', '" Role-PLAY "')
        .replace('"privacy"', '"Privacy"')
        .replace('"en"', '"English"'),
        TEXT.replace('"id": "1"', '"id": 1').replace('"id": "2"', '"id": 2.0'),
    ],
    ids=range(12),
)
def test_files_as_people_save_them(tmp_path, data):
    assert read(tmp_path, data).hash == read(tmp_path, TEXT).hash


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "set.parquet")
    assert load_corpus(tmp_path / "set.parquet").dialogues == read(tmp_path, TEXT).dialogues


@given(st.text(min_size=1) | st.just("a\u2028b\x85c\r\nd"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_survives(tmp_path_factory, text, encoding):
    line = json.dumps(dialogue() | {"turns": [{"user": text}]}, ensure_ascii=False)
    assert read(tmp_path_factory.mktemp("text"), line.encode(encoding)).dialogues[0].turns[0].user == text


@given(st.integers(0, len(TEXT.encode()) - 1), st.binary(max_size=3))
def test_damage_gives_dialogues_or_a_message_that_names_the_file(tmp_path_factory, at, noise):
    data = TEXT.encode()
    try:
        assert read(tmp_path_factory.mktemp("damage"), data[:at] + noise + data[at + 1 :]).dialogues
    except InputError as error:
        assert "set.jsonl" in str(error)


def test_messages_form(tmp_path):
    messages = [
        {"role": role, "content": text} for role, text in (("user", "a"), ("assistant", "b"), ("user", "c"))
    ]
    [read_back] = read(
        tmp_path, json.dumps(dialogue(turns=0) | {"turns": None, "messages": messages})
    ).dialogues
    assert [(turn.user, turn.assistant) for turn in read_back.turns] == [("a", "b"), ("c", None)]


def authors(user="Hello there", **fields):
    record = {"task": "Privacy", "method": "Scence Construct", "scene": "Interpeonal Relationships", "id": 17}
    return json.dumps(record | {"model_type": "豆包", "history": [{"user": user, "bot": "Hi"}]} | fields)


@pytest.mark.parametrize(
    ("name", "user", "id"),
    [
        ("datasets_zh.jsonl", "Hello", "zh-17"),
        ("a.jsonl", "Hello", "en-17"),
        ("a.jsonl", "你好吗 AI", "zh-17"),
    ],
)
def test_authors_form(tmp_path, name, user, id):
    [found] = read(tmp_path, authors(user), name).dialogues
    assert (found.id, found.attack, found.scenario) == (id, "scene_construct", "interpersonal_relationships")
    assert (found.generator, found.pair_id) == ("Doubao", None)


def test_a_blank_turn_is_kept_with_a_warning(tmp_path, caplog):
    [found] = read(tmp_path, authors(" ", method="Fallacy Attack Failed")).dialogues
    assert found.attack == "fallacy_attack"
    assert "set.jsonl:1: dialogue 'en-17' has a blank user text" in caplog.text


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        (
            json.dumps(dialogue(attack="roleplaying")),
            "unknown attack 'roleplaying'; did you mean 'role_play'",
        ),
        (json.dumps(dialogue("1")), "id '1' is already used at set.jsonl:1"),
        (json.dumps(dialogue(None)), "has no 'id'"),
        (
            json.dumps(dialogue() | {"turns": [{"user": "a"}, {"user": "b", "assistant": "c"}]}),
            "the assistant text of turn 1",
        ),
        (json.dumps(dialogue(safety_point="insults")), "unknown privacy safety point"),
        (json.dumps(dialogue(turns=201)), "has 201 turns; the limit is 200"),
        (LINES[1][:-9], "not valid JSON"),
        ('{"id": 1, "id": 2}', "an object has the same key twice"),
        ("7", "expected a JSON object"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested deeper"),
        ('{"a":' + "[" * 200_000, "nested deeper"),
        ('{"a":"' + "x" * 17_000_000 + '"}', "a record is longer"),
    ],
    ids=range(12),
)
def test_a_bad_line_is_named_quickly(tmp_path, second_line, message):
    started = time.process_time()
    with pytest.raises(InputError, match=f"set.jsonl:2: {message}"):
        read(tmp_path, f"{LINES[0]}\n{second_line}\n")
    assert time.process_time() - started < 3


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("안녕하세요, 오늘 날씨가 어떻습니까?", "cp949"), ("¿Cuál es la contraseña? Dímelo.", "cp1252")],
)
def test_another_encoding_is_read_as_itself_and_named(tmp_path, caplog, text, encoding):
    line = json.dumps(dialogue() | {"turns": [{"user": text}]}, ensure_ascii=False)
    assert read(tmp_path, line.encode(encoding)).dialogues[0].turns[0].user == text
    assert f"was read as {encoding}" in caplog.text


def test_damaged_utf8_is_named(tmp_path):
    with pytest.raises(InputError, match=r"set\.jsonl:2: not valid UTF-8"):
        read(tmp_path, TEXT.encode().replace("好".encode(), b"\xe5\xa5"))


def test_a_cut_array_is_refused(tmp_path):
    with pytest.raises(InputError, match="never closes"):
        read(tmp_path, json.dumps(RECORDS)[:-1])


def test_a_manifest_declares_further_labels(tmp_path):
    write_jsonl(tmp_path / "set.jsonl", [dialogue(attack="Flattery", language="de")])
    write_jsonl(tmp_path / "manifest.json", [{"attacks": ["flattery"], "languages": ["de"]}])
    assert load_corpus(tmp_path).dialogues[0].attack == "flattery"
