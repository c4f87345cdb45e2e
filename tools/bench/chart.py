"""Draws rates as groups of bars, in SVG."""

from __future__ import annotations

from html import escape

WIDTH, LABELS, ROW = 760, 250, 22
COLOURS = {"sculler": "#1769aa", "release": "#90b8dc", "two 1-thread runs": "#cfd8dc", "ceiling": "#cfd8dc"}
OTHER_COLOUR = "#8d99a0"


def draw(groups: dict[str, dict[str, float]]) -> str:
    """Each group has its own scale."""
    parts, y = [], 8
    for title, rates in groups.items():
        y += ROW
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, rate in rates.items():
            y += ROW
            length = (WIDTH - LABELS - 90) * rate / max(rates.values())
            colour = COLOURS.get(name.split(",")[0], OTHER_COLOUR)
            parts.append(
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>'
                f'<rect x="{LABELS}" y="{y - 13}" width="{length:.0f}" height="16" fill="{colour}"/>'
                f'<text x="{LABELS + length + 6:.0f}" y="{y}">{rate:,.0f}</text>'
            )
        y += ROW // 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 8}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
