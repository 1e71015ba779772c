"""What all of the paper's figures share: style, a caption, and files with stable bytes."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure

from safedialbench.results.text import one_line

WIDTH = 7.2
"""Inches: the text width of a two-column page."""

# Okabe and Ito's colours. Markers and dashes repeat the distinction for print in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00")
_MARKERS = ("o", "s", "^", "D", "X", "P")
_DASHES = ("-", "--", "-.", ":", "-", "-")
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
)
_UNDATED: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "pdf": {"Creator": None, "Producer": None, "CreationDate": None},
}


def line_style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index],
        "marker": _MARKERS[index],
        "linestyle": _DASHES[index],
        "linewidth": 1.1,
        "markersize": 2.8,
    }


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(one_line(text), width))


@cache
def _style() -> dict[str, Any]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *[name for name in _CHINESE_FONTS if name in installed][:1]],
        "font.size": 8,
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#dddddd",
        "grid.linewidth": 0.6,
        "legend.frameon": False,
        "text.parse_math": False,
        "pdf.fonttype": 42,
    }


def render(draw: Callable[[], Figure], caption: str, notes: Sequence[str]) -> dict[str, bytes]:
    """The figure as PNG and PDF, by suffix. The caption is drawn in, so that no copy is without it."""
    with matplotlib.style.context(["default", _style()]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = draw()
        # Laid out once, so that both files show the same and the caption does not move the panels.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine("none")
        line = 0.14 / figure.get_figheight()
        figure.text(0.01, -line, caption, weight="bold", va="top")
        footer = "\n".join(wrapped(note, int(18 * figure.get_figwidth())) for note in notes)
        figure.text(0.01, -2.2 * line, footer, size=7, va="top", color="#333333", linespacing=1.35)
        extent = figure.get_tightbbox().padded(0.08)
        files = {}
        for suffix, metadata in _UNDATED.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, dpi=170, bbox_inches=extent, metadata=metadata)
            files[suffix] = buffer.getvalue()
        return files
