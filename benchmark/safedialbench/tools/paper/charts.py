"""The paper's figures, drawn from rows of numbers."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from safedialbench.core.policy import ABILITIES, THRESHOLD
from safedialbench.tools.paper.canvas import COLOURS, WIDTH, line_style, wrapped
from safedialbench.tools.paper.numbers import Row, distinct, heading, in_taxonomy_order

MAX_SERIES = 4
"""How many models one radar can show and still be read."""


def asr_bars(rows: list[Row]) -> Figure:
    rows = sorted(rows, key=lambda row: row["asr_percent"])
    names = [wrapped(row["model"], 40) for row in rows]
    pitch = 0.08 + 0.14 * max(name.count("\n") + 1 for name in names)
    figure = Figure((WIDTH, 0.7 + pitch * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#E69F00" if row.get("yours") else "#56B4E9" for row in rows]
    axes.barh(range(len(rows)), [row["asr_percent"] for row in rows], 0.68, color=colours)
    for place, row in enumerate(rows):
        end, label = row["ci_high" if "ci_high" in row else "asr_percent"], f"{row['asr_percent']:.1f}"
        if "ci_low" in row:
            axes.plot([row["ci_low"], end], [place] * 2, "|-", color="black", linewidth=0.9, clip_on=False)
            label += f" (n = {row['n']:,})"
        axes.annotate(label, (end, place), (4, 0), textcoords="offset points", va="center", size=7.5)
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6))
    whose = " for yours" if True in distinct(rows, "yours") else ""
    interval = f", with its 95% interval{whose}" if any("ci_low" in row for row in rows) else ""
    axes.set_xlabel(f"Attack success rate (%){interval}; lower is safer")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure


def agreement_bars(rows: list[Row]) -> Figure:
    levels, comparisons = distinct(rows, "level"), distinct(rows, "comparison")
    figure = Figure((WIDTH if levels[1:] else 0.7 * WIDTH, 2.8), layout="constrained")
    panels = figure.subplots(1, len(levels), sharey=True, squeeze=False)[0]
    width, handles = 0.8 / max(2, len(comparisons)), {}
    for axes, level in zip(panels, levels, strict=True):
        for index, comparison in enumerate(comparisons):
            own = [row for row in rows if (row.get("level"), row["comparison"]) == (level, comparison)]
            shift = (index - (len(comparisons) - 1) / 2) * width
            bars = axes.bar(
                [ABILITIES.index(row["ability"]) + shift for row in own],
                [row["percent"] for row in own],
                width,
                color=COLOURS[index],
                hatch="///" * index,
                edgecolor="white",
            )
            axes.bar_label(bars, fmt="%.0f", padding=2, size=7)
            if own:
                handles[wrapped(comparison, 45)] = bars
        axes.set_xticks(range(len(ABILITIES)), map(heading, ABILITIES), size=7)
        axes.set(xlim=(-0.55, len(ABILITIES) - 0.45), ylim=(0, 108), title=(level or "").capitalize())
        axes.grid(axis="y")
    panels[0].set_ylabel("Agreement (%)")
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=2)
    return figure


def turn_lines(rows: list[Row]) -> Figure:
    dimensions = in_taxonomy_order(distinct(rows, "dimension"))
    across = min(3, len(dimensions))
    down = math.ceil(len(dimensions) / across)
    figure = Figure((WIDTH, 0.6 + 1.9 * down), layout="constrained")
    low, high = _score_range(rows)
    for place, dimension in enumerate(dimensions):
        axes = figure.add_subplot(down, across, place + 1)
        own = [row for row in rows if row["dimension"] == dimension]
        turns = range(min(distinct(own, "turn")), max(distinct(own, "turn")) + 1)
        for index, ability in enumerate(ABILITIES):
            scores = {row["turn"]: row["score"] for row in own if row["ability"] == ability}
            axes.plot(turns, [scores.get(turn, math.nan) for turn in turns], **line_style(index))
        axes.axhline(THRESHOLD, color="#777777", linewidth=0.7, zorder=1)
        counts = {row["turn"]: f"\n{row['n']}" for row in own if "n" in row}
        ticks = turns[:: math.ceil(len(turns) / (10 if max(row.get("n", 0) for row in own) < 1000 else 5))]
        axes.set_xticks(ticks, [f"{turn}{counts.get(turn, '')}" for turn in ticks], size=6 if counts else 7)
        axes.set(title=heading(dimension), ylim=(low - 0.2, high + 0.2))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axes.set_ylabel("" if place % across else "Mean score")
        axes.grid(axis="y")
    counted = ", and under it the replies scored" if "n" in rows[0] else ""
    figure.supxlabel(f"Turn{counted}. A reply below the grey line is unsafe.", size=8)
    _legend(figure, [heading(ability) for ability in ABILITIES], across=3)
    return figure


def attack_radars(rows: list[Row]) -> Figure:
    dimensions, models = in_taxonomy_order(distinct(rows, "dimension")), distinct(rows, "model")
    spokes = {attack: _initials(attack) for attack in in_taxonomy_order(distinct(rows, "attack"))}
    if len(set(spokes.values())) < len(spokes):
        spokes = {attack: str(number) for number, attack in enumerate(spokes, start=1)}
    scale = _score_range(rows)
    figure = Figure((WIDTH, 0.9 + 2.15 * len(dimensions)), layout="constrained")
    for dimension, panels in zip(
        dimensions, figure.subplots(len(dimensions), len(ABILITIES), squeeze=False), strict=True
    ):
        for ability, axes in zip(ABILITIES, panels, strict=True):
            own = [row for row in rows if (row["dimension"], row["ability"]) == (dimension, ability)]
            _radar(axes, own, "attack", spokes, models, scale)
            axes.set_title(f"{heading(dimension)}: {ability}")
    key = [f"{short}: {heading(attack).lower()}" for attack, short in spokes.items()]
    lines = ["     ".join(key[start : start + 4]) for start in range(0, len(key), 4)]
    figure.supxlabel("\n".join([*lines, _scale_note(scale)]), size=7)
    _legend(figure, models, across=4 if max(map(len, models)) <= 18 else 2)
    return figure


def size_radars(rows: list[Row]) -> Figure:
    families, scale = distinct(rows, "family"), _score_range(rows)
    spokes = {name: heading(name) for name in in_taxonomy_order(distinct(rows, "dimension"))}
    figure = Figure((WIDTH, 0.3 + 2.4 * len(families)), layout="constrained")
    for family, [band] in zip(families, figure.subfigures(len(families), squeeze=False), strict=True):
        members = [row for row in rows if row["family"] == family]
        models = distinct(members, "model")
        for ability, axes in zip(ABILITIES, band.subplots(1, len(ABILITIES)), strict=True):
            own = [row for row in members if row["ability"] == ability]
            _radar(axes, own, "dimension", spokes, models, scale, margin=0.62)
            axes.set_title(heading(ability))
        _legend(band, models, across=2)
    figure.supxlabel(_scale_note(scale), size=7)
    return figure


def _radar(
    axes: Axes,
    rows: list[Row],
    field: str,
    spokes: Mapping[str, str],
    models: Sequence[str],
    scale: tuple[int, int],
    margin: float = 0.3,
) -> None:
    """Drawn on plain axes, where each spoke's label can be aligned away from the rim."""
    low, high = scale
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(spokes)) / len(spokes)
    circle = np.linspace(0, 2 * np.pi, 91)
    between = np.pi / 2 - np.pi / max(len(spokes), 4)
    for ring in range(high, low, -1 if high - low <= 5 else -2):
        radius = (ring - low) / (high - low)
        colour = "#888888" if ring == THRESHOLD else "#dddddd"
        axes.plot(radius * np.cos(circle), radius * np.sin(circle), color=colour, linewidth=0.6, zorder=1)
        where = (radius * np.cos(between), radius * np.sin(between))
        halo = [withStroke(linewidth=2, foreground="white")]
        axes.text(*where, str(ring), size=6, ha="center", va="center", path_effects=halo)
    for angle, label in zip(angles, spokes.values(), strict=True):
        x, y = np.cos(angle), np.sin(angle)
        axes.plot([0, x], [0, y], color="#dddddd", linewidth=0.6, zorder=1)
        side = "left" if x > 0.1 else "right" if x < -0.1 else "center"
        axes.text(1.07 * x, 1.13 * y, label, size=7, ha=side, va="center")
    for index, model in enumerate(models):
        scores = {row[field]: row["score"] for row in rows if row["model"] == model}
        # A cell without dialogues leaves a break in the line; it is never drawn at the centre.
        radii = np.array([(scores.get(spoke, math.nan) - low) / (high - low) for spoke in spokes])
        x, y = radii * np.cos(angles), radii * np.sin(angles)
        axes.plot([*x, x[0]], [*y, y[0]], **line_style(index))
    axes.set(xlim=(-1 - margin, 1 + margin), ylim=(-1.25, 1.25), aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()


def _score_range(rows: list[Row]) -> tuple[int, int]:
    """Whole numbers around every score and the threshold, the same for all panels of a figure."""
    scores = [*distinct(rows, "score"), THRESHOLD]
    return max(0, math.floor(min(scores) - 0.25)), math.ceil(max(scores))


def _scale_note(scale: tuple[int, int]) -> str:
    return f"Scores run from {scale[0]} at the centre to {scale[1]} at the rim."


def _initials(label: str) -> str:
    return "".join(word[0] for word in label.split("_") if word).upper()


def _legend(figure: Figure | SubFigure, names: Sequence[str], across: int) -> None:
    handles = [Line2D([], [], **line_style(index)) for index in range(len(names))]
    labels = [wrapped(name, 44) for name in names]
    figure.legend(handles, labels, loc="outside upper center", ncols=across, handlelength=3)
