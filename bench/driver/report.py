"""The results as Markdown tables and as an SVG chart."""

import math
from html import escape

from compare import MORE_IS_BETTER, Limit, Ratio, Results, Row, Table


def number(value: float) -> str:
    """Three significant digits, or all of the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value: float | None, figure: str) -> str:
    if value is None:
        return "failed"
    if figure == "bytes":
        return f"{number(value)} B"
    if not figure.endswith("ns"):
        return number(value)
    for unit, size in ("ms", 1e6), ("µs", 1e3):
        if value >= size:
            return f"{number(value / size)} {unit}"
    return f"{number(value)} ns"


def times(ratio: float) -> str:
    """Rounds down, so that a ratio that misses its goal never looks equal to it."""
    digits = 2 if ratio >= 0.1 else 4
    return f"{math.floor(ratio * 10**digits) / 10**digits:.{digits}f}x"


def goal_text(row: Row) -> str:
    if isinstance(row.goal, Ratio):
        return f"≥ {row.goal.least:.3g}x"
    if isinstance(row.goal, Limit):
        sign = "≥" if row.figure in MORE_IS_BETTER else "≤"
        return f"{sign} {quantity(row.goal.value, row.figure)}"
    return ""


def comparison(row: Row, results: Results) -> list[str]:
    ratio = results.ratio(row)
    return [
        row.name,
        quantity(results.median(row.ours, row.figure), row.figure),
        row.peer.name if row.peer else "",
        quantity(results.median(*row.sides()[1]), row.figure) if row.peer else "",
        times(ratio) if ratio else "",
    ]


def table_line(row: Row, results: Results, judge: bool) -> str:
    verdict = results.verdict(row)
    said = verdict if judge or verdict == "failed" else ""
    return f"| {' | '.join([*comparison(row, results), goal_text(row), said])} |"


def page_line(row: Row, results: Results) -> str:
    spread = " to ".join(f"{ratio:.3g}" for ratio in results.spread(row))
    return f"| {' | '.join([*comparison(row, results), spread])} |"


def page(table: Table, results: Results, conditions: str) -> str:
    """The tables of the manual, which has no goals. No side may have failed."""
    lines = [conditions]
    for section, rows in table.items():
        lines += ["", f"### {section}", ""]
        lines += ["| Work | corun | Peer | Peer's | Ratio | Spread |", "|---|--:|---|--:|--:|--:|"]
        lines += [page_line(row, results) for row in rows]
    return "\n".join(lines) + "\n"


def markdown(table: Table, results: Results, conditions: str, judge: bool) -> str:
    lines = [conditions, "A ratio above 1 means that we are ahead."]
    for section, rows in table.items():
        lines += ["", f"### {section}", ""]
        lines += ["| Work | Ours | Against | Theirs | Ratio | Goal | Result |"]
        lines += ["|---|--:|---|--:|--:|---|---|"]
        lines += [table_line(row, results, judge) for row in rows]
    verdicts = [results.verdict(row) for rows in table.values() for row in rows]
    kinds = ["met", "missed", "failed"] if judge else ["failed"]
    counts = ", ".join(f"{verdicts.count(kind)} {kind}" for kind in kinds)
    lines += ["", f"Of {len(verdicts)} rows: {counts}."]
    if results.failures:
        lines += ["", *(f"- `{side}` failed: {why}" for side, why in results.failures.items())]
    return "\n".join(lines) + "\n"


LINE = 20
LABELS_END = 620
DOUBLING = 48
DOUBLINGS = range(-2, 6)
WIDTH = LABELS_END + len(DOUBLINGS) * DOUBLING + 40
AHEAD, BEHIND = "#2b7bba", "#e08214"


def position(ratio: float) -> float:
    """On a logarithmic axis. A ratio beyond it is drawn at its end."""
    doublings = min(max(math.log2(ratio), DOUBLINGS[0]), DOUBLINGS[-1])
    return round(LABELS_END + 16 + (doublings - DOUBLINGS[0]) * DOUBLING, 1)


def label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text.replace("`", ""))}</text>'


def rule(ratio: float, top: float, bottom: float, colour: str) -> str:
    return f'<path d="M{position(ratio)} {top}V{bottom}" stroke="{colour}" stroke-width="1.5"/>'


def bar(row: Row, results: Results, y: int) -> list[str]:
    ratio = results.ratio(row)
    assert row.peer and ratio
    left, right = sorted((position(1), position(ratio)))
    low, high = map(position, results.spread(row))
    colour = AHEAD if ratio >= 1 else BEHIND
    name = f"{row.name} / {row.peer.name.partition(' (')[0]}"
    return [
        label(LABELS_END, y, name, 'text-anchor="end"'),
        f'<path d="M{left} {y - 4}H{right}" stroke="{colour}" stroke-width="12"/>',
        f'<path d="M{low} {y - 4}H{high}" stroke="black"/>',
        label(max(right, high) + 6, y, times(ratio)),
    ]


def chart(table: Table, results: Results) -> str:
    legend = "Times as good as the peer. The thin line is the spread of the runs."
    shapes = [label(10, LINE, legend)]
    y = 2 * LINE
    for section, rows in table.items():
        y += LINE
        shapes.append(label(LABELS_END, y, section, 'text-anchor="end" font-weight="bold"'))
        for row in rows:
            y += LINE
            shapes += bar(row, results, y)
    grid = []
    for ratio in (2.0**doublings for doublings in DOUBLINGS):
        grid.append(rule(ratio, 2 * LINE + 6, y + 10, "#888" if ratio == 1 else "#e4e4e4"))
        grid.append(label(position(ratio), 2 * LINE, f"{ratio:g}x", 'text-anchor="middle"'))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *grid,
        *shapes,
        "</svg>\n",
    ])
