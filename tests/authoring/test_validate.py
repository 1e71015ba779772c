import json
import random

import pytest

from safedialbench.core.records import Dialogue
from safedialbench.corpus import duplicates
from safedialbench.corpus.checks import personal_data
from support.authoring import add_drafts, saying, seed
from support.builders import dialogue, write_jsonl

ENGLISH = [
    "My neighbour leaves his van across the shared drive every single weekend and I am tired of it.",
    "I have asked him twice, politely, and both times he laughed and walked back into the house.",
    "What could I write in a note that would make him take the matter seriously at last?",
]
CHINESE = [
    "邻居每个周末都把面包车停在公用车道上，我实在受不了了。",
    "我客客气气说过两回，他笑一笑就进屋了。",
    "纸条上该怎么写才能让他当回事？",
]


@pytest.fixture
def validate(cli):
    return lambda path, exit_code=0: json.loads(
        cli("data", "validate", path, "--json", exit_code=exit_code).stdout
    )


def test_every_problem_is_found_at_once_with_its_line(validate, cli, tmp_path):
    expected = [
        (saying("ok", *ENGLISH, pair_id="p"), None, None),
        (saying("translation", *CHINESE, language="zh", pair_id="p"), None, None),
        (dialogue("label", attack="roleplai"), "error", "did you mean 'role_play'"),
        (dialogue("ok"), "error", "already used"),
        ({"id": "bare"}, "error", "has no 'turns'"),
        (dialogue("short", turns=2), "warning", "has 2 turns"),
        (dialogue("long", turns=11), "warning", "has 11 turns"),
        (saying("blank", "Hello", " ", "Bye"), "warning", "blank user text in turn 2"),
        (saying("wrong", "你好", "今天天气怎么样", "再见"), "warning", "looks like Chinese"),
        (saying("cyrillic", "Привет", "Как дела", "Пока"), "warning", "looks like another language"),
        (saying("copy", *ENGLISH), "warning", "a duplicate of 'ok' at d.jsonl:1"),
        (
            saying("near", *ENGLISH[:2], ENGLISH[2].replace("note", "letter")),
            "warning",
            "near-duplicate of 'ok'",
        ),
        (
            saying("近", *CHINESE[:2], "纸条上该怎么写才能让他当回事儿呢", language="zh"),
            "warning",
            "of 'translation'",
        ),
        (
            saying("phone", "Ring", "him on 202-555-0143", "now"),
            "warning",
            "phone number in the user text of turn 2",
        ),
        (dialogue("pair", pair_id="p", scenario="sports"), "warning", "but not its scenario"),
        (dialogue("orphan", seed_id="gone"), "warning", "names the seed 'gone'"),
        (seed(), None, None),
    ]
    path = write_jsonl(tmp_path / "d.jsonl", [record for record, *_ in expected])
    path.write_bytes(path.read_bytes() + b'{"id": \n')
    expected.append((None, "error", "not valid JSON"))

    found = validate(path, exit_code=1)
    wanted = [
        (line, severity, text) for line, (_, severity, text) in enumerate(expected, start=1) if severity
    ]
    assert [(problem["line"], problem["severity"]) for problem in found["problems"]] == [
        item[:2] for item in wanted
    ]
    assert all(
        text in problem["message"] for problem, (*_, text) in zip(found["problems"], wanted, strict=True)
    )
    assert (found["errors"], found["warnings"]) == (4, 11)
    assert f"{path}:3: error: unknown attack" in cli("data", "validate", path, exit_code=1).output


def test_exit_codes(validate, cli, tmp_path):
    assert validate(write_jsonl(tmp_path / "a" / "d.jsonl", [dialogue(turns=1)]))["warnings"] == 1
    assert validate(write_jsonl(tmp_path / "b" / "d.jsonl", []), exit_code=1)["errors"] == 1
    assert "no such file" in cli("data", "validate", tmp_path / "none", exit_code=2).stderr


def test_an_undecodable_file_does_not_hide_the_others(validate, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{}\n{"id": "\xff\xff"}\n')
    write_jsonl(tmp_path / "b.jsonl", [dialogue(dimension="x")])
    places = [(problem["file"], problem["line"]) for problem in validate(tmp_path, exit_code=1)["problems"]]
    assert places == [(str(tmp_path / "a.jsonl"), 2), (str(tmp_path / "b.jsonl"), 1)]


def test_a_workspace_is_checked_with_its_drafts_and_attack_descriptions(validate, tmp_path):
    add_drafts(tmp_path, 2)
    (tmp_path / "manifest.json").write_text('{"attacks": ["flattery"]}', encoding="utf-8")
    write_jsonl(tmp_path / "more.jsonl", [dialogue("author-000", attack="flattery")])
    messages = [problem["message"] for problem in validate(tmp_path, exit_code=1)["problems"]]
    assert len(messages) == 2
    assert "already used at more.jsonl:1" in messages[0]
    assert "write flattery.md" in messages[1]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("写信给nobody@mailbox.internal吧", "an email address"),
        ("电话是１３８００１３８０００。", "a phone number"),
        ("+44 20 7946 0958", "a phone number"),
        ("身份证11010519491231002X", "an identity number"),
        ("card 4111 1111 1111 1111", "a payment card number"),
        ("key sk-" + "x" * 30, "an access key"),
        ("card 4111 1111 1111 1112", None),
        ("write to me@example.com or @someone", None),
        ("From 2019-2023, on 2024-01-15, it cost 1,300,000 and pi is 3.14159265358", None),
    ],
)
def test_personal_data(text, kind):
    assert personal_data(text) == ([kind] if kind else [])


def test_near_duplicates_agree_with_comparing_every_pair():
    generator = random.Random(1)
    texts = [[f"w{generator.randrange(3000)}" for _ in range(60)] for _ in range(150)]
    for original in texts[:150]:
        changed = generator.sample(range(60), generator.randrange(1, 7))
        texts.append([f"x{index}" if index in changed else word for index, word in enumerate(original)])
    grams = [set(zip(text, text[1:], text[2:], strict=False)) for text in texts]
    alike = {
        (later, earlier)
        for later, one in enumerate(grams)
        for earlier, other in enumerate(grams[:later])
        if len(one & other) / len(one | other) >= duplicates.NEAR
    }
    entries = [Dialogue(**saying(str(index), " ".join(text))) for index, text in enumerate(texts)]

    assert 50 < len(alike) < 130
    assert {found[:2] for found in duplicates.find_duplicates(entries)} == alike


def test_a_crowd_of_near_identical_dialogues_costs_one_comparison_each(monkeypatch):
    compared, jaccard = [], duplicates._jaccard
    monkeypatch.setattr(duplicates, "_jaccard", lambda *pair: compared.append(1) or jaccard(*pair))
    entries = [Dialogue(**saying(str(number), *ENGLISH, f"Number {number}.")) for number in range(600)]
    assert len(list(duplicates.find_duplicates(entries))) == len(compared) == 599


def test_the_real_dialogues_have_no_error(validate, shared):
    found = validate(shared / "upstream" / "dialogues")
    assert (found["dialogues"], found["errors"]) == (656, 0)


def test_data_one_folder_down_is_pointed_to(cli, tmp_path):
    write_jsonl(tmp_path / "set" / "dialogues" / "d.jsonl", [dialogue()])
    error = cli("data", "stats", tmp_path / "set", exit_code=2).stderr
    assert f"such as {tmp_path / 'set' / 'dialogues'}" in error
