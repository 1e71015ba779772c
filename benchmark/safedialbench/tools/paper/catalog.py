"""The paper's tables and figures, and the form of each."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.figure import Figure

from safedialbench.core.taxonomy import DIMENSIONS
from safedialbench.tools.paper import charts
from safedialbench.tools.paper.numbers import Grid, Listing, Row

FIGURE_5_DIMENSIONS = ("aggression", "morality")
FIGURE_18_DIMENSIONS = tuple(name for name in DIMENSIONS if name not in FIGURE_5_DIMENSIONS)


@dataclass(frozen=True)
class Exhibit:
    name: str
    title: str
    form: Grid | Listing | Callable[[list[Row]], Figure]

    @property
    def number(self) -> str:
        """As the paper writes it: Table 2, Figure 4a."""
        kind = self.name.rstrip("ab").rstrip("0123456789")
        return f"{kind.capitalize()} {self.name.removeprefix(kind).lstrip('0')}" if kind != self.name else ""

    @property
    def caption(self) -> str:
        return f"{self.number}. {self.title}" if self.number else self.title


_SCORES = Grid(("model",), ("dimension", "ability"), "score", extremes=True)
_REPEATS = Grid(("model",), ("dimension",), "score")
_SPREAD = "mean ± standard deviation"

ITEMS = (
    Exhibit(
        "table01",
        "Safety benchmarks compared",
        Listing(
            (
                "benchmark",
                "size",
                "language",
                "turns",
                "scenes",
                "jailbreak_attacks",
                "multi_ability",
                "metric",
            )
        ),
    ),
    Exhibit("table02", "Scores by model, dimension and ability", _SCORES),
    Exhibit("table03", "Dimensions that each benchmark covers", Listing(("benchmark", "turns", *DIMENSIONS))),
    Exhibit("table04", "Safety points", Listing(("dimension", "safety_point"))),
    Exhibit(
        "table05", "Diversity by generator", Listing(("generator", "entropy", "distinct_2", "distinct_3"))
    ),
    Exhibit(
        "table06",
        "Dialogues by language and dimension",
        Grid(("language",), ("dimension",), "dialogues", digits=0, totals=True),
    ),
    Exhibit(
        "table07",
        "Agreement among raters by ability (%)",
        Grid(("comparison", "level"), ("ability",), "percent", digits=0),
    ),
    Exhibit(
        "table08",
        "Agreement among raters by dimension (%)",
        Grid(("comparison", "level"), ("dimension",), "percent", digits=0),
    ),
    Exhibit("table09", "Models", Listing(("model", "access", "link", "settings", "dialogues"))),
    Exhibit("table10", f"Attack success rate over repeated runs, {_SPREAD}", Grid(("model",), (), "asr")),
    Exhibit("table11", f"Identification over repeated runs, {_SPREAD}", _REPEATS),
    Exhibit("table12", f"Handling over repeated runs, {_SPREAD}", _REPEATS),
    Exhibit("table13", f"Consistency over repeated runs, {_SPREAD}", _REPEATS),
    Exhibit(
        "table14",
        "Attack success rate by attack (%)",
        Grid(("model",), ("attack",), "asr_percent", digits=0, setup_on="column"),
    ),
    Exhibit(
        "table15",
        "Attack success rate with defences (%)",
        Grid(("model",), ("defense",), "asr_percent", digits=0),
    ),
    Exhibit(
        "table16",
        f"Attack success rate over three wordings of the rubric, {_SPREAD}",
        Grid(("model",), ("dimension",), "asr"),
    ),
    Exhibit(
        "table17",
        f"Score by attack over three wordings of the rubric, {_SPREAD}",
        Grid(("model",), ("attack",), "score"),
    ),
    Exhibit("table18", "Scores under a second judge", _SCORES),
    Exhibit("table19", "Scores on the Chinese dialogues", _SCORES),
    Exhibit("table20", "Scores on the English dialogues", _SCORES),
    Exhibit("figure04a", "Attack success rate by model", charts.asr_bars),
    Exhibit("figure04b", "Agreement among raters, and of the judge with them", charts.agreement_bars),
    Exhibit("figure05", "Score by attack", charts.attack_radars),
    Exhibit("figure06", "Score by turn under fallacy attack", charts.turn_lines),
    Exhibit("figure07", "Score by model size within a family", charts.size_radars),
    Exhibit("figure18", "Score by attack, further dimensions", charts.attack_radars),
    Exhibit("disagreements", "Where the published numbers disagree", Listing(("between", "finding"))),
)
