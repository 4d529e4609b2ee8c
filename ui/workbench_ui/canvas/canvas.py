"""The graph with its search field, zoom buttons and minimap, and the way in and out of subgraphs."""

from collections.abc import Mapping

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit

from workbench.viewmodel import GraphSummary, NetworkSummary
from workbench.viewmodel.state import Selection
from workbench_ui.canvas.graph_view import GraphView
from workbench_ui.canvas.items import Heat
from workbench_ui.canvas.minimap import Minimap
from workbench_ui.document import Document
from workbench_ui.widgets.controls import IconButton, button, label, named, narrow_combo
from workbench_ui.widgets.layout import Card, column, row

# The way into a subgraph: each layer that is entered, with the name of its graph.
Path = tuple[tuple[str, str], ...]


class Canvas(Card):
    def __init__(self, document: Document, *, is_narrow: bool = False) -> None:
        """A narrow one does without the list of subgraphs and the way to blockers."""
        super().__init__()
        self._document, self._is_narrow = document, is_narrow
        self._summary: NetworkSummary | None = None
        self._graphs: dict[Path, GraphSummary] = {}
        self._homes: dict[Selection, Path] = {}
        self._path: Path = ()
        self._heat: Mapping[str, Heat] = {}
        self._shown: tuple[GraphSummary | None, set[str]] = (None, set())
        self.view = GraphView()
        self.view.picked.connect(document.select)
        self.view.entered.connect(self._enter)
        self._minimap = Minimap(self.view)
        self.search = named(QLineEdit(placeholderText="Find a layer"), "Find a layer")
        self.search.setFixedWidth(110 if is_narrow else 170)
        self.search.textChanged.connect(lambda: self._find(onward=False))
        self.search.returnPressed.connect(lambda: self._find(onward=True))
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search.setFocus)
        self._matches = label(look="small")
        self.place = narrow_combo("Graph shown", 16)
        self.place.activated.connect(lambda index: self._go_to(list(self._graphs)[index]))
        self._up = IconButton("arrow-up-left", "Leave this subgraph", self._leave)
        self._next_blocker = button("Next blocker", self._select_next_blocker, "quiet")
        zooming = (
            IconButton("minus", "Zoom out (−)", lambda: self.view.zoom_by(0.8)),
            IconButton("plus", "Zoom in (+, or Ctrl and the wheel)", lambda: self.view.zoom_by(1.25)),
            IconButton("fit-to-screen-outline", "Fit the graph (0)", self.view.fit),
        )
        tools = row(
            self.search, 8, self._matches, None, self._up, self.place, self._next_blocker, *zooming, gap=2, pad=(8, 4)
        )
        self.setLayout(column(4, tools, row(self.view, self._minimap, gap=0), gap=0, pad=2))

    def refresh(self) -> None:
        document, before = self._document, self._path
        if document.summary is not None and document.summary is not self._summary:
            self._index(document.summary)
        if self._summary is None:
            return
        # The selection may lie in another graph, as when it is a blocker inside an If.
        selection = document.selection
        if selection in self._homes and selection not in _boxes(self._graphs[self._path]):
            self._path = self._homes[selection]
        self._show(is_another=self._path != before)

    def show_heat(self, heat: Mapping[str, Heat]) -> None:
        self.view.show_heat(heat)
        if heat != self._heat:
            self._heat = heat
            self._minimap.redraw()

    def _index(self, summary: NetworkSummary) -> None:
        self._summary, self._graphs = summary, dict(summary.walk())
        self._homes = {key: path for path, graph in reversed(self._graphs.items()) for key in _boxes(graph)}
        self._path = self._path if self._path in self._graphs else ()
        self.place.clear()
        self.place.addItems(
            ["  " * len(path) + "{1} of {0}".format(*path[-1]) if path else "Whole network" for path in self._graphs]
        )
        self.place.setVisible(len(self._graphs) > 1 and not self._is_narrow)

    def _show(self, *, is_another: bool) -> None:
        graph, blockers = self._graphs[self._path], set(self._document.blockers)
        if graph is not self._shown[0] or blockers != self._shown[1]:
            self._shown = (graph, blockers)
            self.view.show_network(graph, is_another=is_another)
            self.view.mark_blockers(blockers)
            self._minimap.redraw()
        self.place.setCurrentIndex(list(self._graphs).index(self._path))
        self._up.setVisible(bool(self._path))
        self._next_blocker.setVisible(bool(blockers) and not self._is_narrow)
        self.view.follow(self._document.selection, self._document.selected_layers)

    def _go_to(self, path: Path) -> None:
        self._document.select(None)
        self._path = path
        self._show(is_another=True)

    def _enter(self) -> None:
        role, name = self._document.selection or (None, "")
        layer = self._graphs[self._path].layer(name) if role == "layer" else None
        if layer is not None and layer.inner:
            self._go_to((*self._path, (layer.name, next(iter(layer.inner)))))

    def _leave(self) -> None:
        layer = self._path[-1][0]
        self._go_to(self._path[:-1])
        self._document.select(("layer", layer))

    def _find(self, *, onward: bool) -> None:
        """Match names and types, in subgraphs too. Enter moves on to the next."""
        wanted = self.search.text().strip().casefold()
        ops = {layer.name: layer.op for graph in self._graphs.values() for layer in graph.layers}
        keys = dict.fromkeys(key for graph in self._graphs.values() for key in _boxes(graph))
        found = [
            key
            for key in keys
            if wanted and wanted in f"{key[1]}\n{ops[key[1]] if key[0] == 'layer' else ''}".casefold()
        ]
        index = self._select_among(found, onward=onward)
        self._matches.setText(f"{index + 1} of {len(found)}" if found else "No match" if wanted else "")

    def _select_next_blocker(self) -> None:
        self._select_among([self._document.place_of(name) for name in self._document.blockers], onward=True)

    def _select_among(self, keys: list[Selection], *, onward: bool) -> int:
        current = self._document.selection
        index = (keys.index(current) + 1) % len(keys) if onward and current in keys else 0
        if keys:
            self._document.select(keys[index])
        return index


def _boxes(graph: GraphSummary) -> list[Selection]:
    return [(box.role, box.name) for box in graph.drawing.boxes]
