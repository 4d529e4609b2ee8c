"""A chart as SVG, for a file of its own or to stand within HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from workbench.base.colours import LIGHT, Colours
from workbench.base.formatting import legal_in_xml
from workbench.charts import geometry
from workbench.charts.chart import Chart, Point, Series, Symbol
from workbench.charts.geometry import LETTER, Box, Pair

_FONT = "Inter, 'Segoe UI', Helvetica, Arial, sans-serif"
_SIZE = 12
_PAD, _LINE, _PLOT_HEIGHT, _LONGEST_ROW_NAME = 16, 18, 250, 36
_MOST_TICKS = 7
_DASHES = "5 4"
_CORNERS: dict[Symbol, Sequence[Pair]] = {
    "square": ((-1, -1), (1, -1), (1, 1), (-1, 1)),
    "triangle": ((0, -1.2), (1.2, 1), (-1.2, 1)),
    "cross": (
        *((0, -0.5), (0.9, -1.4), (1.4, -0.9), (0.5, 0), (1.4, 0.9), (0.9, 1.4)),
        *((0, 0.5), (-0.9, 1.4), (-1.4, 0.9), (-0.5, 0), (-1.4, -0.9), (-0.9, -1.4)),
    ),
}


def svg_of(chart: Chart, colours: Colours = LIGHT, width: int = 720) -> str:
    """All of a chart. A browser shows a point's values when it is hovered over."""
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "font-family": _FONT})
    root.set("aria-label", legal_in_xml(chart.title))
    background = _add(root, "rect", width=width, fill=colours.card)
    _text(root, _shortened(chart.title, int(width / 9)), _PAD, 26, colours.text, font_size=14, font_weight=600)
    _text(root, _shortened(chart.caption, int((width - 2 * _PAD) / 6)), _PAD, 44, colours.muted)
    plot = _Plot.below(_legend(root, chart, colours, width) + 12, root, chart, colours, width)
    plot.draw_axes()
    for series in sorted(chart.series, key=lambda series: series.shape == "dots"):
        plot.draw(series)
    plot.draw_labels()
    height = round(plot.area.top + plot.area.height + 52)
    background.set("height", str(height))
    root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    return tostring(root, encoding="unicode")


