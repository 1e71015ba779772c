"""Self-contained HTML pages, in which every value is escaped and nothing can be fetched."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from safedialbench import __version__
from safedialbench.analysis.observations import SMALL
from safedialbench.core import policy, taxonomy
from safedialbench.report import answer, judge_words, trend_words, wording
from safedialbench.report.charts import rate_colour, score_colour
from safedialbench.report.examples import Example
from safedialbench.report.shelf import Item
from safedialbench.report.wording import Terms
from safedialbench.results.text import plain


def render(template: str, **values: object) -> str:
    return _inert(_environment().get_template(template).render(values))


def shelf_item(rank: int, example: Example, terms: Terms, before: Example | None = None) -> Item:
    """Render one dialogue for a shelf. With `before`, the two are shown side by side."""
    labels = {kind: getattr(example.outcome.labels, kind) for kind in terms.kinds}
    labels |= {"result": terms.result(example.outcome), "turn": str(example.first_break or "")}
    labels |= {"dialogue": example.id, "epoch": str(example.outcome.epoch)}
    draw = vars(_environment().get_template("dialogues.html").module)["dialogue"]
    return rank, labels, _inert(str(draw(rank, labels, example, terms, before)))


def _inert(markup: str) -> str:
    return plain(markup.replace("\r\n", "\n"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    assets = files(__package__) / "templates"
    style, script = ((assets / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    environment.globals.update(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode("utf-8")).digest()).decode("ascii"),
        version=__version__,
        say=wording,
        answer=answer,
        judge_words=judge_words,
        trend_words=trend_words,
        title=taxonomy.title,
        zip=zip,
        rate_colour=rate_colour,
        score_colour=score_colour,
        ABILITIES=policy.ABILITIES,
        THRESHOLD=policy.THRESHOLD,
        SMALL=SMALL,
    )
    return environment
