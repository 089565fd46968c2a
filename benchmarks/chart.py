"""docs/performance.svg: two panels of bars, from the figures that name a bar."""

import math
from xml.sax.saxutils import escape

from benchmarks.figures import number

PAUSE = "A tool call after a pause (80 ms round trip, TLS), in ms"
CPU = "CPU time a call, as a multiple of hushgate's (log scale)"
_WIDTH, _LEFT, _LONGEST, _ROW = 720, 230, 420, 26
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600; font-size: 14px }
.page { fill: #fff } .other { fill: #afb8c1 } .ours { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .other { fill: #57606a } .ours { fill: #4493f8 }
}
"""


def _panel(title, bars, scale, top):
    yield f'<text class="title" x="16" y="{top}">{escape(title)}</text>'
    longest = scale(max(bars.values()))
    for row, (label, value) in enumerate(sorted(bars.items(), key=lambda bar: bar[1]), 1):
        y, width = top + row * _ROW, round(scale(value) / longest * _LONGEST)
        kind = "ours" if label == "hushgate" else "other"
        yield f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(label)}</text>'
        yield f'<rect class="{kind}" x="{_LEFT}" y="{y - 14}" width="{width}" height="18" rx="2"/>'
        yield f'<text x="{_LEFT + width + 6}" y="{y}">{number(value)}</text>'


def draw(figures):
    """The SVG, or None when the run lacks the figures of a panel."""
    pause, cpu = (
        {f.bar[1]: f.median for f in figures if f.bar and f.bar[0] == title}
        for title in (PAUSE, CPU)
    )
    if not (pause and cpu):
        return None
    cpu["hushgate"] = 1
    second_top = 28 + (len(pause) + 2) * _ROW
    height = second_top + (len(cpu) + 1) * _ROW
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img">',
        "<title>hushgate beside a direct call and beside other proxies</title>",
        f"<style>{_STYLE}</style>",
        f'<rect class="page" width="{_WIDTH}" height="{height}"/>',
        *_panel(PAUSE, pause, float, 28),
        *_panel(CPU, cpu, lambda ratio: math.log10(ratio * 10), second_top),
        "</svg>\n",
    ]
    return "\n".join(lines)
