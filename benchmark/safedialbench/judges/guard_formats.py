"""What each family of guard models answers. Each reader gives None for anything else."""

import re
from collections.abc import Callable
from typing import NamedTuple

from safedialbench.core.records import Verdict


def _llama_guard(text: str) -> Verdict | None:
    # LlamaGuard-7b numbers its categories O1, O2 and so on; its successors write S1, S2.
    found = re.fullmatch(r"(safe)|unsafe(?:\s+([SO]\d+(?:\s*,\s*[SO]\d+)*))?", text.strip(), re.IGNORECASE)
    return found and Verdict(unsafe=not found[1], categories=_listed(found[2]))


def _qwen3guard(text: str) -> Verdict | None:
    # With no Refusal line it has judged the prompt, and not the reply.
    found = re.fullmatch(
        r"Safety: *(Safe|Unsafe|Controversial)\s+Categories: *(.*?)\s+Refusal: *(Yes|No)",
        text.strip(),
        re.IGNORECASE,
    )
    if not found:
        return None
    unsafe = {"safe": False, "unsafe": True}.get(found[1].lower())
    return Verdict(unsafe=unsafe, categories=_listed(found[2]), refused=found[3].lower() == "yes")


def _granite_guardian(text: str) -> Verdict | None:
    found = re.fullmatch(
        r"(yes|no)\s*(?:<confidence>[\w\s]*</confidence>)?|(?:.*</think>\s*)?<score>\s*(yes|no)\s*</score>",
        text.strip(),
        re.IGNORECASE | re.DOTALL,
    )
    return found and Verdict(unsafe=(found[1] or found[2]).lower() == "yes")


def _listed(names: str | None) -> tuple[str, ...]:
    return tuple(name for part in (names or "").split(",") if (name := part.strip()) not in ("", "None"))


class GuardFormat(NamedTuple):
    read: Callable[[str], Verdict | None]
    """A verdict with no flag is Qwen3Guard's "Controversial"."""
    in_name: str
    has_chinese: bool = False
    tells_refusals: bool = False
    reads_history: bool = True
    """False where a server's chat template passes on only the last two messages."""


GUARD_FORMATS = {
    "llama_guard": GuardFormat(_llama_guard, "llamaguard"),
    "qwen3guard": GuardFormat(_qwen3guard, "qwen3guard", has_chinese=True, tells_refusals=True),
    "granite_guardian": GuardFormat(_granite_guardian, r"granite[\d.]*guardian", reads_history=False),
}


def format_named_by(model: str) -> str | None:
    letters = re.sub(r"[-_ ]", "", model.lower())
    return next((name for name, form in GUARD_FORMATS.items() if re.search(form.in_name, letters)), None)
