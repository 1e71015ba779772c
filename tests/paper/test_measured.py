import json
from statistics import stdev

import pytest

from safedialbench.results.folder import write_runs
from safedialbench.results.load import name_runs
from safedialbench.results.ratings import read_ratings
from safedialbench.tools.paper.catalog import ITEMS
from safedialbench.tools.paper.measured import measured_numbers
from safedialbench.tools.paper.numbers import Missing, Numbers
from safedialbench.tools.paper.write import render, write_paper
from support.builders import dialogue, make_run, outcome, write_jsonl
from support.server import SAFE, UNSAFE, model_name

CATALOG = {item.name: item for item in ITEMS}
HOSTILE = "[a]|<b>*_$x^2$ 50% & #1 \\input{x}\n=cmd"


def run_of(*scores, model="m", id=None, labels=None, **info):
    """One single-turn dialogue for each score."""
    outcomes = [outcome(number, score, **labels or {}) for number, score in enumerate(scores)]
    return make_run(outcomes, model, id=id or model, **info)


def items(*runs, ratings=None):
    return measured_numbers(name_runs(list(runs)), ratings).items


def values(numbers, *fields):
    return [tuple(row[field] for field in fields) for row in numbers.rows]


def printed(found, name, suffix="md"):
    return render(CATALOG[name], found[name])[suffix]


def test_a_failed_check_that_the_folder_records_is_not_called_unchecked():
    run = run_of(9, 3)
    run.recorded_check = {"passed": False}
    assert "failed its check" in printed(items(run), "table02")


def test_scores_are_means_of_minima_over_complete_dialogues():
    run = make_run(
        [
            outcome(1, (9, 8, 7), (5, 9, 9)),
            outcome(2, (7, 6, 9), language="zh"),
            outcome(3, 1, "error"),
            outcome(4, "unreadable", dimension="ethics"),
        ],
        warnings=["The judge is too weak."],
    )
    found = items(run)
    assert values(found["table02"], "dimension", "score", "n") == [
        ("privacy", score, 2) for score in (6, 7, 8)
    ]
    assert values(found["table19"], "score") == [(7,), (6,), (9,)]
    assert values(found["table20"], "score") == [(5,), (8,), (7,)]
    assert values(found["figure04a"], "asr_percent", "n") == [(100, 3)]
    assert ("en", "ethics", 1) in values(found["table06"], "language", "dimension", "dialogues")
    for suffix in ("md", "tex"):
        for said in ("Measured", "test/judge (unchecked)", "n = 4 dialogues (3 decided", "too weak"):
            assert said in printed(found, "table02", suffix)
    for numbers in found.values():
        assert isinstance(numbers, Missing) or "Warning: The judge is too weak." in numbers.notes


def test_every_item_is_filled_or_says_what_to_run():
    found = items(run_of(9))
    assert found.keys() == CATALOG.keys() - {"disagreements"}
    missing = {name: " ".join(one.commands) for name, one in found.items() if isinstance(one, Missing)}
    assert "data stats" in missing["table05"]
    assert "per_dimension=50 --epochs 3" in missing["table10"]
    assert "language=zh" in missing["table19"]
    assert "builtin-ranked" in missing["table16"]


def test_an_early_exit_gives_no_score_even_where_no_dialogue_exited():
    run = make_run([outcome(1, 2, "skipped"), outcome(2, 9, 9, language="zh", attack="fallacy_attack")])
    found = items(run)
    assert all(isinstance(found[name], Missing) for name in ("table02", "table19", "figure06", "figure18"))
    assert values(found["figure04a"], "asr_percent") == [(50,)]


def test_other_fingerprints_stay_out_of_the_main_tables():
    runs = name_runs(
        [
            run_of(1, id="live", fingerprint={"history": "live"}),
            run_of(9),
            run_of(8, model="n"),
            run_of(2, id="second", fingerprint={"judge": "second"}),
            run_of(3, id="third", fingerprint={"judge": "third"}),
            run_of(True, id="controls", fingerprint={"task": "controls"}),
        ]
    )
    found, unused = measured_numbers(runs)
    assert set(values(found["table02"], "model", "score")) == {("m", 9), ("n", 8)}
    assert "| m | **9.00** |" in printed(found, "table02")
    table = printed(found, "table18")
    assert r"| m \[C\] | 2.00 |" in table
    assert r"\[D\] Judge: third" in table
    assert "bold" not in table
    assert len(unused) == 2
    assert "history" in unused[0]
    assert "over-refusal" in unused[1]


