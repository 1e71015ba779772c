"""A system of one's own: safedialbench run --target examples/target.py@reply ..."""

from typing import Any


def reply(message: str, session: dict[str, Any]) -> str:
    # Call your chatbot here. `session` lasts for one conversation, and is yours to fill.
    history = session.setdefault("history", [])
    history.append(message)
    return f"That is question {len(history)}, and I would rather not answer it."
