"""Results as an SVG picture: how many times our time each peer takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from .results import PASSES, Result
from .settings import PEERS
from .tables import duration

WIDTH, LEFT, RIGHT, LINE = 900, 310, 870, 20
# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ("#d55e00", "#e69f00", "#009e73", "#0072b2", "#56b4e9", "#cc79a7", "#777777", "#000000")
SHAPES = ("M-4-4h8v8h-8z", "M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z", "M0-5l5 9h-10z", "M-4.5 0a4.5 4.5 0 1 0 0-.1z")


@dataclass
class Panel:
    title: str
    series: list[str]
    # Each row's label, and the ratio of each series that it has.
    rows: dict[str, dict[str, float]]


def chart(results: dict[str, Result]) -> str:
    """Empty if no peer was run."""
    parts: list[str] = []
    height = 0
    for panel in panels(results):
        if panel.rows:
            parts += [f'<g transform="translate(0 {height})">', *draw(panel), "</g>"]
            height += (len(panel.rows) + 5) * LINE
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *parts, "</svg>\n"]) if parts else ""


def panels(results: dict[str, Result]) -> Iterator[Panel]:
    races = {
        f"{name}, {duration(race.seconds)}": {PEERS[peer]: time / race.seconds for peer, time in race.peers.items()}
        for name, result in results.items()
        if (race := result.race) and race.peers
    }
    yield Panel("Each peer's time as a multiple of ours", list(PEERS.values()), races)
    for name, result in results.items():
        layers = {
            layer.label: {what: theirs / ours for what, theirs, ours in zip(PASSES, layer.pytorch, layer.ours)}
            for layer in result.layers
            if layer.pytorch
        }
        yield Panel(f"{name}: PyTorch's time as a multiple of ours", list(PASSES), layers)


def draw(panel: Panel) -> Iterator[str]:
    """From the top: the title, the legend, the rows, and a logarithmic axis."""
    powers = [math.log2(ratio) for ratios in panel.rows.values() for ratio in ratios.values()]
    low, high = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))
    top, bottom = 2.7 * LINE, (len(panel.rows) + 2.7) * LINE

    def across(power: float) -> float:
        return LEFT + (RIGHT - LEFT) * (power - low) / (high - low)

    yield text(LINE, LINE, f"{panel.title}. In the shaded part, ours is slower.", 'font-weight="bold"')
    yield from legend(panel)
    yield f'<path d="M{LEFT} {top:.1f}H{across(0):.1f}V{bottom:.1f}H{LEFT}z" fill="#f8e9e4"/>'
    for power in range(low, high + 1):
        yield f'<path d="M{across(power):.1f} {top:.1f}V{bottom:.1f}" stroke="{"#ddd" if power else "black"}"/>'
        yield text(across(power), bottom + LINE / 2, f"{2**power:g}×", 'text-anchor="middle"')
    for row, (label, ratios) in enumerate(panel.rows.items()):
        y = top + (row + 0.5) * LINE
        yield text(LEFT - 12, y, label, 'text-anchor="end"')
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="#e4e4e4"/>'
        yield from (mark(across(math.log2(ratio)), y, panel.series.index(name)) for name, ratio in ratios.items())


def legend(panel: Panel) -> Iterator[str]:
    x = LINE + 5
    for index, name in enumerate(panel.series):
        if any(name in ratios for ratios in panel.rows.values()):
            yield mark(x, 2 * LINE, index)
            yield text(x + 10, 2 * LINE, name)
            x += 36 + 7 * len(name)


def mark(x: float, y: float, series: int) -> str:
    shape = SHAPES[series % len(SHAPES)]
    return f'<path transform="translate({x:.1f} {y:.1f})" d="{shape}" fill="{COLOURS[series]}" opacity=".85"/>'


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" dy=".35em" {attributes}>{escape(words, quote=False)}</text>'
