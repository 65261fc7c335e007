"""Line charts as inline SVG, from 0 to 1 on the vertical axis."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 400, 260, 48, 14, 10, 42
_MAX_POINTS = 200


class Line(NamedTuple):
    """`style` is a CSS class. Hovering shows `title`."""

    points: Sequence[tuple[float, float]]
    style: str
    title: str
    marks: Sequence[tuple[float, float]] = ()


def compute_message_ticks(last_round: int) -> list[int]:
    """Return integer ticks from 1 to `last_round`."""
    return sorted({round(1 + max(last_round - 1, 1) * quarter / 4) for quarter in range(5)})


def render_line_chart(lines: Iterable[Line], ticks: Sequence[float], x_name: str, y_name: str) -> str:
    bottom, right = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT

    def to_pixels(x: float, y: float) -> tuple[float, float]:
        x_fraction = (x - ticks[0]) / (ticks[-1] - ticks[0])
        return round(_LEFT + x_fraction * (right - _LEFT), 1), round(bottom - y * (bottom - _TOP), 1)

    parts = []
    for level in (0, 0.25, 0.5, 0.75, 1):
        y = to_pixels(ticks[0], level)[1]
        parts.append(f'<path class="grid" d="M{_LEFT} {y}H{right}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{level:g}</text>')
    parts += [f'<text x="{to_pixels(tick, 0)[0]}" y="{bottom + 16}">{tick:g}</text>' for tick in ticks]
    parts.append(f'<text x="{(_LEFT + right) / 2}" y="{_HEIGHT - 6}">{escape(x_name)}</text>')
    parts.append(f'<text transform="translate(11 {bottom / 2}) rotate(-90)">{escape(y_name)}</text>')
    for line in lines:
        thinned = [*line.points[:: 1 + len(line.points) // _MAX_POINTS], *line.points[-1:], *line.marks]
        points = " ".join("{},{}".format(*to_pixels(*point)) for point in sorted(thinned))
        marks = "".join('<circle cx="{}" cy="{}" r="3"/>'.format(*to_pixels(*mark)) for mark in line.marks)
        parts.append(
            f'<g class="{line.style}"><title>{escape(line.title)}</title><polyline points="{points}"/>{marks}</g>'
        )
    name = escape(f"{y_name} against {x_name}")
    start = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" text-anchor="middle" role="img" aria-label="{name}">'
    return f"{start}{''.join(parts)}</svg>"