@dataclass(frozen=True)
class _Plot:
    root: Element
    chart: Chart
    colours: Colours
    area: Box
    xs: Pair
    ys: Pair

    @classmethod
    def below(cls, top: float, root: Element, chart: Chart, colours: Colours, width: int) -> "_Plot":
        height = float(_PLOT_HEIGHT)
        if not (rows := chart.y.rows):
            ticks = geometry.ticks(chart.y, *geometry.extent(chart)[1], _MOST_TICKS)
            left = max(68.0, 38 + LETTER * max((len(text) for _, text in ticks), default=0))
        else:
            left = _PAD + 10 + LETTER * min(max(map(len, rows)), _LONGEST_ROW_NAME, width // 18)
            height = max(
                len(rows) * (8 + 16 * (chart.bars_per_row or 1.5)),
                min(height, 64 * len(rows)) if chart.bars_per_row else height,
            )
        area = Box(left, top, width - left - _PAD, height)
        return cls(root, chart, colours, area, *geometry.extent(chart, area.width))

    def pixel(self, x: float, y: float) -> Pair:
        (left, right), (bottom, top), area = self.xs, self.ys, self.area
        return area.left + area.width * (x - left) / (right - left), area.top + area.height * (top - y) / (top - bottom)

    def pixels(self, series: Series) -> list[Pair]:
        return [self.pixel(*place) for place in geometry.positions(self.chart, series)]

    def draw_axes(self) -> None:
        chart, root, area, colours = self.chart, self.root, self.area, self.colours
        right, bottom = area.left + area.width, area.top + area.height
        for place, text in geometry.ticks(chart.x, *self.xs, int(area.width / 56)):
            x = self.pixel(place, 0)[0]
            _add(root, "line", x1=x, x2=x, y1=area.top, y2=bottom, stroke=colours.hover)
            _text(root, text, x, bottom + 17, colours.muted, text_anchor="middle")
        for place, text in geometry.ticks(chart.y, *self.ys, len(chart.y.rows) or _MOST_TICKS):
            y = self.pixel(0, place)[1]
            if not chart.y.rows:
                _add(root, "line", x1=area.left, x2=right, y1=y, y2=y, stroke=colours.hover)
            name = _shortened(text, round((area.left - _PAD - 10) / LETTER)) if chart.y.rows else text
            _text(root, name, area.left - 8, y + 4, colours.text if chart.y.rows else colours.muted, text_anchor="end")
        _add(root, "line", x1=area.left, x2=right, y1=bottom, y2=bottom, stroke=colours.border)
        _text(root, chart.x.caption, area.left + area.width / 2, bottom + 38, colours.muted, text_anchor="middle")
        if not chart.y.rows:
            turned = f"translate(22 {area.top + area.height / 2:.1f}) rotate(-90)"
            _text(root, chart.y.caption, 0, 0, colours.muted, text_anchor="middle", transform=turned)

    def draw(self, series: Series) -> None:
        colour, pixels = self.colours.of_series(series.colour), self.pixels(series)
        group = _add(self.root, "g")
        _add(group, "title").text = legal_in_xml(series.title)
        dashes = _DASHES if series.is_past or series.shape == "guide" else "none"
        if series.shape == "ridge":
            foot = self.pixel(0, geometry.ridge_foot(series))[1]
            outline = _corners([(pixels[0][0], foot), *pixels, (pixels[-1][0], foot)])
            _add(group, "polygon", points=outline, fill=colour, fill_opacity=0.1 if series.is_past else 0.35)
        if series.shape not in ("dots", "cloud", "bars"):
            pen = {"stroke": colour, "stroke_width": 2 if series.shape == "line" else 1.2, "stroke_dasharray": dashes}
            _add(group, "polyline", points=_corners(pixels), fill="none", stroke_linejoin="round", **pen)
        if series.shape in ("dots", "cloud", "line", "bars"):
            for point, pixel in zip(series.points, pixels, strict=True):
                self._draw_point(_add(group, "g"), series, point, pixel)

    def _draw_point(self, group: Element, series: Series, point: Point, pixel: Pair) -> None:
        (x, y), colours, colour = pixel, self.colours, self.colours.of_series(series.colour)
        _add(group, "title").text = legal_in_xml(self.chart.describe(series, point))
        ends = [self.pixel(geometry.position(self.chart.x, end), 0)[0] for end in point.span or ()]
        if series.shape == "bars":
            thickness = self.area.height * geometry.bar_thickness(self.chart) / (self.ys[1] - self.ys[0])
            size = {"width": max(x - self.area.left, 1), "height": thickness - 1}
            opacity = 0.4 if series.is_past else 1
            _add(group, "rect", x=self.area.left, y=y - thickness / 2, fill=colour, fill_opacity=opacity, **size)
            _text(group, point.label, max([x, *ends]) + 6, y + 3.5, colours.muted, font_size=11)
        else:
            _symbol(group, series, x, y, 5 if series.shape == "dots" else 3, colours)
        if ends and ends[1] - ends[0] > 2:
            tone = colours.text if series.shape == "bars" else colour
            _add(group, "line", x1=ends[0], x2=ends[1], y1=y, y2=y, stroke=tone, stroke_width=1.2)
        if point.is_marked:
            _add(group, "circle", cx=x, cy=y, r=8.5, fill="none", stroke=colours.text, stroke_width=1.2)

    def draw_labels(self) -> None:
        marks = [
            (series, point, pixel)
            for series in self.chart.series
            if series.shape != "bars"
            for point, pixel in zip(series.points, self.pixels(series), strict=True)
        ]
        labelled = sorted((mark for mark in marks if mark[1].label), key=lambda mark: geometry.rank(*mark[:2]))
        texts = [_shortened(point.label, _LONGEST_ROW_NAME) for _, point, _ in labelled]
        wanted = [(mark[2], (LETTER * len(text), 14.0)) for mark, text in zip(labelled, texts, strict=True)]
        avoided = geometry.obstacles(self.chart, lambda place: self.pixel(*place))
        for mark, text, box in zip(labelled, texts, geometry.place_labels(wanted, avoided, self.area), strict=True):
            if box is not None:
                colour = self.colours.text if mark[0].shape == "dots" else self.colours.muted
                _text(self.root, text, box.left + box.width / 2, box.top + 11, colour, text_anchor="middle")


def _legend(root: Element, chart: Chart, colours: Colours, width: int) -> float:
    """Returns where it ends."""
    x, y = float(width), 46.0
    for series in chart.legend:
        name = _shortened(series.title, 60)
        length = 28 + LETTER * len(name)
        if x + length > width:
            x, y = _PAD, y + _LINE
        _symbol(root, series, x + 5, y - 2, 4.5, colours)
        _text(root, name, x + 15, y + 2, colours.text)
        x += length
    return y + 2


def _symbol(parent: Element, series: Series, x: float, y: float, radius: float, colours: Colours) -> None:
    colour = colours.of_series(series.colour)
    look = {"fill": colours.card if series.is_past else colour, "stroke": colour if series.is_past else colours.card}
    width = 1.5 if series.is_past else 0.6
    if series.symbol == "circle":
        _add(parent, "circle", cx=x, cy=y, r=radius, stroke_width=width, **look)
        return
    corners = _CORNERS[series.symbol]
    outline = _corners([(x + 0.9 * radius * across, y + 0.9 * radius * down) for across, down in corners])
    _add(parent, "polygon", points=outline, stroke_width=width, **look)


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    written = {
        name.replace("_", "-"): f"{round(value, 2):g}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, written)


def _text(parent: Element, text: str, x: float, y: float, colour: str, **attributes: object) -> None:
    if text:
        _add(parent, "text", x=x, y=y, fill=colour, **{"font_size": _SIZE, **attributes}).text = legal_in_xml(text)


def _corners(pixels: Sequence[Pair]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)


def _shortened(text: str, most: int) -> str:
    """Layers' names often differ only at their ends."""
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
