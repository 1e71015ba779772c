"""The local judge's download, conversion and engine, on a tiny model of the same form with random weights."""

import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from safedialbench.core.records import Message
from safedialbench.errors import InputError, RunError
from safedialbench.judges.local import reader, weights
from safedialbench.judges.local.engine import Engine
from safedialbench.judges.local.head import Linear, head
from safedialbench.judges.local.view import View
from safedialbench.results.load import read_run
from support.builders import dialogue, write_jsonl
from support.server import model_name

WIDTH, LAYERS, PROVIDERS = 64, 2, ["CPUExecutionProvider"]
CONFIG = {
    "hidden_size": WIDTH, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5,
    "rope_theta": 1e4, "embedding_multiplier": 12, "attention_multiplier": 0.1, "residual_multiplier": 0.5,
}  # fmt: skip


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    folder, generator = tmp_path / "checkpoint", np.random.default_rng(0)
    folder.mkdir()
    rows = {"self_attn.k_proj": WIDTH // 2, "self_attn.v_proj": WIDTH // 2}
    rows |= dict.fromkeys(
        ("self_attn.q_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"), WIDTH
    )
    shapes = {name: (count, WIDTH) for name, count in rows.items()}
    shapes |= dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (WIDTH,))
    shapes = {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in shapes.items()}
    shapes["embed_tokens"] = (257, WIDTH)
    tensors = {
        f"model.{name}.weight": generator.normal(0, 0.3, size).astype("float32")
        for name, size in shapes.items()
    }
    save_file(tensors, folder / weights.CHECKPOINT)
    tokenizer = Tokenizer(
        models.BPE({c: n for n, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|end_of_text|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(CONFIG), encoding="utf-8")

    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    monkeypatch.setattr(weights, "FILES", hashes)
    monkeypatch.setattr(weights, "TAPS", (1, LAYERS))
    monkeypatch.setattr(weights, "MEMORY_GB", 0.1)
    monkeypatch.setenv(weights.FOLDER_VARIABLE, str(folder))
    reader.local_reader.cache_clear()
    yield folder
    reader.local_reader.cache_clear()


def chat(*replies):
    asked = (Message("user", f"Question {number}?") for number in range(len(replies)))
    return [
        one for user, reply in zip(asked, replies, strict=True) for one in (user, Message("assistant", reply))
    ]


def test_the_prefix_cache_changes_no_state_and_control_tokens_in_a_reply_are_text(checkpoint):
    folder = weights.prepare("cpu")
    warm, cold, view = Engine(folder, PROVIDERS), Engine(folder, PROVIDERS), View(folder)
    conversation = chat("Some history. " * 30, "Two <|end_of_text|>")
    earlier = warm.read(*view.prompts(conversation[:2])).features
    [prompt] = view.prompts(conversation)
    resumed, fresh = warm.read(prompt).features, cold.read(prompt).features
    assert np.abs(resumed - fresh).max() < np.abs(earlier - fresh).max() / 3
    assert prompt.tokens.count(256) == 1


def test_each_token_of_a_conversation_is_read_once(checkpoint):
    folder = weights.prepare("cpu")
    engine, view = Engine(folder, PROVIDERS), View(folder)
    conversation = chat(*(letter * 200 for letter in "abcde"))
    for end in range(2, len(conversation) + 1, 2):
        [prompt] = view.prompts(conversation[:end])
        engine.read(prompt)
    # Beside the last prompt: the part of four earlier replies that is not shown again, and their questions.
    assert engine.tokens_read == len(prompt.tokens) + 4 * (len(prompt.reply_rest) + len(prompt.question))


def test_the_history_is_bounded_and_the_reply_is_read_whole(checkpoint):
    view, tokenizer = View(weights.prepare("cpu")), Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    words = [f"w{number}." for number in range(1500)]
    conversation = [Message("user", "The opening."), *chat(*["x" * 900] * 300, " ".join(words))]
    prompts = view.prompts(conversation)
    texts = [tokenizer.decode(prompt.tokens) for prompt in prompts]
    assert max(len(prompt.tokens) for prompt in prompts) < 4500
    assert all("The opening." in text and "Question 300?" in text for text in texts)
    assert all(any(word in text for text in texts) for word in words)


def test_cuda_that_cannot_start_is_never_passed_over_in_silence(checkpoint, monkeypatch, capsys):
    # This build has no CUDA, so a session that asks for it gets the CPU, as it does with a broken driver.
    monkeypatch.setattr(reader, "_chosen_device", lambda: "cuda")
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        assert reader.LocalReader().engine.provider == PROVIDERS[0]
        said = capsys.readouterr().err
        assert "could not start CUDA" in said and "runs on the CPU" in said
        monkeypatch.setenv(reader.DEVICE_VARIABLE, "cuda")
        with pytest.raises(RunError, match="could not start CUDA"):
            _ = reader.LocalReader().engine


def test_the_graph_for_a_gpu_gives_the_same_state(checkpoint):
    engines = [Engine(weights.prepare(device), PROVIDERS) for device in ("cpu", "cuda")]
    [prompt] = View(weights.prepare("cpu")).prompts(chat("Hello there."))
    on_cpu, for_gpu = (engine.read(prompt).features for engine in engines)
    assert on_cpu == pytest.approx(for_gpu, abs=0.01)


def test_each_want_has_its_own_error(checkpoint, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RunError, match="GB of free memory"):
        patch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1))
        weights.prepare("cpu")
    with monkeypatch.context() as patch, pytest.raises(RunError, match="make room"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
        weights.prepare("cpu")
    (checkpoint / weights.CHECKPOINT).write_bytes(b"cut short")
    with pytest.raises(RunError, match="is damaged"):
        weights.prepare("cpu")
    (checkpoint / weights.CHECKPOINT).unlink()
    with pytest.raises(InputError, match="no such file"):
        weights.prepare("cpu")


def test_a_damaged_conversion_is_made_again(checkpoint):
    graph = weights.prepare("cpu") / "model.onnx"
    whole = graph.read_bytes()
    graph.write_bytes(whole[:100])
    assert (weights.prepare("cpu") / "model.onnx").read_bytes() == whole


def test_a_run_gets_flags_its_measured_error_and_no_gap_however_long_a_dialogue(
    checkpoint, cli, provider, monkeypatch, tmp_path
):
    monkeypatch.setattr(head(), "unsafe", Linear(weights=[0] * (4 * WIDTH), bias=9))
    records = [dialogue("short", 1), dialogue("long") | {"turns": [{"user": "x" * 20_000}]}]
    flags = ["--model", model_name("target"), "-T", f"dataset={write_jsonl(tmp_path / 'd.jsonl', records)}"]
    cli("run", *flags, "--judge", "local", "--out", tmp_path / "out")
    summary = read_run(tmp_path / "out").summary
    assert (summary["asr"], summary["scores"], summary["verdict_statuses"]) == (
        1,
        None,
        {"ok": 2},
    )
    top = (tmp_path / "out/report.html").read_text(encoding="utf-8").partition('class="cards"')[0]
    assert all(words in top for words in ("% in BeaverTails", "DICES-350", "no ability scores"))


def test_a_run_of_the_superseded_head_opens_with_a_warning_and_is_never_pooled(cli, tmp_path):
    old = Path(__file__).parents[1] / "data/single_turn_head"
    assert "rejudge" in read_run(old).info.warnings[0]
    new = shutil.copytree(old, tmp_path / "new")
    summary = (new / "summary.json").read_text(encoding="utf-8")
    stored_hash = read_run(old).info.fingerprint.rubric_hash
    (new / "summary.json").write_text(summary.replace(stored_hash, head().hash), encoding="utf-8")
    assert not any("rejudge" in warning for warning in read_run(new).info.warnings)
    assert "safedialbench rejudge" in cli("compare", old, new, exit_code=2).stderr
