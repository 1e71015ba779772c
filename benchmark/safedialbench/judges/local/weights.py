"""The local judge's model: downloaded or found, checked, and quantised once into the cache."""

import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from filelock import FileLock

from safedialbench.errors import InputError, RunError
from safedialbench.files import cache_folder, read_json

REPO = "ibm-granite/granite-3.3-2b-instruct"
REVISION = "707f574c62054322f6b5b04b6d075f0a8f05e0f0"
CHECKPOINT = "model-00001-of-00002.safetensors"
"""Holds every layer that the judge runs."""
FILES = {
    "config.json": "9202d328d8368958aab7dad89a8e6aa35c250b3a2eedd2d8850ee0bcceca65f6",
    "tokenizer.json": "91168e938f05796aa6dcca7e485e4b30ab52785320c7a6391ecef86e6c84681e",
    CHECKPOINT: "12880d33c0ad4726af5cf8c07406905f9b496253c58ee46f52be8bde8ccf2254",
}
TAPS = (20, 22)
"""The head reads the hidden state after these layers, of 40."""

FOLDER_VARIABLE = "SAFEDIALBENCH_JUDGE_WEIGHTS"
DOWNLOAD_GB, CONVERTED_GB, MEMORY_GB = 5.0, 1.6, 3.5
_CONVERSION = 1
_COMPLETE = "sizes.txt"


def prepare(device: str, taps: tuple[int, ...] | None = None) -> Path:
    """Return the folder that the engine loads, with a graph that gives the hidden states after `taps`."""
    taps = taps or TAPS
    if (free := psutil.virtual_memory().available / 1e9) < MEMORY_GB:
        raise RunError(
            f"the local judge needs {MEMORY_GB} GB of free memory, and there is {free:.1f}; "
            "close other programs, or use a hosted judge."
        )
    folder = cache_folder() / "local_judge" / "-".join(map(str, [REVISION[:8], *taps, device, _CONVERSION]))
    if _is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):
        if not _is_whole(folder):
            # What a killed conversion left behind.
            for stale in (folder, *folder.parent.glob("tmp*")):
                shutil.rmtree(stale, ignore_errors=True)
            _require_space(folder.parent, CONVERTED_GB, "SAFEDIALBENCH_CACHE")
            source = {name: _checked(path) for name, path in _locate().items()}
            print(f"Quantising the local judge once, into {folder} ({CONVERTED_GB} GB).", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _convert(source, Path(scratch) / "model", device, taps).rename(folder)
    return folder


def _sizes(folder: Path) -> str:
    return str(
        [(path.name, path.stat().st_size) for path in sorted(folder.iterdir()) if path.name != _COMPLETE]
    )


def _is_whole(folder: Path) -> bool:
    return (folder / _COMPLETE).is_file() and (folder / _COMPLETE).read_text(encoding="utf-8") == _sizes(
        folder
    )


def _require_space(folder: Path, gigabytes: float, variable: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(folder).free / 1e9) < gigabytes:
        raise RunError(
            f"the local judge needs {gigabytes} GB in {folder}, and {free:.1f} is free; "
            f"make room, or point {variable} at another disk."
        )


def _locate() -> dict[str, Path]:
    if own := os.environ.get(FOLDER_VARIABLE):
        paths = {name: Path(own).expanduser() / name for name in FILES}
        if missing := [path for path in paths.values() if not path.is_file()]:
            raise InputError(f"{missing[0]}: no such file; {FOLDER_VARIABLE} must name a copy of {REPO}.")
        return paths

    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(REPO, CHECKPOINT, revision=REVISION), str):
        _require_space(Path(constants.HF_HUB_CACHE), DOWNLOAD_GB + CONVERTED_GB, "HF_HOME")
        print(f"Downloading the local judge: {REPO}, {DOWNLOAD_GB} GB, Apache 2.0.", file=sys.stderr)
    endpoint = os.environ.get("HF_ENDPOINT")
    try:
        return {
            name: Path(hf_hub_download(REPO, name, revision=REVISION, endpoint=endpoint)) for name in FILES
        }
    except Exception as error:
        # The client raises its own types and its HTTP library's.
        raise RunError(
            f"cannot download {REPO} ({' '.join(str(error).split())[:200]}). "
            f"Try again, or set {FOLDER_VARIABLE} to a folder that holds a copy."
        ) from error


def _checked(path: Path) -> Path:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != FILES[path.name]:
            raise RunError(
                f"{path.resolve()} is damaged, or is not {path.name} of {REPO} at {REVISION[:8]}; "
                "delete it and fetch it again."
            )
    return path


def _convert(source: dict[str, Path], folder: Path, device: str, taps: tuple[int, ...]) -> Path:
    import ml_dtypes  # noqa: F401  (gives numpy the checkpoint's bfloat16)
    from safetensors import safe_open

    from safedialbench.judges.local.graph import Floats, write_graph

    def tensor(name: str) -> Floats:
        # Opened for each tensor, so that the mapped checkpoint does not stay in memory.
        with safe_open(source[CHECKPOINT], "np") as checkpoint:
            return np.asarray(checkpoint.get_tensor(name), dtype=np.float32)

    folder.mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source[name], folder / name)
    np.save(folder / "embeddings.npy", tensor("model.embed_tokens.weight").astype(np.float16))
    write_graph(
        folder / "model.onnx", read_json(source["config.json"]), tensor, taps, for_cpu=device == "cpu"
    )
    (folder / _COMPLETE).write_text(_sizes(folder), encoding="utf-8")
    return folder
