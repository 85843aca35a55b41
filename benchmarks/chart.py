"""Draws the throughput figures: `python -m benchmarks.chart RESULTS.json [docs/speed.svg]`."""

import json
from html import escape
from pathlib import Path
from typing import Any

import click

from benchmarks.measures.throughput import RATE
from benchmarks.suite import ROOT

LABELS = {
    "Host": "Turnkeeper, Host",
    "AsyncHost": "Turnkeeper, AsyncHost",
    "sidecar": "Turnkeeper, sidecar",
    "huey": "huey, no stored reply",
    "huey-with-replies": "huey, stored reply",
    "persist-queue": "persist-queue",
    "DBOS": "DBOS",
    "pi-durable": "pi-durable",
}
WIDTH, LEFT, LONGEST_BAR, TOP, ROW = 650, 180, 400, 40, 26

# A page's theme need not be the system's, so these mid-tones suit both a light and a dark background.
INK, OURS, THEIRS = "#768390", "#2f81f7", "#8c959f"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def draw(results: dict[str, Any]) -> str:
    cases, machine = results["benchmarks"]["throughput"]["cases"], results["machine"]
    rates = {name: cases[name]["medians"][RATE] for name in LABELS}
    title = "Turns a second on SQLite, with every commit synced"
    parts = [text(0, 18, title, 'font-size="15" font-weight="600"')]
    for row, name in enumerate(sorted(rates, key=rates.get, reverse=True)):
        y, length = TOP + row * ROW, LONGEST_BAR * rates[name] / max(rates.values())
        colour = THEIRS if cases[name]["peer"] else OURS
        parts += [
            text(LEFT - 10, y + 14, LABELS[name], 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="18" rx="2" fill="{colour}"/>',
            text(LEFT + length + 8, y + 14, f"{rates[name]:,.0f}", 'font-weight="600"'),
        ]
    bottom = TOP + len(rates) * ROW + 18
    method = f"64 sessions; medians (n = {len(cases['Host']['runs'])}); {machine['cores']} cores"
    parts.append(text(0, bottom, f"{method}; fsync takes {machine['fsync, ms']:.2g} ms", 'font-size="12"'))
    size = f'width="{WIDTH}" height="{bottom + 8}" viewBox="0 0 {WIDTH} {bottom + 8}"'
    style = f'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    return "\n".join([opening, f"<title>{title}</title>", *parts, "</svg>\n"])


@click.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("svg", type=click.Path(dir_okay=False, path_type=Path), default=ROOT / "docs" / "speed.svg")
def main(results: Path, svg: Path) -> None:
    """Draw the RESULTS that `python -m benchmarks --json` saved. SVG is docs/speed.svg by default."""
    try:
        svg.write_text(draw(json.loads(results.read_text())))
    except (KeyError, TypeError):
        raise click.ClickException(f"{results} lacks a whole run of the throughput benchmark") from None


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.chart")
