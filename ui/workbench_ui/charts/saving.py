"""Saving a chart as a file."""

from pathlib import Path

from PySide6.QtCore import QBuffer, QByteArray
from PySide6.QtGui import QGuiApplication, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from workbench.base.colours import Colours
from workbench.charts.chart import Chart
from workbench.charts.csv_export import csv_of
from workbench.charts.svg import svg_of
from workbench.jobs.reporter import Reporter
from workbench.jobs.scheduler import JobContext
from workbench.viewmodel import Recipe
from workbench.viewmodel.saving import replace_file

_PNG_SCALE, _TALLEST_PNG = 2, 30_000


def save_chart(chart: Chart, kind: str, path: Path, colours: Colours, recipe: Recipe, job: JobContext) -> None:
    """All of the chart, whatever the zoom. The user has agreed to replace a file of that name."""
    content = csv_of(chart) if kind == "csv" else svg_of(chart, colours).encode()
    replace_file(path, job.run(draw_png, content) if kind == "png" else content, recipe)


def draw_png(reporter: Reporter, svg: bytes) -> bytes:
    """For a worker, since Qt keeps Python's lock while it draws, and so would stall the window from any thread."""
    QGuiApplication([])  # It finds the fonts.
    renderer, buffer = QSvgRenderer(QByteArray(svg)), QBuffer()
    size = renderer.defaultSize()
    image = QImage(size * min(_PNG_SCALE, _TALLEST_PNG / size.height()), QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        renderer.render(painter)
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())