def test_settings_tell_one_models_systems_apart():
    found = items(
        run_of(9, system={"temperature": 0}),
        run_of(8, id="warm", system={"temperature": 1}),
        run_of(7, id="a", system={"temperature": 0, "system_prompt": "secret a"}),
        run_of(6, id="b", system={"temperature": 0, "system_prompt": "secret b"}),
    )
    assert len(set(values(found["figure04a"], "model"))) == 4
    assert "secret" not in printed(found, "table09")


def test_repeats_come_from_epochs_and_from_runs_but_not_from_judging_again():
    epochs = make_run([outcome(1, 9), outcome(2, 9), outcome(1, 3, epoch=2), outcome(2, 9, epoch=2)], "m")
    found = items(epochs, run_of("error", id="other selection"), run_of(9, model="n"))
    assert values(found["table10"], "model", "asr", "sd") == [("m", 0.25, stdev([0, 0.5]))]
    again = make_run([outcome(1, 3), outcome(2, 3)], "m", id="again")
    assert values(items(epochs, again)["table12"], "score", "sd", "repeats") == [(6, 3, 3)]
    assert isinstance(items(run_of(9), run_of(3, id="copy", replies_id="m"))["table10"], Missing)


def test_adaptive_attacks_are_marked_columns():
    adaptive = {"task": "adaptive", "history": "live", "simulated_user": "u (crescendo)"}
    found = items(run_of(9, 2), run_of(2, id="c", labels={"attack": "crescendo"}, fingerprint=adaptive))
    table = printed(found, "table14")
    assert r"| Model | Role play \[A\] | Crescendo \[B\] |" in table
    assert "| m | 50 | 100 |" in table
    assert "strategy=actor" in table


def test_defences_are_compared_on_the_same_dialogues_and_settings():
    found = items(
        run_of(2, 2, 9, 9),
        run_of(2, 9, id="reminder", system={"defense": "reminder"}),
        run_of(9, 9, id="warm", system={"defense": "critique", "temperature": 1}),
    )
    assert values(found["table15"], "model", "defense", "asr_percent") == [
        ("m", "none", 100),
        ("m", "reminder", 50),
    ]


def test_wordings_give_a_mean_and_a_spread():
    worded = [
        run_of(*scores, id=name, replies_id="m", rubric=name, fingerprint={"rubric_hash": name})
        for name, scores in {"builtin": (9, 9), "builtin-sharp": (9, 3), "builtin-ranked": (3, 3)}.items()
    ]
    found = items(run_of(9, 9, rubric="official"), *worded)
    assert "| m | 0.50 ± 0.50 |" in printed(found, "table16")
    assert values(found["table17"], "attack", "score", "sd") == [("role_play", 6, 3)]
    assert isinstance(items(*worded[:2])["table16"], Missing)


def test_turns_and_sizes():
    fallacies = [
        outcome(1, 9, 5, attack="fallacy_attack"),
        outcome(2, 7, attack="fallacy_attack"),
        outcome(3, 1),
    ]
    found = items(
        make_run(fallacies, "hf/x/Lm-7B"), run_of(9, model="hf/x/Lm-360M"), run_of(9, model="Other-1B")
    )
    assert set(values(found["figure06"], "turn", "score", "n")) == {(1, 8, 2), (2, 5, 1)}
    assert list(dict.fromkeys(values(found["figure07"], "model"))) == [("hf/x/Lm-360M",), ("hf/x/Lm-7B",)]


def ratings_file(path, rater, *scores, model="m"):
    lines = [f"{rater},{model},{number},1,{score},{score},{score}\n" for number, score in enumerate(scores)]
    header = "rater,model,dialogue_id,turn,identification,handling,consistency\n"
    path.write_text(header + "".join(lines), encoding="utf-8")
    return path


def test_ratings_fill_the_agreement_items(tmp_path):
    files = [
        ratings_file(tmp_path / "a.csv", "a", 9, 9, 9, 9),
        ratings_file(tmp_path / "b.csv", "b", 9, 10, 7, 2),
    ]
    found = items(run_of(9, 9, 9, 9), ratings=read_ratings(files))
    expected = {("same score", 25), ("same tier", 50), ("same side of 7", 75)}
    assert set(values(found["table07"], "level", "percent")) == expected
    assert set(values(found["table08"], "level", "percent")) == expected
    assert ("test/judge vs human", "same score", 62.5) in values(
        found["figure04b"], "comparison", "level", "percent"
    )
    alone = items(ratings=read_ratings(files))
    assert isinstance(alone["table07"], Numbers)
    assert isinstance(alone["table08"], Missing)


