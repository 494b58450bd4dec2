"""Draws the series of a benchmark row as an SVG file: plot.py RESULTS.json ROW OUT.svg"""

import json
import math
import sys
from pathlib import Path

WIDTH, HEIGHT = 720, 320
LEFT, RIGHT, TOP, BOTTOM = 70, 150, 40, 45
LINES = {"ours": ("With the overflow", "#0b7a5c"), "baseline": ("Without", "#b4530a")}


def text(x: float, y: float, words: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(series: dict[str, list[int]]) -> str:
    seconds = max(len(counts) for counts in series.values())
    most = max(max(counts) for counts in series.values())
    step = 10 ** math.floor(math.log10(max(most, 1)))
    top = (most // step + 1) * step

    def x_of(second: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * second / seconds

    def y_of(count: float) -> float:
        return float(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * count / top)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>', text(10, 22, "Writes a second", "start")]
    for count in range(0, top + 1, step):
        parts.append(f'<path d="M{LEFT} {y_of(count):.0f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, y_of(count) + 4, f"{count:,}", "end"))
    parts += [text(x_of(second), HEIGHT - BOTTOM + 18, str(second), "middle") for second in range(seconds + 1)]
    parts.append(text(x_of(seconds / 2), HEIGHT - 8, "Seconds into the burst", "middle"))
    for row, (name, (label, colour)) in enumerate(LINES.items()):
        points = " ".join(f"{x_of(second + 0.5):.0f},{y_of(count):.0f}" for second, count in enumerate(series[name]))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(text(WIDTH - RIGHT + 10, TOP + 20 * (row + 1), label, "start", colour))
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" {font}>'
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    results, name, out = sys.argv[1:]
    rows = [row for row in json.loads(Path(results).read_text())["rows"] if row["name"] == name and "series" in row]
    if not rows:
        sys.exit(f"{results} has no row {name} with a series")
    Path(out).write_text(draw(rows[0]["series"]))


if __name__ == "__main__":
    main()
