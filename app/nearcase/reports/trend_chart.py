"""One patient's visits over time, and the risk after a visit, as inline SVG."""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import accumulate
from math import ceil

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter, date2num
from matplotlib.ticker import FixedLocator

from nearcase.domain.patients.point import Point
from nearcase.domain.scores.prediction import CurvePoint
from nearcase.domain.spec import TierCutoffs
from nearcase.reports.svg import INK, PALETTE, chart

# In inches. Text has one size at any width, so a phone needs a chart of its own to stay legible.
WIDE, NARROW = 7.0, 3.7
_HEIGHT, _CURVE_HEIGHT = 3.1, 2.4
_LEAST_TOP = 0.1
# Each tier's band, and the darker shade of its name.
_TIERS = {"Low": ("#e9f4ee", "#256548"), "Medium": ("#fdf4e0", "#80520a"), "High": ("#fbeae7", "#a0332a")}
# For ticks that are years, months, days, hours, minutes and seconds apart, and for those that start a day.
_TICKS = ["%Y", "%b %Y", "%d %b %Y", "%H:%M", "%H:%M", "%H:%M"]
_FIRST_TICKS = [*_TICKS[:3], "%d %b", *_TICKS[4:]]
# More labels than this would run into each other.
_MOST_LABELLED = 8
# What a label needs: of the chart's height, and in inches across.
_LABEL_ROOM, _LABEL_WIDTH = 0.06, 0.4
# In inches: what the axis and the tiers' names take, and what a date on the axis needs.
_MARGINS, _TICK_WIDTH = 1.1, 0.84


def risk_trend_chart(
    points: Sequence[Point], labels: Sequence[str], cutoffs: TierCutoffs, zone: tzinfo, width: float = WIDE
) -> str:
    """A chart of points that have a probability, with a band for their intervals, over the three tiers."""
    risks = [point.probability or 0.0 for point in points]
    # Under cut-offs of a few percent, an axis up to 100% would flatten every rise.
    highs = [point.interval.high for point in points if point.interval]
    top = min(1.0, max([1.5 * max(cutoffs.high_above, *risks), *(1.05 * high for high in highs)]))

    def draw(axes: Axes) -> None:
        edges = (0, cutoffs.low_below, cutoffs.high_above, top)
        for (name, (fill, ink)), low, high in zip(_TIERS.items(), edges, edges[1:], strict=False):
            axes.axhspan(low, high, color=fill, linewidth=0, zorder=0)
            if high - low >= _LABEL_ROOM * top:
                axes.text(
                    1.015,
                    (low + high) / 2,
                    name,
                    color=ink,
                    va="center",
                    transform=axes.get_yaxis_transform(),
                )
        axes.set(
            ylim=(0, top), yticks=_apart([*edges[1:3], 0, *([top] if top == 1 else [])], _LABEL_ROOM * top)
        )
        axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:.6g}%")
        axes.grid(False)
        _band(axes, points)
        _draw_visits(axes, points, risks, labels, zone, width - _MARGINS)

    return chart(
        "The patient's risk at each visit, over the low, medium and high tiers", draw, (width, _HEIGHT)
    )


def value_trend_chart(
    points: Sequence[Point], labels: Sequence[str], quantity: str, zone: tzinfo, width: float = WIDE
) -> str:
    """A chart of points that have a value, with a band for their intervals."""

    def draw(axes: Axes) -> None:
        _band(axes, points)
        axes.set(ylabel=quantity)
        axes.grid(False, axis="x")
        _draw_visits(axes, points, [point.value or 0.0 for point in points], labels, zone, width - _MARGINS)

    return chart(f"The patient's predicted {quantity} at each visit", draw, (width, _HEIGHT))