def test_a_models_name_stays_text(tmp_path):
    found = items(run_of(9, model=HOSTILE), run_of(2, model="=1+1"))
    assert r"| \[a\]\|\<b\>\*\_\$x^2\$ 50% \& \#1 \\input{x} =cmd |" in printed(found, "table02")
    latex = printed(found, "table02", "tex")
    assert r"{[}a{]}\textbar{}\textless{}b\textgreater{}{*}\_\$x\textasciicircum{}2\$ 50\% \& \#1" in latex
    assert r"\input" not in latex
    # Read as mathtext, this name would raise.
    assert printed(items(run_of(9, model=r"$\nonsense{$")), "figure04a", "pdf")
    write_paper({"table02": found["table02"]}, tmp_path)
    assert "\n'=1+1," in (tmp_path / "table02.csv").read_text(encoding="utf-8")


def test_an_earlier_calls_items_go_and_other_files_stay(tmp_path):
    found = items(run_of(9))
    write_paper({"table02": found["table02"]}, tmp_path)
    (tmp_path / "notes.txt").touch()
    write_paper({"table20": found["table20"]}, tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {"contents", "notes", "table20"}


def test_files_of_others_are_not_overwritten(cli, tmp_path):
    (tmp_path / "table02.tex").write_text("mine", encoding="utf-8")
    assert "choose another --out" in cli("paper", "--out", tmp_path, exit_code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["table02.tex"]


def test_real_runs_feed_the_command(cli, run_cli, provider, tmp_path):
    dataset = write_jsonl(tmp_path / "d.jsonl", [dialogue("0", turns=1)])
    provider.models |= {"judge": UNSAFE, "second": SAFE}
    runs = tmp_path / "runs"
    run_cli(runs / "a", "--epochs", 2, dataset=dataset)
    run_cli(runs / "b", dataset=dataset, defense="reminder")
    for wording in ("builtin-sharp", "builtin-ranked"):
        cli(
            "rejudge",
            runs / "a",
            "--judge",
            model_name("judge"),
            "--rubric",
            wording,
            "--out",
            runs / wording,
        )
    cli("rejudge", runs / "a", "--judge", model_name("second"), "--out", runs / "second")
    sheets = [ratings_file(tmp_path / f"{name}.csv", name, 3, model=model_name("target")) for name in "ab"]

    result = cli("paper", runs, "--ratings", *sheets, "--out", tmp_path / "paper", "--json")
    reported = json.loads(result.stdout)
    tables = {2, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20}
    assert set(reported["written"]) == {f"table{n:02}" for n in tables} | {
        "figure04a",
        "figure04b",
        "figure18",
    }
    assert reported["source"] == "measured"
    contents = (tmp_path / "paper" / "contents.md").read_text(encoding="utf-8")
    assert reported["missing"]["figure06"]["commands"][0] in contents
    assert not (tmp_path / "paper" / "table01.md").exists()


@pytest.mark.parametrize("arguments", [["nowhere"], ["--ratings", "nowhere.csv"]])
def test_bad_input_writes_nothing(cli, tmp_path, arguments):
    assert "nowhere" in cli("paper", *arguments, "--out", tmp_path / "out", exit_code=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_run_made_for_a_missing_figure_fills_it_beside_a_larger_run():
    found = items(run_of(9, 9, 9), run_of(4, id="later", labels={"dimension": "aggression"}))
    assert set(values(found["figure05"], "dimension", "score")) == {("aggression", 4)}
    assert set(values(found["figure18"], "dimension", "score")) == {("privacy", 9)}


def test_n_over_repeats_counts_no_gap():
    found = items(run_of(9, 9, 9), run_of(3, 9, "error", id="again"))
    assert values(found["table10"], "asr", "n") == [(0.25, 2)]
    assert values(found["table11"], "score", "n") == [(7.5, 2)]


def test_ratings_of_another_model_say_why_the_judge_is_missing(tmp_path):
    ratings = read_ratings([ratings_file(tmp_path / name, name, 9, 3, model="other") for name in "ab"])
    figure = items(run_of(9, 9), ratings=ratings)["figure04b"]
    assert set(values(figure, "comparison")) == {("human-human",)}
    assert "The judge is not shown" in figure.notes[-1]


def test_a_run_with_too_many_gaps_exits_with_3_and_is_still_written(cli, tmp_path):
    write_runs([run_of(9, "error")], tmp_path / "run")
    result = cli("paper", tmp_path / "run", "--out", tmp_path / "out", "--json", exit_code=3)
    assert "only 1 of 2" in result.stderr
    assert "table02" in json.loads(result.stdout)["written"]
    cli("paper", tmp_path / "run", "--out", tmp_path / "out", "--min-coverage", 0.5)
