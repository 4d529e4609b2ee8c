"""The Network page: what the network is made of."""

import os
from functools import partial

from workbench import WorkbenchError
from workbench.base import formatting
from workbench.viewmodel import IMPORTERS, is_builtin
from workbench_ui import dialogs
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.document import Document
from workbench_ui.pages.common.layer_actions import LayerActions, show_source, why_no_sources
from workbench_ui.pages.common.network_details import describe_selection
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.state_editors import StateOffer
from workbench_ui.widgets.controls import button, enable, set_help
from workbench_ui.widgets.layout import add_to
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.opening_questions import Answers, asked

_IF_MISSING = "If it has moved, relink it, and the engines stay current. For retrained weights, change the source."


class NetworkPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Network")
        self.canvas = Canvas(document)
        self._actions = LayerActions(self, self.canvas)
        self._offer = StateOffer(self)
        self._source = button("Generated code…", lambda: show_source(self))
        self._retry = button("Try again", self._reload)
        self._waiting = EmptyState("file-tree-outline", "", "", self._retry)
        change = button("Change source…", self._change_source)
        set_help(change, "Point the project at retrained weights, or at its file’s new place. Edits are replayed.")
        set_help(self._source, "Read the C, CUDA or GLSL of an engine, with its lines linked to the layers.")
        add_to(self.tools, self._source, change)
        add_to(self.body, self.canvas, self._waiting)

    def refresh(self) -> None:
        document = self.document
        summary = None if document.failure else document.summary
        self.canvas.setVisible(summary is not None)
        self._waiting.setVisible(summary is None)
        self._source.setVisible(summary is not None and not why_no_sources(self))
        self._retry.setVisible(document.failure is not None)
        self.set_main_to_next("Repair" if document.blockers or not document.is_checked else "Data")
        if summary is None:
            self._say_why_not_shown()
            self.subtitle.setText("")
            if self.details_are_outdated(None):
                self.details.begin(document.project.recipe.network.source.title)
            return
        self.subtitle.setText(
            f"{formatting.count(len(summary.layers), 'layer')}, {formatting.scaled(summary.parameters)} parameters"
        )
        self.canvas.refresh()
        self._offer.refresh(summary)
        if self.details_are_outdated(id(summary), document.selection, document.workspace.recorded):
            self.details.fill_soon(self._describe)

    def _describe(self) -> None:
        if self.document.summary is not None and self.document.failure is None:
            describe_selection(self, self.document.summary, *self._actions.buttons())

    def _say_why_not_shown(self) -> None:
        failure, location = self.document.failure, self.document.project.recipe.network.source.location
        if failure is None:
            self._waiting.say("Reading the network…", "")
        elif is_builtin(location) or os.path.lexists(location):
            self._waiting.say("The network cannot be read", str(failure))
            enable(self.main_button, failure.problem)
        else:
            self._waiting.say("The network’s file is missing", f"It was at {location}.\n{_IF_MISSING}")
            self.set_main("Relink files…", lambda: self.leads_to.emit("Relink"))

    def _reload(self) -> None:
        self.document.reload()
        self.refresh()

    def _change_source(self) -> None:
        source = self.document.project.recipe.network.source
        # Weights that were never downloaded to this machine have no file to choose.
        is_download = self.document.failure is not None and source.location.startswith("pretrained:")
        if location := source.location if is_download else dialogs.ask_network(self):
            has_parts = any(each.has_parts and location.lower().endswith(each.suffixes) for each in IMPORTERS)
            self._set_source(location, source.part if has_parts else None, Answers())

    def _set_source(self, location: str, part: str | None, answers: Answers) -> None:
        def failed(error: WorkbenchError) -> None:
            if asked(self, location, error, answers, partial(self._set_source, location, part)):
                self.banner.hide()

        job = self.document.workspace.set_source(location, answers.shapes, part=part, trust=answers.trust)
        self.start(job, lambda _: self._reload(), failed)
