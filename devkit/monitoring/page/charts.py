"""Charts as Plotly figures. Plotly reads tags in a label, so every name is escaped on its way in."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Literal

from devkit.core.objects import Obj

Points = Sequence[tuple[float, float]]

MOST_POINTS = 2000  # in a line; a chart is narrower than that
COLOURS = ("#2f6fdd", "#e08a1e", "#1f9d6b", "#9a5fd0", "#d6455d", "#1aa3b8", "#8a8f98")
_GRID = "rgba(128, 128, 128, 0.18)"
_CLOCK = {
    "type": "date",
    "tickformatstops": [  # by the milliseconds between ticks
        {"dtickrange": [None, 59_999], "value": "%H:%M:%S"},
        {"dtickrange": [60_000, 86_399_999], "value": "%H:%M"},
        {"dtickrange": [86_400_000, None], "value": "%b %d"},
    ],
    "hoverformat": "%b %d %H:%M:%S",
    "nticks": 5,
}
_UNITS: dict[str, Obj] = {
    "": {},
    "bytes": {"tickformat": "~s", "hoverformat": ".3~s", "ticksuffix": "B"},
    "ms": {"ticksuffix": " ms"},
    "s": {"ticksuffix": " s"},
    "percent": {"ticksuffix": "%"},
}


def lines(
    series: Mapping[str, Points],
    *,
    x: Literal["step", "clock", "s", "min", "h"],
    unit: str = "",
    style: Literal["curve", "level", "stairs", "stack"] = "curve",
    span: tuple[float, float] | None = None,
) -> Obj | None:
    """None if there is nothing to draw. Every style but `curve` is drawn from 0."""
    traces = []
    for index, (name, points) in enumerate(entry for entry in series.items() if entry[1]):
        kept = points if style == "stack" else thin(points)
        trace: Obj = {
            "name": _text(name),
            "x": [_place(place, x) for place, _ in kept],
            "y": [value if math.isfinite(value) else None for _, value in kept],
            "mode": "lines+markers" if len(kept) <= (30 if style == "curve" else 1) else "lines",
            "line": {"width": 2 if len(kept) < 500 else 1.2},
            "marker": {"color": COLOURS[index % len(COLOURS)]},
        }
        if style == "stairs":  # these often coincide, so each must show through the next
            trace["line"] = {"shape": "hv", "width": 2, "dash": ("solid", "dash", "dot")[index % 3]}
            trace |= {} if index else {"fill": "tozeroy", "fillcolor": f"{COLOURS[0]}22"}
        elif style == "curve" and len(kept) == 2:  # nothing is known of the way between them
            trace["line"] = {"width": 1, "dash": "dot"}
        elif style == "stack":
            trace = {"type": "bar", **{key: trace[key] for key in ("name", "x", "y", "marker")}}
        traces.append(trace | {"hovertemplate": "%{y}<extra>%{fullData.name}</extra>"})
    if not traces:
        return None
    across = _axis(x, span) | ({"dtick": 1} if x == "step" and _reach(series) < 8 else {})
    up = {"gridcolor": _GRID, "zerolinecolor": _GRID, "automargin": True, "hoverformat": ".4~g"}
    up |= _UNITS[unit] | (
        {} if style == "curve" else {"rangemode": "nonnegative" if _flat(series) else "tozero"}
    )
    return _figure(
        traces, xaxis=across, yaxis=up, hovermode="x unified", hoverdistance=-1, barmode="stack", height=200
    )


def bands(
    stretches: Sequence[tuple[str, str, float, float]], colours: Mapping[str, str], *, x: str
) -> Obj | None:
    """Horizontal bars. Each stretch is a row, a key of `colours`, a start and an end."""
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": kind,
            "y": [_text(row) for row, *_ in found],
            "base": [start for *_, start, _ in found],
            "x": [end - start for *_, start, end in found],
            "customdata": [end - start for *_, start, end in found],
            "marker": {"color": colour},
            "hovertemplate": f"{kind}: %{{customdata:.1f}} {x}<extra></extra>",
        }
        for kind, colour in colours.items()
        if (found := [stretch for stretch in stretches if stretch[1] == kind])
    ]
    rows = list(dict.fromkeys(_text(row) for row, *_ in stretches))
    down = {"categoryarray": rows[::-1], "automargin": True, "ticksuffix": "  ", "fixedrange": True}
    height = 36 + 30 * len(rows)
    return _figure(traces, xaxis=_axis(x), yaxis=down, barmode="overlay", height=height) if rows else None


def thin(points: Points) -> Points:
    """Keep the ends, and each stretch's lowest and highest point or its gap, so that no spike is lost."""
    if len(points) <= MOST_POINTS:
        return points
    size = math.ceil(2 * len(points) / (MOST_POINTS - 2))
    kept = {0, len(points) - 1}
    for start in range(0, len(points), size):
        values = [value for _, value in points[start : start + size]]
        finite = list(filter(math.isfinite, values))
        gap = (
            next((value for value in values if not math.isfinite(value)), None) if finite != values else None
        )
        ends = (min(finite, default=values[0]) if gap is None else gap, max(finite, default=values[0]))
        kept.update(start + values.index(value) for value in ends)
    return [points[index] for index in sorted(kept)]


def _figure(traces: list[Obj], **layout: object) -> Obj:
    common = {
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8, "pad": 5},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#79808c"},
        "hoverlabel": {"namelength": -1, "bgcolor": "#fff", "font": {"color": "#1c2230"}},
        "showlegend": False,  # the page has its own, which wraps and leaves the plot its size
    }
    legend = [(html.unescape(trace["name"]), trace["marker"]["color"]) for trace in traces]
    return {"data": traces, "layout": common | layout, "legend": legend}


def _axis(x: str, span: tuple[float, float] | None = None) -> Obj:
    kinds: dict[str, Obj] = {"step": {"title": {"text": "step", "standoff": 4}}, "clock": _CLOCK}
    limits = {"range": [_place(end, x) for end in span]} if span else {}
    common = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "nticks": 7, "tickangle": 0}
    return common | kinds.get(x, {"ticksuffix": f" {x}", "hoverformat": ".1f"}) | limits


def _place(place: float, x: str) -> float:
    return round(place * 1000) if x == "clock" else round(place, 4)  # Plotly's dates are in milliseconds


def _reach(series: Mapping[str, Points]) -> float:
    return max(points[-1][0] - points[0][0] for points in series.values() if points)


def _flat(series: Mapping[str, Points]) -> bool:
    return not any(value > 0 or value < 0 for points in series.values() for _, value in points)


def _text(name: str) -> str:
    return html.escape(name, quote=False)
