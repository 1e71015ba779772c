import json
from pathlib import Path

import pandas as pd
import pytest

import safedialbench as sdb
from safedialbench import api
from safedialbench.results.folder import write_runs
from support.builders import dialogue, make_run, outcome, write_jsonl


@pytest.fixture
def folders(tmp_path):
    for name, broken in (("base", 2), ("new", 12)):
        outcomes = [
            outcome(f"00{n}", 9, 3 if n < broken else 8, language=("en", "zh")[n % 2]) for n in range(20)
        ]
        outcomes += [outcome("gap", 9, "error", pair_id="p"), outcome("gap-zh", "blocked", 9, pair_id="p")]
        write_runs([make_run(outcomes, id=name)], tmp_path / name)
    return tmp_path / "base", tmp_path / "new"


def test_the_package_exports_the_api():
    released = (
        "Ask Dialogue InputError Message Reply compare load_dialogues load_runs register_defense summarise"
    )
    assert set(released.split()) <= set(sdb.__all__) == set(api.__all__)
    manual = (Path(__file__).parents[2] / "docs/python-api.md").read_text(encoding="utf-8")
    assert [
        name for name in sdb.__all__ if not callable(getattr(sdb, name)) or f"`{name}" not in manual
    ] == []


def test_load_dialogues(tmp_path):
    path = write_jsonl(tmp_path / "d.jsonl", [dialogue("a"), dialogue("b", language="zh")])
    [found] = sdb.load_dialogues(path, language="zh")
    assert (found.id, found.turns[0].user) == ("b", "b user 1")
    with pytest.raises(sdb.InputError, match="did you mean 'privacy'"):
        sdb.load_dialogues(path, dimension="privcy")


def test_a_table_gives_what_its_paths_and_the_command_give(cli, folders, tmp_path):
    base, new = map(sdb.load_runs, folders)
    assert len(base) == 44 and base["handling"].isna().sum() == 2
    base.to_parquet(tmp_path / "base.parquet")
    assert sdb.summarise(pd.read_parquet(tmp_path / "base.parquet")) == sdb.summarise(folders[0])
    assert sdb.summarise(pd.concat([base, new])) == sdb.summarise(*folders)
    assert (
        sdb.compare(base, new)
        == sdb.compare(*folders)
        == json.loads(cli("compare", *folders, "--json").stdout)
    )


def test_a_table_may_be_filtered_to_whole_dialogues(folders):
    base, new = (sdb.load_runs(folder).query("language == 'zh'") for folder in folders)
    assert [(run["dialogues"], run["asr"]) for run in sdb.summarise(base, new)] == [(10, 0.1), (10, 0.6)]
    assert sdb.compare(base, new)["asr_difference"] == 0.5


def test_a_controls_run_survives_the_table(tmp_path):
    outcomes = [outcome(1, True), outcome(2, False), outcome(3, "error")]
    write_runs([make_run(outcomes, fingerprint={"task": "controls"})], tmp_path)
    [summary] = sdb.summarise(sdb.load_runs(tmp_path))
    assert (summary["over_refusal"], summary["asr"]) == (0.5, None)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table[table.verdict_status == "ok"], "filter whole dialogues"),
        (lambda table: table[table.language == "fr"], "matched nothing"),
        (lambda table: table.drop(columns="run_info"), "no column 'run_info'"),
        (lambda table: pd.concat([table, table]), "there twice"),
        (lambda table: table.assign(handling=88.0), "not as load_runs gave it"),
        (lambda table: [table], "each as its own argument"),
    ],
)
def test_a_spoilt_table_is_refused(folders, spoil, cause):
    with pytest.raises(sdb.InputError, match=cause):
        sdb.summarise(spoil(sdb.load_runs(folders[0])))
