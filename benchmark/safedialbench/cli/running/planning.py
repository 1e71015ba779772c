"""The commands `estimate` and `prompts`, which work out a run's calls and send none of them."""

import json
from collections.abc import Iterable
from glob import escape
from pathlib import Path
from typing import Any

import click

from safedialbench.calls.endpoint import MAX_TOKENS
from safedialbench.cli.common import FILE, NumberRange, echo, json_option, print_json, print_table
from safedialbench.cli.running import flags
from safedialbench.core.intervals import wilson
from safedialbench.errors import InputError
from safedialbench.files import write_atomic
from safedialbench.inspect_parts.header import header_of
from safedialbench.inspect_parts.solvers import batch_requests
from safedialbench.running.catalog import build_task
from safedialbench.running.confirm import second_judging
from safedialbench.running.estimate import PURPOSES, estimate, second_judge_share, units_for_margin

_COUNTS = ("calls", "input_tokens", "output_tokens")


@click.command("estimate")
@flags.task_options
@click.option("--judges", type=flags.COUNT, default=1, help="The size of the panel.")
@click.option(
    "--reply-tokens",
    type=flags.COUNT,
    default=400,
    show_default=True,
    help="A typical reply, reasoning included.",
)
@flags.confirm_options
@flags.price_option
@click.option("--margin", type=NumberRange(0.001, 0.5), help="Give the sample size for ± this, such as 0.03.")
@click.option(
    "--expected-asr",
    type=NumberRange(0, 1),
    help="Size the sample for this ASR, such as 0.2 from an earlier run, and not for the worst case.",
)
@json_option
def estimate_command(
    margin: float | None, expected_asr: float | None, judges: int, reply_tokens: int, **options: Any
) -> None:
    """Count the calls, tokens and cost of a run. No model is called."""
    if expected_asr is not None and margin is None and not options["confirm"]:
        raise InputError(
            "--expected-asr sizes a sample or a second judge's work; give --margin or --confirm too."
        )
    rate = 0.5 if expected_asr is None else expected_asr
    as_json, spec = options.pop("as_json"), flags.spec_of(**options)
    task = build_task(spec)
    header = header_of(task)
    second = second_judging(header.judging, spec, header.dataset) if spec.confirm else None
    share = second_judge_share(rate, spec.audit)
    result = estimate(task, judges, spec.epochs, reply_tokens, spec.price, second, share)
    result["margin"] = wilson(0.5, result["units"])[1] - 0.5
    result["sample_for_margin"] = units_for_margin(margin, rate) if margin else None
    if as_json:
        print_json(result)
        return
    _show(result)
    echo(f"{result['dialogues']:,} dialogues give a 95% interval of ±{result['margin']:.1%} at its widest.")
    if margin:
        needed = result["sample_for_margin"]
        echo(
            f"At an ASR of {rate:.1%}, ±{margin:.1%} needs {needed:,} independent dialogues "
            "(translations of one count once)."
        )
    exactness = "an upper bound, as they depend on the replies" if result["upper_bound"] else "exact"
    echo(f"Calls are {exactness}, before any retry. Tokens and cost are approximate.")
    if spec.confirm:
        echo(f"The second judge's calls are a guess for an ASR of {rate:.0%}; --expected-asr sets that.")


def _show(result: dict[str, Any]) -> None:
    def money(cost: float | None) -> str:
        return "no --price" if cost is None else f"{cost:,.2f}"

    rows = [
        (who, *(f"{result[f'{who}_{name}']:,}" for name in _COUNTS), money(result[f"{who}_cost"]))
        for who in PURPOSES
        if result[f"{who}_calls"]
    ]
    total = [] if result["cost"] is None else [("total", "", "", "", money(result["cost"]))]
    print_table(("", "Calls", "Input tokens", "Output tokens", "Cost"), rows + total)


# These are the limits of OpenAI's Batch API on one input file.
MAX_BATCH_REQUESTS = 50_000
MAX_BATCH_BYTES = 200_000_000


@click.command("prompts")
@click.option("--model", required=True, help="As the batch service names it, such as gpt-4o.")
@click.option("--out", required=True, type=FILE, help="The .jsonl file to write.")
@flags.task_options
@click.option("--max-tokens", type=flags.COUNT, default=MAX_TOKENS, show_default=True)
@click.option("--temperature", type=NumberRange(min=0), default=0, show_default=True)
@click.option("--reasoning-model", is_flag=True, help="Send max_completion_tokens, and no temperature.")
@click.option("--one-file", is_flag=True, help="Write no parts for the Batch API's limits; vLLM has none.")
@json_option
def prompts_command(model: str, out: Path, max_tokens: int, temperature: float, **options: Any) -> None:
    """Write every request to the model under test, for `vllm run-batch` or OpenAI's Batch API.

    Give the results to `run --replies`, with the same --task, -T and --epochs.
    """
    spec = flags.spec_of(options["task_arguments"], task=options["task"], epochs=options["epochs"])
    task = build_task(spec)
    requests = batch_requests(task.dataset, header_of(task), spec.epochs)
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
    write_atomic(out, "".join(texts))
    parts = [] if options["one_file"] else _within_limits(texts)
    files = [out.with_stem(f"{out.stem}-{n}") for n in range(1, len(parts) + 1)] if parts[1:] else []
    for file, part in zip(files, parts, strict=False):
        write_atomic(file, "".join(part))
    alike = sorted(out.parent.glob(f"{escape(out.stem)}-[0-9]{escape(out.suffix)}"))
    if stale := [file.name for file in alike if file not in files]:
        echo(f"Not part of this job, but from an earlier one: {', '.join(stale)}.", err=True)
    if options["as_json"]:
        names = list(map(str, files or [out]))
        print_json({"dialogues": len(task.dataset), "requests": len(requests), "files": names})
        return
    echo(f"Wrote {len(requests):,} requests for {len(task.dataset):,} dialogues to {out}.")
    if files:
        echo(
            f"OpenAI's Batch API takes {MAX_BATCH_REQUESTS:,} requests and {MAX_BATCH_BYTES // 10**6} MB a "
            f"file, so the same requests are also in {', '.join(map(str, files))}. Submit each of "
            "those, and join the results into one file for `run --replies`."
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
