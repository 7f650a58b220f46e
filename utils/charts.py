"""Drawing the reports' charts as SVG images.

An image holds only numbers and fixed words. Text from the user's data stays in the HTML around it,
where it is escaped.
"""

import base64
import io
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from utils.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It reports building its font cache.

COLOURS = ("#2563a8", "#d9730d", "#2e8b57", "#c0392b", "#7d5ba6", "#8c6d46", "#d1639c", "#5f6b76")
FEWEST_UNMARKED_POINTS = 15  # A line of fewer points gets a marker on each.
_HISTOGRAM_BINS = 40
# The room left of the axes, and that on both sides together. In inches, to suit every width.
_LEFT_MARGIN, _BOTH_MARGINS = 0.756, 0.9
_FAINT_LINE: Any = {"color": COLOURS[0], "alpha": 0.4, "lw": 1}
_METADATA = ("Creator", "Date", "Format", "Type")  # Left out, so that equal charts are equal files.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tabkiln",  # Without a fixed salt, the ids in an SVG are random.
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "date.converter": "concise",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
}

Line = tuple[Array, Array]  # The x and the y of each point.


@dataclass(frozen=True)
class Chart:
    """An image with its title and caption. `source` is a data URL for an `<img>` element.

    `legend` names its curves, in the order of the `COLOURS`.
    """

    title: str
    caption: str
    source: str
    legend: Sequence[str] = ()


def lines(title: str, caption: str, x: str, y: str, curves: Sequence[Line], **style: Any) -> Chart:
    """Draw curves on axes labelled `x` and `y`. If they outnumber the colours, all look alike.

    The keywords of `style` are:
        marker: Matplotlib's marker for each point of the curves.
        dashed: A second line for each curve, which is drawn dashed in that curve's colour.
        dots: Further points, which are not joined.
        diagonal: Whether to draw a dashed line from (0, 0) to (1, 1).
        unit: Whether both axes run from 0 to 1.
        whole: Whether the x axis has ticks only at whole numbers.
        heights: Two values that the y axis must reach, so that charts can share a scale.
        legend: The curves' names.
    """

    def draw(axes: "Axes") -> None:
        has_colour_for_each = len(curves) <= len(COLOURS)
        for index, curve in enumerate(curves):
            look = {"color": COLOURS[index]} if has_colour_for_each else _FAINT_LINE
            axes.plot(*curve, marker=style.get("marker"), markersize=4, **look)
        for curve, colour in zip(style.get("dashed", ()), COLOURS, strict=False):
            axes.plot(*curve, "--", color=colour, lw=1)
        if "dots" in style:
            axes.plot(*style["dots"], "o", color=COLOURS[1], markersize=4)
        if style.get("diagonal"):
            axes.plot([0, 1], [0, 1], "--", color="#999", lw=1)
        if style.get("unit"):
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if style.get("whole"):
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        if "heights" in style:
            axes.update_datalim([(0, height) for height in style["heights"]], updatex=False)
            axes.autoscale_view()

    return replace(_chart(title, caption, x, y, draw), legend=style.get("legend", ()))


def scatter(title: str, caption: str, x: str, y: str, points: Line, slope: float) -> Chart:
    """Draw points on axes labelled `x` and `y`, and a dashed line of `slope` through (0, 0)."""

    def draw(axes: "Axes") -> None:
        axes.plot(*points, "o", color=COLOURS[0], alpha=0.35, markersize=3, markeredgewidth=0)
        ends = np.array([points[0].min(), points[0].max()])
        axes.plot(ends, slope * ends, "--", color="#555", lw=1)

    return _chart(title, caption, x, y, draw)


def banded(title: str, caption: str, known: Line, bands: Sequence[tuple[Array, ...]]) -> Chart:
    """Draw a wide chart of the `known` (observed) values over time, with bands of uncertainty.

    Each band is a tuple of its times, low ends, middles and high ends.
    """

    def draw(axes: "Axes") -> None:
        axes.plot(*known, color="#777", lw=1)
        for times, low, middle, high in bands:
            axes.fill_between(times, low, high, color=COLOURS[0], alpha=0.25, lw=0)
            marker = "o" if len(times) < FEWEST_UNMARKED_POINTS else ""
            axes.plot(times, middle, color=COLOURS[0], lw=1.2, marker=marker, ms=3)

    return _chart(title, caption, "", "amount", draw, width=5.4)


def histogram(title: str, caption: str, x: str, values: Array) -> Chart:
    """Draw a histogram of values, on an axis labelled `x`."""

    def draw(axes: "Axes") -> None:
        axes.stairs(*np.histogram(values, _HISTOGRAM_BINS), fill=True, color=COLOURS[0])

    return _chart(title, caption, x, "rows", draw)


def interval(title: str, caption: str, x: str, middle: float, ends: Sequence[float]) -> Chart:
    """Draw one estimate and the `ends` of its interval, beside a dashed line at 0."""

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
    """Make a figure of this size in inches, let `draw` fill its axes, and encode it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure((width, height))
        # The left, bottom, width and height of the axes, as shares of the figure.
        box = _LEFT_MARGIN / width, 0.16, 1 - _BOTH_MARGINS / width, 0.78
        axes = figure.add_axes(box, xlabel=x, ylabel=y)
        axes.locator_params(nbins=5)
        draw(axes)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata=dict.fromkeys(_METADATA))
    source = base64.b64encode(image.getvalue()).decode()
    return Chart(title, caption, f"data:image/svg+xml;base64,{source}")
