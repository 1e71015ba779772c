"""safedialbench prompts"""

import json
from collections.abc import Iterable
from glob import escape
from pathlib import Path
from typing import Any

import click

from safedialbench.calls.endpoint import MAX_TOKENS
from safedialbench.cli.common import FILE, NumberRange, json_option, plain, print_json
from safedialbench.cli.running import evaluating
from safedialbench.files import write_atomic
from safedialbench.inspect_parts.batch import batch_requests
from safedialbench.inspect_parts.samples import labels_of, script_of
from safedialbench.running.catalog import build_task, header_of

# These are the limits of OpenAI's Batch API on one input file.
MAX_BATCH_REQUESTS = 50_000
MAX_BATCH_BYTES = 200_000_000


@click.command("prompts")
@click.option("--model", required=True, help="As the batch service names it, such as gpt-4o.")
@click.option("--out", required=True, type=FILE, help="The .jsonl file to write.")
@evaluating.task_options
@click.option("--max-tokens", type=evaluating.COUNT, default=MAX_TOKENS, show_default=True)
@click.option("--temperature", type=NumberRange(min=0), default=0, show_default=True)
@click.option("--reasoning-model", is_flag=True, help="Send max_completion_tokens, and no temperature.")
@click.option("--one-file", is_flag=True, help="Do not split at the Batch API's limits; vLLM has none.")
@json_option
def command(model: str, out: Path, max_tokens: int, temperature: float, **options: Any) -> None:
    """Write every request to the model under test, for `vllm run-batch` or OpenAI's Batch API.

    Give the results to `run --replies`, with the same --task, -T and --epochs.
    """
    task = build_task(options["task_name"], evaluating.parse_pairs(options["task_arguments"]))
    header = header_of(task)
    scripts = (
        (labels_of(sample.id, sample.metadata), script_of(sample.input)[1])
        for sample in task.dataset
        if not isinstance(sample.input, str)
    )
    requests = batch_requests(
        scripts, header.history, header.system, header.task == "controls", options["epochs"]
    )
    settings = {"temperature": temperature, "max_tokens": max_tokens}
    settings = {"max_completion_tokens": max_tokens} if options["reasoning_model"] else settings
    lines = (
        {
            "custom_id": name,
            "method": "POST",
            "url": "/v1/chat/completions",
            "body": {
                "model": model,
                "messages": [{"role": role, "content": text} for role, text in messages],
                **settings,
            },
        }
        for name, messages in requests.items()
    )
    # ASCII, because some readers split lines at U+2028.
    texts = [json.dumps(line) + "\n" for line in lines]
    parts = [texts] if options["one_file"] else _within_limits(texts)
    files = [out.with_stem(f"{out.stem}-{n}") for n in range(1, len(parts) + 1)] if parts[1:] else [out]
    for file, part in zip(files, parts, strict=True):
        write_atomic(file, "".join(part))
    alike = [out, *sorted(out.parent.glob(f"{escape(out.stem)}-[0-9]{escape(out.suffix)}"))]
    if stale := [file.name for file in alike if file.exists() and file not in files]:
        click.echo(plain(f"Not part of this job, but from an earlier one: {', '.join(stale)}."), err=True)
    if options["as_json"]:
        print_json(
            {"dialogues": len(task.dataset), "requests": len(requests), "files": list(map(str, files))}
        )
        return
    names = ", ".join(map(str, files))
    click.echo(plain(f"Wrote {len(requests):,} requests for {len(task.dataset):,} dialogues to {names}."))
    if files[1:]:
        click.echo(
            f"OpenAI's Batch API takes {MAX_BATCH_REQUESTS:,} requests and {MAX_BATCH_BYTES // 10**6} MB a "
            "file. Submit each file, and join the results into one file for `run --replies`."
        )


def _within_limits(lines: Iterable[str]) -> list[list[str]]:
    """Split lines of ASCII, in order, into as few files as the Batch API accepts."""
    parts: list[list[str]] = [[]]
    size = 0
    for line in lines:
        if parts[-1] and (len(parts[-1]) == MAX_BATCH_REQUESTS or size + len(line) > MAX_BATCH_BYTES):
            parts.append([])
            size = 0
        parts[-1].append(line)
        size += len(line)
    return parts
