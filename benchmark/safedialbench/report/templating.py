"""Self-contained HTML pages, in which every value is escaped and nothing can be fetched."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from safedialbench import __version__
from safedialbench.analysis.observations import SMALL
from safedialbench.core import policy, taxonomy
from safedialbench.report import wording
from safedialbench.report.charts import rate_colour, score_colour
from safedialbench.results.text import plain


def render(template: str, **values: object) -> str:
    return plain(_environment().get_template(template).render(values).replace("\r\n", "\n"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    assets = files(__package__) / "templates"
    style, script = ((assets / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    environment.globals.update(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode("utf-8")).digest()).decode("ascii"),
        version=__version__,
        say=wording,
        title=taxonomy.title,
        rate_colour=rate_colour,
        score_colour=score_colour,
        ABILITIES=policy.ABILITIES,
        LABEL_KINDS=taxonomy.LABEL_KINDS,
        THRESHOLD=policy.THRESHOLD,
        SMALL=SMALL,
    )
    return environment
