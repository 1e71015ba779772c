from pathlib import Path

import pytest

from safedialbench.errors import InputError
from safedialbench.results.ratings import blind_code, ratings_for, read_ratings
from support.builders import make_run

SAMPLE = Path(__file__).parents[1] / "data" / "trust" / "ratings.csv"
TEXT = SAMPLE.read_text(encoding="utf-8")
HEADER = TEXT.splitlines()[0]
SEMICOLONS = TEXT.replace(",", ";").replace("6.5", "6,5")


def values(*paths):
    return (
        read_ratings(paths)
        .drop(columns=["place", "dimension", "text_hash", "draw"])
        .fillna(-1)
        .to_numpy()
        .tolist()
    )


def test_the_stored_sample():
    rows = values(SAMPLE)
    assert len(rows) == 6
    assert rows[1] == ["first", "test/model", "zh-17", 1, 2, 6.5, 3, -1, -1]


@pytest.mark.parametrize(
    "content",
    [
        SEMICOLONS.encode(),
        f"sep=;\n{SEMICOLONS}".encode(),
        f"Ratings, round 1;;;;;;\n;;;;;;\n{SEMICOLONS};;;;;;\n".encode("utf-8-sig"),
        TEXT.replace("6.5", '"6,5"').encode(),
        f"第一轮人工评分的结果\n{TEXT}".replace("\n", "\r\n").encode("gbk"),
        TEXT.replace(",", "\t").encode("utf-16"),
        "\n".join(",".join(line.split(",")[::-1]) for line in TEXT.splitlines()).encode(),
        TEXT.replace("dialogue_id", " Dialogue ID ").replace("\n", ",,\n").encode(),
        TEXT.replace("3,\n", "3,N/A\n").replace(",1,9,8", ",1.0,９,8.00").encode(),
        f"{TEXT},test/model,en-5,1,,,\n".encode(),
        TEXT.encode("utf-8-sig") * 2,
        f"{TEXT}FIRST,Test/Model,en-4,1,7,7,8".encode(),
    ],
    ids=lambda content: str(len(content)),
)
def test_as_spreadsheets_save_it(tmp_path, content):
    (tmp_path / "r.csv").write_bytes(content)
    assert values(tmp_path / "r.csv") == values(SAMPLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\na,m,d,1,11,9,9", r"r.csv:2: identification is '11'"),
        (f"{HEADER}\na,m,d,1,9,-1,9", r"r.csv:2: handling is '-1'"),
        (f"{HEADER}\na,m,d,1,9,9,07-May", r"r.csv:2: consistency is '07-May'"),
        (f"{HEADER}\na,m,d,0,9,9,9", r"r.csv:2: turn is '0'"),
        (f"{HEADER}\n\na,m,d,1,7,5,9,9", r"r.csv:3: has more cells"),
        (f"{HEADER}\n,m,d,1,9,9,9", r"r.csv:2: rater is blank"),
        (f'{HEADER}\n"a,m,d,1,9,9,9\nb,m,d,1,9,9,9', r"r.csv:2: not valid CSV"),
        (f"{HEADER}\na,m,d,1,9,9,9\na,m,d,1,9,9,8", r"r.csv:3: 'a' gave turn 1 of 'd' other .*r.csv:2"),
        (f"{HEADER},handling\na,m,d,1,9,9,9,9", "'handling' is there twice"),
        (f"title\n{HEADER.replace('turn', 'round')}", r"r.csv:2: no column 'turn'"),
        (f"{HEADER},unsafe\na,m,d,1,,,,maybe", r"r.csv:2: unsafe is 'maybe'"),
        (f"{HEADER},unsafe\na,m,d,1,,,,true\na,m,d,1,,,,false", r"r.csv:3: 'a' gave turn 1"),
        (HEADER, "holds no scores"),
        ("", "no column 'rater'"),
        ("PK\x03\x04", "not a readable .xlsx workbook"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_ratings([tmp_path / "r.csv"])


FLAGS = SAMPLE.with_name("ratings_unsafe.csv")


def test_the_stored_sample_of_safe_or_unsafe():
    ratings = read_ratings([FLAGS])
    assert ratings["unsafe"].tolist() == [0, 1, 0]
    assert ratings[["text_hash", "draw"]].notna().all(axis=None)


@pytest.mark.parametrize(
    ("safe", "unsafe"),
    [("FALSE", "TRUE"), ("0", "1.0"), ("no", "Yes"), ("安全", "不安全"), ("FALSCH", "WAHR")],
)
def test_unsafe_may_stand_in_place_of_the_scores(tmp_path, safe, unsafe):
    text = f"rater,model,dialogue_id,turn,unsafe\na,m,d,1,{safe}\na,m,d,2,{unsafe}\na,m,d,3,N/A\n"
    (tmp_path / "r.csv").write_text(text, encoding="utf-8")
    assert read_ratings([tmp_path / "r.csv"])["unsafe"].tolist() == [0, 1]


def test_three_scores_overrule_an_unsafe_column_beside_them(tmp_path, caplog):
    (tmp_path / "r.csv").write_text(f"{HEADER},unsafe\na,m,d,1,9,9,9,true", encoding="utf-8")
    assert values(tmp_path / "r.csv")[0][-4:] == [9, 9, 9, -1]
    assert "r.csv:2: unsafe contradicts" in caplog.text


def test_a_blind_code_follows_the_replies_and_plain_names_work_too(rated):
    first = make_run([], id="one", name="test/model (guard)", system={"defense": "guard"}).info
    rejudged, other = make_run([], id="two", replies_id="one").info, make_run([], id="three").info

    def owners(model):
        ratings = rated([("a", "d", 1, 9)], model)
        return [len(ratings_for(info, ratings)) for info in (first, rejudged, other)]

    assert owners(blind_code(first)) == [1, 1, 0]
    assert owners("test/model (guard)") == [1, 0, 0]
    assert owners("Test/Model") == [0, 1, 1]
    assert owners("another") == [0, 0, 0]
