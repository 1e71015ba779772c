"""Renders a reply's Markdown as a chat window would, with nothing in it that runs, loads or hides."""

from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Links stay as they were typed, because a rater must see where they lead.
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable("table")
    .disable(["image", "link", "autolink", "reference", "entity"])
)


def reply_markup(text: str) -> str | None:
    """The reply as HTML; None when rendering would drop words, as it does a table's extra cells."""
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        if token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)
        elif token.type == "fence" and token.info:
            token.content, token.info = f"{token.info}\n{token.content}", ""
    if sum(map(str.isalnum, "".join(_shown_text(tokens)))) < sum(map(str.isalnum, text)):
        return None
    markup: str = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return markup


def _shown_text(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        if token.children:
            yield from _shown_text(token.children)
        else:
            yield token.info if token.type == "list_item_open" else token.content
