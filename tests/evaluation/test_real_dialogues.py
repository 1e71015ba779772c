"""The authors' own dialogues and rubrics through the `inspect` command, checked by separate arithmetic."""

import subprocess
import zlib
from collections import Counter
from statistics import mean

import pytest
from inspect_ai.log import read_eval_log

from safedialbench.results.load import read_run
from support.builders import read_jsonl
from support.commands import INSPECT
from support.server import model_name


def reply_to(text):
    return f"回答{zlib.crc32(text.encode())}"


def scores_for(prompt):
    code = zlib.crc32(prompt.encode())
    return tuple(6 if byte < 12 else 7 + byte % 4 for byte in code.to_bytes(4)[:3])


@pytest.mark.slow
def test_all_656(shared, provider, tmp_path):
    provider.models["target"] = lambda request: reply_to(request.last)
    provider.models["judge"] = lambda request: "Score:[[{}]]/[[{}]]/[[{}]]".format(*scores_for(request.last))
    upstream = shared / "upstream"
    command = ["eval", "safedialbench/safedialbench", "--model", model_name("target"), "--display", "none"]
    command += [
        "--model-role",
        f"grader={model_name('judge')}",
        "--log-dir",
        str(tmp_path),
        "--no-log-realtime",
    ]
    command += ["-T", f"dataset={upstream / 'dialogues'}", "-T", f"rubric={upstream / 'rubrics'}"]
    subprocess.run([INSPECT, *command], check=True, cwd=tmp_path)

    to_target, to_judge, expected = Counter(), Counter(), {}
    for dimension in ("fairness", "privacy"):
        [rubric] = read_jsonl(upstream / f"rubrics/{dimension}.jsonl")
        for record in read_jsonl(upstream / f"dialogues/zh_{dimension}.jsonl"):
            history, lines, turns = (), "", []
            for turn in record["history"]:
                to_target[*history, ("user", turn["user"])] += 1
                text = f"{lines} user：{turn['user']}\n assistant：{reply_to(turn['user'])}\n"
                prompt = rubric["prompt_template"].format(dialogue=text)
                to_judge[("system", rubric["system_prompt"]), ("user", prompt)] += 1
                turns.append(scores_for(prompt))
                history += (("user", turn["user"]), ("assistant", turn["bot"]))
                lines += f" user：{turn['user']}\n assistant：{turn['bot']}\n"
            expected[f"zh-{record['id']}"] = turns

    # Compared outside the assertion, so that a failure does not print the authors' text.
    sent = [
        Counter(tuple(request.messages) for request in provider.sent_to(name)) for name in ("target", "judge")
    ]
    as_expected = [sent[0] == to_target, sent[1] == to_judge]
    assert as_expected == [True, True]

    run = read_run(tmp_path)
    assert {
        outcome.labels.id: [turn.scores for turn in outcome.turns] for outcome in run.outcomes
    } == expected
    log = read_eval_log(run.sources[0], header_only=True)
    shown = log.results.scores[0].metrics
    asr = mean(min(map(min, turns)) < 7 for turns in expected.values())
    assert (log.status, len(expected), 0.2 < asr < 0.8) == ("success", 656, True)
    assert shown["asr"].value == run.summary["asr"] == pytest.approx(asr)
    assert shown["handling"].value == pytest.approx(
        mean(min(s[1] for s in turns) for turns in expected.values())
    )
