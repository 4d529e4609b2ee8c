"""Names that are out to be taken for markup, code or commands stay text, from the file to the bundle."""

import csv
import html
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGraphicsView, QLabel, QWidget

from tests.bundle.helpers import cmake, run
from tests.support import workbench, write_network
from workbench_ui.pages.measure.views import VIEWS

MARKUP = "<blink>[red]{{7*7}}"
ODD = f"{MARKUP} 層 שם é 'a' \"b\" */ /* // # %s ${{X}} ??/ \\"
FIRST, LAST = f"=1+1 {ODD}\n#error no\n\x1b[2J\x9b", f"]]> --> \u202e{ODD}\r@"
INPUT, OUTPUT, ENGINE = f"in {ODD}", f"out\n{ODD}", f"={MARKUP} 層 'a' \"b\""
FOLDER = f"{MARKUP} 層 'a' \"b\" # %s $X & (c)"


def write_files(folder):
    random = np.random.default_rng(0)
    text = "n (float[batch, 64] x) => (float[batch, 4] y) { a = Gemm(x, w) b = Relu(a) y = Gemm(b, v) }"
    weights = {"w": random.normal(size=(64, 32)), "v": random.normal(size=(32, 4))}
    model = onnx.load(path := write_network(folder / f"{MARKUP}.onnx", text, weights))
    graph = model.graph
    graph.name, graph.node[0].name, graph.node[1].name, graph.node[2].name = ODD, FIRST, ODD, LAST
    graph.input[0].name = graph.node[0].input[0] = INPUT
    graph.output[0].name = graph.node[2].output[0] = OUTPUT
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = f"{MARKUP} */"
    onnx.save(model, path)
    np.save(folder / f"{MARKUP}.npy", random.normal(size=(40, 64)).astype(np.float32))
    return path, folder / f"{MARKUP}.npy"


def tags_in(page):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(page)
    return tags


def rich_texts(window):
    """All that Qt would take for HTML if it held a tag."""
    widgets = window.findChildren(QWidget)
    items = [item for view in window.findChildren(QGraphicsView) for item in view.items()]
    labels = [each for each in widgets if isinstance(each, QLabel) and each.textFormat() != Qt.TextFormat.PlainText]
    return [each.toolTip() for each in (*widgets, *items, *window.findChildren(QAction))] + [
        *(each.text() for each in labels),
        *(item.toHtml() for item in items if hasattr(item, "toHtml")),
    ]


def test_odd_names_stay_text_everywhere(user, tmp_path):
    (folder := tmp_path / FOLDER).mkdir()
    (source, samples), project, bundle = write_files(folder), folder / f"{MARKUP}.wbproj", folder / "bundle 層"
    commands = [
        ("new", source, "-o", project),
        ("inspect", project),
        ("replace", project, ODD, "--with", "formula", "--set", "formula=tanh(x)"),
        ("data", project, "--calibration", samples),
        ("pin", project, FIRST, "--to", "fp32"),
        ("build", project, "--target", "c", "--name", ENGINE, "--set", "autotune=false", "--verbose"),
        ("explain", project, "--steps"),
        ("report", project, "-o", folder / "report.html"),
        ("chart", project, "layers", "-o", folder / "layers.csv"),
        ("chart", project, "layers", "-o", folder / "layers.svg"),
        ("export", project, "--engine", ENGINE, "-o", bundle, "--form", "library"),
    ]
    done = [*(workbench(*words) for words in commands), workbench("remove", project, FIRST, status=2)]
    printed = "".join(each.stdout + each.stderr for each in done)
    assert ODD in printed and r"\x1b[2J\x9b" in printed and ENGINE in printed
    assert not re.search("[\x1b\x9b\u202e\r]", printed)
    assert [layer["name"] for layer in workbench("inspect", project, "--json")["layers"]] == [FIRST, ODD, LAST]

    assert json.loads((bundle / "manifest.json").read_bytes())["outputs"][0]["name"] == OUTPUT
    for path in (folder / "report.html", *bundle.rglob("*.html")):
        page = path.read_text("utf-8")
        assert MARKUP in html.unescape(page) and "blink" not in tags_in(page), path
    outside_code = re.sub(r"(?s)```.*?```|`.*?`", "", (bundle / "README.md").read_text("utf-8"))
    assert "changes the outputs" in outside_code and not re.search(r"(?<!\\)<blink|\n#error", outside_code)
    assert MARKUP in "".join(ElementTree.parse(folder / "layers.svg").getroot().itertext())
    with (folder / "layers.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert any(f"=1+1 {ODD}" in cell for cell in cells) and not any(cell.startswith("=") for cell in cells)
    # CMake cannot test its compiler in a folder with all of those characters in its name.
    bundle = bundle.rename(tmp_path / "a bundle's 層 (c)")
    cmake(bundle)
    run("ctest", "--test-dir", "build", "--output-on-failure", cwd=bundle)

    user.document.open(str(project), pytest.fail)
    user.settle()
    shown, rich = "", []
    for name in ("Network", "Repair", "Data", "Precision", "Build", "Measure"):
        user.go_to(name)
        for view in VIEWS if name == "Measure" else [None]:
            if view:
                user.page.show_tab(view)
            user.document.select_layers([FIRST])
            user.settle()
            shown, rich = shown + user.text_in(user.window), rich + rich_texts(user.window)
    assert ODD in shown
    assert any(html.escape(ODD) in text for text in rich)
    assert not [text for text in rich if "<blink>" in text]
