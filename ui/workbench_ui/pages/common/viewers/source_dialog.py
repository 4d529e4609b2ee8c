"""An engine's generated source beside the graph. Selecting a layer marks its lines, and a line selects its layers."""

from bisect import bisect_right
from itertools import chain

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QWidget

from workbench import WorkbenchError
from workbench.viewmodel.command_lines import command
from workbench.viewmodel.viewing import GeneratedSource, NotInCache, Span, spans_of, why_no_source
from workbench_ui import theme
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.document import Document
from workbench_ui.pages.common.viewers.code_view import CodeView, lexer
from workbench_ui.widgets.controls import ElidedLabel, IconButton, button, label, named, narrow_combo, set_items
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Dialog, Grow, card, column, row
from workbench_ui.widgets.notice import Notice, NoticeLine

_HINT = "Select a layer to see its lines, or a line to see its layers."


class SourceDialog(Dialog):
    def __init__(self, document: Document, engine_name: str, parent: QWidget) -> None:
        super().__init__("Generated source", parent)
        self._document = document
        self.source: GeneratedSource | None = None
        self._spans: list[Span] = []  # Of the selected layers.
        self._followed: object = None
        self._is_selecting = False
        self.engine, self.file = narrow_combo("Engine", 14), narrow_combo("File", 26)
        names = [each.name for each in document.workspace.engines if not why_no_source(each)]
        set_items(self.engine, {name: name for name in names}, engine_name)
        self.engine.activated.connect(self._read)
        self.file.activated.connect(self._show_file)
        self.notice, self.status = Notice(), ElidedLabel(tone="muted")
        self.canvas, self.code = Canvas(document, is_narrow=True), CodeView()
        self.canvas.setFixedWidth(340)
        self.canvas.find_key.setEnabled(False)
        self.code.line_chosen.connect(self._select_layers_at)
        self.search = named(QLineEdit(placeholderText="Find in this file"), "Find in this file")
        self.search.setFixedWidth(170)
        self.search.textEdited.connect(lambda: self._find(self.code.line - 1))
        self.search.returnPressed.connect(lambda: self._find(self.code.line))
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search.setFocus)
        self._unmatched = label(look="small")
        self._steps = (
            IconButton("chevron-up", "The layer’s previous lines", lambda: self._step(-1)),
            IconButton("chevron-down", "The layer’s next lines", lambda: self._step(1)),
        )
        tools = row(self.file, 6, self.search, 6, self._unmatched, None, *self._steps, gap=2, pad=(8, 4))
        buttons = copy_command_icon("Copy the command", self._command), button("Close", self.reject)
        title = row(label("Source of", "title"), 4, self.engine, None, *buttons, gap=4)
        both = row(self.canvas, Grow(card(4, tools, Grow(self.code), gap=0, pad=2)))
        self.setLayout(column(title, NoticeLine(self.notice, self.status), Grow(both), gap=4, pad=(theme.PAD, 12)))
        self.resize(max(parent.window().width() - 60, 900), max(parent.window().height() - 70, 500))
        self.canvas.view.setFocus()
        document.selection_changed.connect(self._follow)
        document.changed.connect(self._follow)
        self._read()

    def _read(self) -> None:
        document, name = self._document, self.engine.currentData()
        self.source = None
        self.code.show_lines(())
        self.file.clear()
        self.notice.hide()
        self.status.setText("Reading the source…")
        reading = document.workspace.generated_source(name)

        def prepare() -> GeneratedSource:
            lexer()
            return reading.result()

        def done(source: GeneratedSource) -> None:
            if name == self.engine.currentData():
                self.source = source
                set_items(self.file, {file: file for file in source.files}, source.main_file)
                self._show_file()

        document.jobs.watch(document.jobs.start(reading.title, prepare), done, self._refuse, routine=True, owner=self)
        self._follow()

    def _refuse(self, error: WorkbenchError) -> None:
        self.status.setText("")
        self.notice.show_error(error)
        if isinstance(error, NotInCache):
            self.notice.offer("Build it again", self._rebuild)

    def _rebuild(self) -> None:
        self.notice.hide()
        self.status.setText(f"Building {self.engine.currentData()}…")
        job = self._document.workspace.rebuild(self.engine.currentData())
        self._document.jobs.watch(job, lambda _: self._read(), self._refuse, owner=self)

    def _show_file(self) -> None:
        assert self.source is not None
        self.code.show_lines(self.source.files[self.file.currentData()].removesuffix("\n").split("\n"))
        self._followed = None
        self._follow()

    def _follow(self) -> None:
        self.canvas.refresh()
        layers, source = self._document.selected_layers, self.source
        if source is None or layers == self._followed:
            return
        self._spans = spans_of(source, layers)
        is_new, self._followed = self._followed is not None, layers
        if self._spans and is_new and self.file.currentData() != source.main_file:
            self.file.setCurrentIndex(0)
            self._show_file()
            return
        shown = self._spans if self.file.currentData() == source.main_file else []
        self.code.mark({row for span in shown for row in range(span.first_line - 1, span.last_line)})
        if shown and not self._is_selecting:
            self.code.go_to(shown[0].first_line)
        for step in self._steps:
            step.setEnabled(len(shown) > 1)
        self.status.setText(self._in_words(layers))

    def _in_words(self, layers: tuple[str, ...]) -> str:
        if not layers:
            return _HINT
        if not self._spans:
            return f"{layers[0]} needs no code of its own in this engine."
        lines = ", ".join(f"{span.first_line} to {span.last_line}" for span in self._spans[:3])
        others = [name for name in min((span.layers for span in self._spans), key=len) if name not in layers]
        title = ", ".join(layers[:4]) + f" and {len(layers) - 4} more" * (len(layers) > 4)
        more = f", and {len(self._spans) - 3} more places" * (len(self._spans) > 3)
        return f"{title}: lines {lines}{more}." + f" It is fused with {', '.join(others)}." * bool(others)

    def _select_layers_at(self, line: int) -> None:
        if self.source is not None and self.file.currentData() == self.source.main_file:
            spans = self.source.spans
            before = bisect_right(spans, line, key=lambda span: span.first_line)
            if before and line <= spans[before - 1].last_line:
                self._is_selecting = True  # The lines stay where they are, under the pointer.
                self._document.select_layers(spans[before - 1].layers)
                self._is_selecting = False

    def _step(self, direction: int) -> None:
        current = bisect_right(self._spans, self.code.line, key=lambda span: span.first_line) - 1
        self.code.go_to(self._spans[(current + direction) % len(self._spans)].first_line)

    def _find(self, start: int) -> None:
        wanted, lines, start = self.search.text().casefold(), self.code.lines, max(start, 0)
        rows = chain(range(start, len(lines)), range(start)) if wanted else ()
        found = next((row for row in rows if wanted in lines[row].casefold()), None)
        self._unmatched.setText("No match" if wanted and found is None else "")
        if found is not None:
            self.code.go_to(found + 1)
            self._select_layers_at(found + 1)

    def _command(self) -> str:
        file = self.file.currentData() if self.file.currentIndex() > 0 else None
        return self._document.command_line(command("code", engine=self.engine.currentData(), file=file))