def risk_curve_chart(curve: Sequence[CurvePoint], label: str, width: float = WIDE) -> str:
    """A chart of the risk by each time from the visit to the horizon, where it is labelled."""
    times, risks = [point.time for point in curve], [point.probability for point in curve]

    def draw(axes: Axes) -> None:
        axes.fill_between(times, risks, color=PALETTE[0], alpha=0.08, linewidth=0)
        axes.plot(
            times, risks, "o-", color=PALETTE[0], linewidth=2, markersize=7, markevery=[-1], clip_on=False
        )
        axes.annotate(
            label, (times[-1], risks[-1]), (9, 0), textcoords="offset points", va="center", weight="bold"
        )
        # A small risk must look small.
        axes.set(xlim=(0, times[-1]), ylim=(0, min(1.0, max(1.25 * risks[-1], _LEAST_TOP))))
        axes.set(xlabel=f"{curve[0].unit.capitalize()} after the visit")
        axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:.6g}%")

    return chart(
        "The patient's risk by each time from the visit to the horizon", draw, (width, _CURVE_HEIGHT)
    )


def _days(points: Sequence[Point]) -> list[float]:
    """Where each visit is drawn: at its stamp, but never to the right of a visit that follows it."""
    return list(accumulate((float(date2num(one.observed_at)) for one in reversed(points)), min))[::-1]


def _band(axes: Axes, points: Sequence[Point]) -> None:
    """Shades the intervals from visit to visit. A lone visit's is a bar."""
    placed = zip(_days(points), points, strict=True)
    ends = [(day, one.interval.low, one.interval.high) for day, one in placed if one.interval]
    if len(ends) == 1:
        axes.vlines(*ends[0], color=PALETTE[0], alpha=0.2, linewidth=12)
    elif ends:
        days, lows, highs = zip(*ends, strict=True)
        axes.fill_between(days, lows, highs, color=PALETTE[0], alpha=0.16, linewidth=0)


def _draw_visits(
    axes: Axes,
    points: Sequence[Point],
    levels: Sequence[float],
    labels: Sequence[str],
    zone: tzinfo,
    inches: float,
) -> None:
    days = _days(points)
    margin = max((days[-1] - days[0]) * 0.08, 1 / 24)
    axes.set(xlim=(days[0] - margin, days[-1] + margin))
    is_sparse = len(days) <= _MOST_LABELLED
    axes.plot(
        days, levels, "o-", color=PALETTE[0], linewidth=2, markersize=7 if is_sparse else 3, clip_on=False
    )
    _mark_dates(axes, days, zone, int(inches / _TICK_WIDTH))

    bottom, top = axes.get_ylim()
    # In a crowd the latest visit keeps its label, and then the highest.
    latest_first = list(reversed(range(len(days))))
    by_claim = [
        latest_first[0],
        max(latest_first, key=levels.__getitem__),
        *(latest_first if is_sparse else ()),
    ]
    room = (days[-1] - days[0] + 2 * margin) * _LABEL_WIDTH / inches
    labelled: list[int] = []
    for visit in by_claim:
        day, level, label = days[visit], levels[visit], labels[visit]
        if all(
            abs(day - days[other]) >= room or abs(level - levels[other]) >= 4 * _LABEL_ROOM * (top - bottom)
            for other in labelled
        ):
            labelled.append(visit)
            lift = -17 if (top - level) < 2 * _LABEL_ROOM * (top - bottom) else 9
            axes.annotate(
                label,
                (day, level),
                (0, lift),
                textcoords="offset points",
                ha="center",
                color=INK,
                weight="bold",
            )


def _mark_dates(axes: Axes, days: Sequence[float], zone: tzinfo, most: int) -> None:
    if len(days) == 1:
        axes.set_xticks(days)
        axes.xaxis.set_major_formatter(DateFormatter("%d %b %Y", zone))
        return
    ticks = AutoDateLocator(zone, minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(ticks)
    # Asked for fewer than seven, the locator finds no step for some spans.
    start, end = axes.get_xlim()
    places = [place for place in axes.get_xticks() if start <= place <= end]
    axes.xaxis.set_major_locator(FixedLocator(places[:: ceil(len(places) / most)]))
    axes.xaxis.set_major_formatter(
        ConciseDateFormatter(ticks, zone, _TICKS, zero_formats=_FIRST_TICKS, show_offset=False)
    )


def _apart(positions: Sequence[float], room: float) -> list[float]:
    """The positions that leave `room` beside each earlier one."""
    kept: list[float] = []
    for position in positions:
        if all(abs(position - other) >= room for other in kept):
            kept.append(position)
    return kept
