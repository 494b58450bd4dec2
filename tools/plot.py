"""Draws benchmark results as SVG."""

import math

WIDTH, HEIGHT = 720, 320
LEFT, RIGHT, TOP, BOTTOM = 70, 150, 40, 45
LINES = {"ours": ("With the overflow", "#0b7a5c"), "baseline": ("Without", "#b4530a")}


def text(x: float, y: float, words: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def picture(height: int, parts: list[str]) -> str:
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {font}>'
    return "\n".join([head, f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>', *parts, "</svg>\n"])


def draw_margins(margins: dict[str, tuple[float, bool]]) -> str:
    """Takes each row's figure as a multiple of its target, and whether it is met."""
    left, pitch, most = 200, 16, 2
    scale = (WIDTH - left - 50) / most
    parts = [text(left + scale, 22, "Target", "middle")]
    for row, (name, (margin, met)) in enumerate(margins.items()):
        y, width = TOP + pitch * row, scale * min(margin, most)
        colour = LINES["ours" if met else "baseline"][1]
        parts.append(f'<rect x="{left}" y="{y - 10}" width="{width:.0f}" height="12" fill="{colour}"/>')
        parts += [text(left - 8, y, name, "end"), text(left + max(width, scale) + 6, y, f"{margin:.2f}", "start")]
    height = TOP + pitch * len(margins)
    return picture(height, [*parts, f'<path d="M{left + scale:.0f} 26V{height - 10}" stroke="#333"/>'])


def draw_series(series: dict[str, list[int]]) -> str:
    seconds = max(len(counts) for counts in series.values())
    most = max(max(counts) for counts in series.values())
    step = 10 ** math.floor(math.log10(max(most, 1)))
    top = (most // step + 1) * step

    def x_of(second: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * second / seconds

    def y_of(count: float) -> float:
        return float(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * count / top)

    parts = [text(10, 22, "Writes a second", "start")]
    for count in range(0, top + 1, step):
        parts.append(f'<path d="M{LEFT} {y_of(count):.0f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, y_of(count) + 4, f"{count:,}", "end"))
    parts += [text(x_of(second), HEIGHT - BOTTOM + 18, str(second), "middle") for second in range(seconds + 1)]
    parts.append(text(x_of(seconds / 2), HEIGHT - 8, "Seconds into the burst", "middle"))
    for row, (name, (label, colour)) in enumerate(LINES.items()):
        points = " ".join(f"{x_of(second + 0.5):.0f},{y_of(count):.0f}" for second, count in enumerate(series[name]))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(text(WIDTH - RIGHT + 10, TOP + 20 * (row + 1), label, "start", colour))
    return picture(HEIGHT, parts)
