import csv
import io
import itertools
import math
from xml.etree import ElementTree

import pytest

from workbench.charts import geometry
from workbench.charts.chart import Axis, Chart, Point, Series
from workbench.charts.csv_export import csv_of
from workbench.charts.geometry import Box
from workbench.charts.svg import svg_of

SVG = "{http://www.w3.org/2000/svg}"


def bars(values, names):
    points = [
        Point(value, row, name, name, {"Of": name}) for row, (value, name) in enumerate(zip(values, names, strict=True))
    ]
    series = Series(names[0], "bars", tuple(points), 0, in_legend=True)
    return Chart(
        "bars", names[0], names[0], Axis("Time", "ms", includes=(0,)), Axis("Layer", rows=tuple(names)), (series,)
    )


def lines_of(chart):
    return list(csv.reader(io.StringIO(csv_of(chart).decode("utf-8-sig"), newline="")))


def test_bars_are_as_long_as_their_values_and_the_csv_has_the_values_with_their_unit():
    chart = bars([3.0, 1.0, 0.5], ["a", "b", "c"])
    drawn = [each for each in ElementTree.fromstring(svg_of(chart)).iter(f"{SVG}rect") if each.get("x")]
    widths, tops = ([float(each.get(name)) for each in drawn] for name in ("width", "y"))
    assert [width / widths[1] for width in widths] == pytest.approx([3, 1, 0.5], rel=1e-3)
    assert tops == sorted(tops)
    assert lines_of(chart)[:2] == [["Series", "Name", "Time, ms", "Of"], ["a", "a", "3.0", "a"]]


def test_a_dot_on_a_log_axis_lies_at_the_tick_of_its_value():
    series = Series("dots", "dots", tuple(Point(x, x) for x in (0.1, 10.0, 1000.0)))
    picture = ElementTree.fromstring(svg_of(Chart("c", "", "", Axis("x", is_log=True), Axis("y"), (series,))))
    ticks = {
        each.text: float(each.get("x")) for each in picture.iter(f"{SVG}text") if each.get("text-anchor") == "middle"
    }
    assert [float(each.get("cx")) for each in picture.iter(f"{SVG}circle")] == [
        ticks["0.1"],
        ticks["10"],
        ticks["1000"],
    ]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", '=A1&"x",=2;=3'])
def test_a_name_is_never_a_formula(name):
    _, line = lines_of(bars([-2.5], [name]))
    assert line == [f"'{name}", f"'{name}", "-2.5", f"'{name}"]


@pytest.mark.parametrize("name", ["<script>\"&'</script>", "]]></svg><b>", "層 µ"])
def test_a_name_is_text_in_svg(name):
    picture, plain = (ElementTree.fromstring(svg_of(bars([1.0], [each]))) for each in (name, "x" * len(name)))
    assert [each.tag for each in picture.iter()] == [each.tag for each in plain.iter()]
    assert picture.get("aria-label") == name
    assert name in [each.text for each in picture.iter(f"{SVG}text")]


def test_a_name_that_xml_cannot_hold_is_mended():
    assert ElementTree.fromstring(svg_of(bars([1.0], ["a\x00\x1b\ud800b"]))).get("aria-label") == "a\ufffd\ufffd\ufffdb"


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize(
    ("low", "high"), [(0.00101, 0.00102), (0.3, 4), (96.5, 100.3), (5000, 5003), (2, 3e7), (1e-9, 1)]
)
def test_ticks_are_few_distinct_and_say_their_own_value(low, high, is_log):
    axis = Axis("x", is_log=is_log)
    ends = [geometry.position(axis, each) for each in (low, high)]
    found = geometry.ticks(axis, *ends, 7)
    assert 2 <= len({text for _, text in found}) == len(found) <= 7
    for place, text in found:
        assert ends[0] - 1e-9 <= place <= ends[1] + 1e-9
        assert float(text.replace("k", "e3").replace("M", "e6")) == pytest.approx(10**place if is_log else place)


@pytest.mark.parametrize("value", [0.0, 100.0])
@pytest.mark.parametrize("is_log", [False, True])
def test_a_single_point_has_room_around_it(value, is_log):
    axis = Axis("x", is_log=is_log)
    chart = Chart("c", "", "", axis, axis, (Series("one", "dots", (Point(value, value),)),))
    for low, high in geometry.extent(chart):
        assert -math.inf < low < geometry.position(axis, value) < high < math.inf
    assert "nan" not in svg_of(chart)


def test_labels_of_crowded_dots_hide_nothing():
    dots, room = [(100 + 3 * index, 50) for index in range(8)], Box(0, 0, 220, 100)
    marks = [Box(x - 5, y - 5, 10, 10) for x, y in dots]
    places = geometry.place_labels([(dot, (60, 14)) for dot in dots], marks, room)
    boxes = [box for box in places if box]
    assert places[0] is not None
    assert 2 <= len(boxes) < len(dots)
    assert all(map(room.holds, boxes))
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert not any(box.overlaps(mark) for box in boxes for mark in marks)
