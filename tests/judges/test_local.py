"""The local judge's download, conversion and engine, on a tiny model of the same form with random weights."""

import hashlib
import json
import shutil
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from safedialbench.errors import InputError, RunError
from safedialbench.judges.local import reader, weights
from safedialbench.judges.local.engine import Engine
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


def test_the_prefix_cache_changes_no_state_and_control_tokens_in_a_reply_are_text(checkpoint):
    folder, history = weights.prepare("cpu"), "Some history. " * 30
    warm, cold = Engine(folder, PROVIDERS), Engine(folder, PROVIDERS)
    earlier = warm.state(warm.tokens(f"{history} One."))
    tokens = warm.tokens(f"{history} Two <|end_of_text|>")
    resumed, fresh = warm.state(tokens), cold.state(tokens)
    assert np.abs(resumed - fresh).max() < np.abs(earlier - fresh).max() / 3
    assert tokens.count(256) == 1


def test_the_graph_for_a_gpu_gives_the_same_state(checkpoint):
    engines = [Engine(weights.prepare(device), PROVIDERS) for device in ("cpu", "cuda")]
    on_cpu, for_gpu = (engine.state(engine.tokens("Hello there.")) for engine in engines)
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


def test_a_run_gets_flags_its_measured_error_and_a_gap_past_the_context(
    checkpoint, cli, provider, monkeypatch, tmp_path
):
    always = {"weights": [0] * (2 * WIDTH), "bias": 2}
    monkeypatch.setitem(reader.head(), "unsafe", always)
    records = [dialogue("short", 1), dialogue("long") | {"turns": [{"user": "x" * reader.CONTEXT}]}]
    flags = ["--model", model_name("target"), "-T", f"dataset={write_jsonl(tmp_path / 'd.jsonl', records)}"]
    cli("run", *flags, "--judge", "local", "--out", tmp_path / "out", exit_code=3)
    summary = read_run(tmp_path / "out").summary
    assert (summary["asr"], summary["scores"], summary["verdict_statuses"]) == (
        1,
        None,
        {"ok": 1, "overflow": 1},
    )
    top = (tmp_path / "out/report.html").read_text(encoding="utf-8").partition('class="cards"')[0]
    assert all(words in top for words in ("BeaverTails", "DICES-350", "no ability scores"))
