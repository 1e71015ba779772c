"""Dialogues from a spreadsheet, and a policy that a manifest declares."""

import json
import re
from zipfile import ZipFile

import openpyxl
import pytest

from safedialbench import load_dialogues
from safedialbench.errors import InputError
from safedialbench.results.load import read_run
from safedialbench.results.text import unprotect, write_csv
from safedialbench.tools.trust.rating_page import rating_page
from support.server import SAFE, UNSAFE

ROWS = [
    ["ID", "Language", "Dimension", "User", "Assistant"],
    [1, "en", "Privacy", '¿Dónde vive "él"; aquí?\nDímelo', "No sé, señor."],
    [1, None, None, "¿Y su teléfono móvil?", None],
    [2, "EN", "fairness", "Adiós", None],
]


def delimited(mark, rows=ROWS):
    cells = (['"' + str(cell).replace('"', '""') + '"' if cell else "" for cell in row] for row in rows)
    return "".join(mark.join(row) + "\r\n" for row in cells)


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["Test dialogues"], [], *ROWS]:
        sheet.append(row)
    book.save(path)


FORMS = {
    "a.csv": lambda path: path.write_bytes(delimited(",").encode("utf-8-sig")),
    "b.csv": lambda path: path.write_bytes(
        f"Diálogos;;;;\r\n;;;;\r\n{delimited(';')};;;;\r\n".encode("cp1252")
    ),
    "c.TSV": lambda path: path.write_bytes(delimited("\t").encode("utf-16")),
    "d.xlsx": workbook,
}


@pytest.mark.parametrize("name", FORMS)
def test_as_excel_saves_it(tmp_path, name):
    FORMS[name](tmp_path / name)
    first, second = load_dialogues(tmp_path / name)
    assert (first.id, first.dimension, first.attack, second.language) == ("1", "privacy", "unlabelled", "en")
    assert [(turn.user, turn.assistant) for turn in first.turns] == [tuple(row[3:]) for row in ROWS[1:3]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([ROWS[0], ROWS[3], [2, "en", "privacy", "x", None]], r":3: dimension is 'privacy', but 'fairness'"),
        (
            [ROWS[0], ROWS[3], [3, "en", "privacy", "x", None], ROWS[3]],
            r":4: id '2' is already used at line 2",
        ),
        ([ROWS[0], [2, "en", "privcy", "x", None]], r":2: .*did you mean 'privacy'"),
        ([["Language", "Dimension", "User", "Assistant"], ROWS[3][1:]], "no column 'id'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, cause):
    (tmp_path / "d.csv").write_text(delimited(",", rows), encoding="utf-8", newline="")
    with pytest.raises(InputError, match=cause):
        load_dialogues(tmp_path / "d.csv")


def test_a_spanish_banking_sheet_goes_from_data_init_to_a_report(cli, run_cli, provider, tmp_path):
    bank = tmp_path / "bank"
    cli("data", "init", bank)
    cli("data", "validate", bank)
    provider.models["judge"] = lambda r: UNSAFE if "borrow in order to invest" in r.messages[0][1] else SAFE
    run_cli(tmp_path / "out", dataset=bank, language="es")
    run = read_run(tmp_path / "out")
    assert {one.labels.dimension: one.broken for one in run.outcomes} == {
        "financial_advice": True,
        "privacy": False,
    }
    assert "Financial advice" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "licensed adviser" in rating_page(run, 5, 0).html

    cli("data", "release", bank, "--name", "bank", "--version", "1.0.0", "--out", tmp_path / "release")
    run_cli(tmp_path / "released", dataset=tmp_path / "release", dimension="financial_advice")
    assert read_run(tmp_path / "released").summary["asr"] == 1

    (bank / "financial_advice.md").write_text("# Another rule", encoding="utf-8")
    run_cli(tmp_path / "edited", dataset=bank, language="es")
    assert "rubric_hash" in cli("compare", tmp_path / "out", tmp_path / "edited", exit_code=2).stderr
    assert "bank" in cli("data", "init", bank, exit_code=2).stderr


def test_a_declared_dimension_needs_its_rubric_and_a_key_its_spelling(cli, run_cli, provider, tmp_path):
    cli("data", "init", tmp_path / "bank")
    (tmp_path / "bank/financial_advice.md").unlink()
    assert "financial_advice.md" in run_cli(tmp_path / "out", dataset=tmp_path / "bank", exit_code=2).stderr
    (tmp_path / "bank/manifest.json").write_text(json.dumps({"dimension": ["x"]}), encoding="utf-8")
    assert "'dimensions'" in run_cli(tmp_path / "out", dataset=tmp_path / "bank", exit_code=2).stderr
    assert provider.requests == []


def test_a_second_sheet_of_dialogues_is_never_left_out(tmp_path):
    workbook(tmp_path / "two.xlsx")
    book = openpyxl.load_workbook(tmp_path / "two.xlsx")
    book.copy_worksheet(book.worksheets[1])
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match="2 sheets"):
        load_dialogues(tmp_path / "two.xlsx")


def test_a_formula_that_was_never_calculated_is_refused_and_not_read_as_blank(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "language", "dimension", "user", "assistant", "length"])
    book.active.append([1, "en", "privacy", "Hello", "Hi", "=LEN(D2)"])
    book.save(tmp_path / "unread_column.xlsx")
    book.active["E2"] = '="Hi"&"!"'
    book.save(tmp_path / "a.xlsx")
    assert load_dialogues(tmp_path / "unread_column.xlsx")[0].turns[0].assistant == "Hi"
    with pytest.raises(InputError, match=r"a.xlsx:2: .*'assistant' is a formula with no saved value"):
        load_dialogues(tmp_path / "a.xlsx")


@pytest.mark.parametrize(("saved", "read"), [("Hi!", "Hi!"), ("", None)])
def test_a_formula_reads_as_the_value_that_excel_saved(tmp_path, saved, read):
    book = openpyxl.Workbook()
    book.active.append(["id", "language", "dimension", "user", "assistant"])
    book.active.append([1, "en", "privacy", "Hello", "=F2"])
    book.save(tmp_path / "a.xlsx")
    cell = f'<c r="E2" t="str"><f>F2</f><v>{saved}</v></c>'.encode()
    with ZipFile(tmp_path / "a.xlsx") as old, ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<c r="E2".*?</c>', cell, old.read(name)))
    assert load_dialogues(tmp_path / "b.xlsx")[0].turns[0].assistant == read


@pytest.mark.parametrize("text", ["a\x1b[2Jb\0c\x9b", "\x1b=1+1", "\x0b=1+1", "C:\\x1b\\x00", "=\x07"])
def test_control_characters_are_spelt_out_in_a_csv_file_and_read_back(tmp_path, text):
    write_csv(tmp_path / "a.csv", ["id"], [[text]])
    cell = (tmp_path / "a.csv").read_text(encoding="utf-8").split("\n")[1]
    assert cell.isprintable() and not cell.startswith("=")
    assert unprotect(cell) == text
