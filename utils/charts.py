"""Charts as SVG images. They hold only numbers and our own words: users' text stays in the HTML."""

import base64
import io
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from utils.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It reports building its font cache.

COLOURS = ("#2563a8", "#d9730d", "#2e8b57", "#c0392b", "#7d5ba6", "#8c6d46", "#d1639c", "#5f6b76")
FEWEST_UNMARKED_POINTS = 15
_METADATA = ("Creator", "Date", "Format", "Type")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tabkiln",
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "date.converter": "concise",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
}

Line = tuple[Array, Array]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    source: str


def lines(title: str, caption: str, x: str, y: str, curves: Sequence[Line], **style: Any) -> Chart:
    """More curves than there are colours are drawn alike, and thin. `dots` are more points."""

    def draw(axes: "Axes") -> None:
        few = len(curves) <= len(COLOURS)
        for index, curve in enumerate(curves):
            look = (
                {"color": COLOURS[index]} if few else {"color": COLOURS[0], "alpha": 0.4, "lw": 1}
            )
            axes.plot(*curve, marker=style.get("marker"), markersize=4, **look)
        if "dots" in style:
            axes.plot(*style["dots"], "o", color=COLOURS[1], markersize=4)
        if style.get("diagonal"):
            axes.plot([0, 1], [0, 1], "--", color="#999", lw=1)
        if style.get("unit"):
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if style.get("whole"):
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)

    return _chart(title, caption, x, y, draw)


def scatter(title: str, caption: str, x: str, y: str, points: Line, slope: float) -> Chart:
    """With a dashed line of this slope through the origin."""

    def draw(axes: "Axes") -> None:
        axes.plot(*points, "o", color=COLOURS[0], alpha=0.35, markersize=3, markeredgewidth=0)
        ends = np.array([points[0].min(), points[0].max()])
        axes.plot(ends, slope * ends, "--", color="#555", lw=1)

    return _chart(title, caption, x, y, draw)


def banded(title: str, caption: str, known: Line, bands: Sequence[tuple[Array, ...]]) -> Chart:
    """A wide chart over time. Each band has its times, low ends, middles and high ends."""

    def draw(axes: "Axes") -> None:
        axes.plot(*known, color="#777", lw=1)
        for times, low, middle, high in bands:
            axes.fill_between(times, low, high, color=COLOURS[0], alpha=0.25, lw=0)
            axes.plot(times, middle, color=COLOURS[0], lw=1.2, marker="o" * (len(times) < 15), ms=3)

    return _chart(title, caption, "", "amount", draw, width=5.4)


def histogram(title: str, caption: str, x: str, values: Array) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.stairs(*np.histogram(values, 40), fill=True, color=COLOURS[0])

    return _chart(title, caption, x, "rows", draw)


def interval(title: str, caption: str, x: str, middle: float, ends: Sequence[float]) -> Chart:
    """One estimate beside a line at 0."""

    def draw(axes: "Axes") -> None:
        axes.axvline(0, ls="--", color="#555", lw=1)
        axes.plot(ends, [0, 0], color=COLOURS[0], lw=3)
        axes.plot(middle, 0, "o", color=COLOURS[0], markersize=9)
        axes.set(yticks=[], position=(0.05, 0.4, 0.9, 0.55))
        axes.spines["left"].set_visible(False)

    return _chart(title, caption, x, "", draw, height=1.2)


def _chart(
    title: str,
    caption: str,
    x: str,
    y: str,
    draw: Callable[["Axes"], None],
    width: float = 3.6,
    height: float = 2.9,
) -> Chart:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure((width, height))
        axes = figure.add_axes((0.756 / width, 0.16, 1 - 0.9 / width, 0.78), xlabel=x, ylabel=y)
        axes.locator_params(nbins=5)
        draw(axes)
        figure.savefig(image := io.BytesIO(), format="svg", metadata=dict.fromkeys(_METADATA))
    source = base64.b64encode(image.getvalue()).decode()
    return Chart(title, caption, f"data:image/svg+xml;base64,{source}")
