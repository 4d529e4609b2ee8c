"""A chart's series as pyqtgraph's items, and the words beside them."""

from collections.abc import Iterator
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter
from PySide6.QtWidgets import QGraphicsPolygonItem

from workbench.charts import geometry
from workbench.charts.chart import Chart, Point, Series
from workbench.charts.geometry import Box, Pair
from workbench_ui import theme
from workbench_ui.charts.axis import small_font

_SYMBOLS = {"circle": "o", "square": "s", "triangle": "t1", "cross": "x"}
_WIDEST_LABEL = 190
_MOST_LABELS = 24
_LEAST_SPAN = 1.005  # A narrower interval would be a speck.


def tinted(colour: str, alpha: int) -> QColor:
    result = QColor(colour)
    result.setAlpha(alpha)
    return result


def _is_chosen(series: Series, point: Point, engine: str, layers: frozenset[str]) -> bool:
    return not layers.isdisjoint(point.layers) if point.layers else bool(engine) and series.engine == engine


def draw_series(chart: Chart, series: Series, engine: str, layers: frozenset[str]) -> Iterator[Any]:
    colours, colour = theme.colours(), theme.series_colour(series.colour)
    places = geometry.positions(chart, series)
    xs, ys = [x for x, _ in places], [y for _, y in places]
    is_selected = bool(engine) and series.engine == engine and not series.is_past
    chosen = [_is_chosen(series, point, engine, layers) and not series.is_past for point in series.points]
    if series.shape == "bars":
        if any(point.layers for point in series.points) and any(chosen):
            rows = [-point.y for point, is_chosen in zip(series.points, chosen, strict=True) if is_chosen]
            far = 100 * geometry.extent(chart)[0][1]
            band = pg.BarGraphItem(x0=0, x1=far, y=rows, height=0.96, brush=colours.selected, pen=pg.mkPen(None))
            band.setZValue(-1)
            yield band
        brush, thickness = tinted(colour, 100 if series.is_past else 255), 0.92 * geometry.bar_thickness(chart)
        yield pg.BarGraphItem(x0=0, x1=xs, y=ys, height=thickness, brush=brush, pen=pg.mkPen(None))
    elif series.shape not in ("dots", "cloud"):
        width = (2.6 if is_selected else 1.6) if series.shape == "line" else 1.0
        style = Qt.PenStyle.DashLine if series.is_past or series.shape == "guide" else Qt.PenStyle.SolidLine
        if series.shape == "ridge":
            alpha = 25 if series.is_past else 170 if is_selected else 80
            yield _area(places, geometry.ridge_foot(series), tinted(colour, alpha))
        curve = pg.PlotCurveItem(xs, ys, pen=pg.mkPen(colour, width=width, style=style), antialias=True)
        curve.setZValue(1 if is_selected else 0)
        yield curve
    ends = [
        (geometry.position(chart.x, end), y)
        for point, y in zip(series.points, ys, strict=True)
        if point.span and point.span[1] > _LEAST_SPAN * point.span[0]
        for end in point.span
    ]
    if ends:
        pen = pg.mkPen(colours.text if series.shape == "bars" else colour, width=1.3)
        yield pg.PlotCurveItem([x for x, _ in ends], [y for _, y in ends], pen=pen, connect="pairs")
    if series.shape in ("dots", "cloud", "line"):
        yield from _dots(series, places, chosen)


def _area(places: list[Pair], foot: float, colour: QColor) -> QGraphicsPolygonItem:
    """pyqtgraph's own fill is made of strips, whose seams show."""
    corners = [(places[0][0], foot), *places, (places[-1][0], foot)]
    area = QGraphicsPolygonItem([QPointF(*corner) for corner in corners])
    area.setBrush(colour)
    area.setPen(Qt.PenStyle.NoPen)
    return area


def _dots(series: Series, places: list[Pair], chosen: list[bool]) -> Iterator[Any]:
    colours, colour, size = theme.colours(), theme.series_colour(series.colour), 10 if series.shape == "dots" else 6
    halos = [place for place, is_chosen in zip(places, chosen, strict=True) if is_chosen and series.shape == "dots"]
    if series.symbol == "cross":  # A halo would look like a ring, so a selected cross grows.
        size, halos = size + (9 if halos else 4), []
    rings = [place for place, point in zip(places, series.points, strict=True) if point.is_marked]
    brush, pen = (colours.card, pg.mkPen(colour, width=1.5)) if series.is_past else (colour, pg.mkPen(colours.card))
    for where, look in (
        (halos, {"size": 26, "brush": tinted(colour, 70), "pen": None}),
        (rings, {"size": 17, "brush": None, "pen": pg.mkPen(colours.text, width=1.2)}),
        (places, {"size": size, "brush": brush, "pen": pen, "symbol": _SYMBOLS[series.symbol]}),
    ):
        if where:
            dots = pg.ScatterPlotItem(pos=where, antialias=True, **look)
            dots.setZValue(2 + bool(halos))
            yield dots


class Labels(pg.GraphicsObject):  # type: ignore[misc]
    """They are placed as they are painted, since which of them fit depends on the zoom."""

    def __init__(self, box: Any) -> None:
        super().__init__()
        self._box = box
        self._labels: list[tuple[Pair, str, Series]] = []
        self._chart: Chart | None = None

    def show_chart(self, chart: Chart, engine: str, layers: frozenset[str]) -> None:
        marks = [
            (series, point, place)
            for series in chart.series
            for point, place in zip(series.points, geometry.positions(chart, series), strict=True)
        ]
        self._chart = chart
        marks.sort(key=lambda mark: (not _is_chosen(mark[0], mark[1], engine, layers), geometry.rank(*mark[:2])))
        self._labels = []
        for series, point, (x, y) in marks:
            text = point.label or (point.name if series.shape == "dots" and layers & set(point.layers) else "")
            if text:
                self._labels.append(((point.span[1] if point.span and series.shape == "bars" else x, y), text, series))
        self.update()

    def boundingRect(self) -> QRectF:
        return QRectF(self._box.viewRect())

    def viewRangeChanged(self) -> None:
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: Any) -> None:
        colours, metrics, transform = theme.colours(), QFontMetricsF(small_font()), painter.transform()
        view = self.boundingRect()
        room = transform.mapRect(view)
        painter.resetTransform()
        painter.setFont(small_font())

        def pixel(place: Pair) -> Pair:
            at = transform.map(QPointF(*place))
            return at.x(), at.y()

        def write(box: Box, text: str, series: Series) -> None:
            painter.setPen(QColor(colours.text if series.shape == "dots" else colours.muted))
            painter.drawText(QRectF(box.left, box.top, box.width, box.height), Qt.AlignmentFlag.AlignCenter, text)

        shown = [
            (pixel(place), metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, _WIDEST_LABEL), series)
            for place, text, series in self._labels
            if view.contains(*place)
        ]
        beside_bars = [each for each in shown if each[2].shape == "bars"]
        if len(beside_bars) * 12 <= room.height():
            for (x, y), text, series in beside_bars:
                write(Box(x + 5, y - 8, metrics.horizontalAdvance(text) + 2, 16), text, series)
        free = [each for each in shown if each[2].shape != "bars"][:_MOST_LABELS]
        wanted = [(at, (metrics.horizontalAdvance(text) + 2, metrics.height())) for at, text, _ in free]
        area = Box(room.left(), room.top(), room.width(), room.height())
        places = geometry.place_labels(wanted, geometry.obstacles(self._chart, pixel) if self._chart else [], area)
        for (_, text, series), box in zip(free, places, strict=True):
            if box is not None:
                write(box, text, series)
