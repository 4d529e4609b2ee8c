"""The Repair page: what blocks each target, the replacements on offer, and the edits that were made."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from workbench.base import formatting
from workbench.viewmodel import TARGETS, Finding, NetworkSummary, Offer, ProvedEdit, Replace, in_full
from workbench.viewmodel.state import UNREADABLE, Selection
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.canvas.items import BoxLook
from workbench_ui.document import Document
from workbench_ui.pages.common.end_editors import add_constant_editor
from workbench_ui.pages.common.layer_actions import LayerActions
from workbench_ui.pages.common.network_details import (
    add_cut_buttons,
    describe_layer,
    describe_selection,
)
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.shape_editor import add_shape_editor
from workbench_ui.pages.common.verdicts import EvidenceCard
from workbench_ui.pages.repair.replacement_editor import ReplacementEditor
from workbench_ui.widgets.controls import button, label, named, set_help, term
from workbench_ui.widgets.layout import Grow, Part, add_to, card, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.table import Cell, Column, Row, Table

_LONGEST_TIP, _LONGEST_TYPE = 1000, 24
_TO_CHANGE = "To change this, remove the edit and replace the layer again."
_NO_EXACT_ONE = "No replacement is known to be exact. Choose one and read its evidence, or cut the layer off."


class RepairPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Repair")
        blocks = Column("Blocks", tip="The targets that cannot build the network with this layer.")
        columns = [Column("Layer", stretches=True), Column("Type"), blocks, Column("Replacement")]
        self.table = Table("Blockers", columns, most_rows_shown=3)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # Long names differ at their ends.
        self.table.chosen.connect(lambda name: document.select(document.place_of(name)))
        self.edits = Table("Edits", [Column("Edit", stretches=True), Column("Evidence")], most_rows_shown=3)
        self.edits.chosen.connect(lambda number: self._choose_edit(int(number)))
        self._table_card, self._edits_card = card(self.table, pad=5), card(self.edits, pad=5)
        self.canvas, self._unread = Canvas(document), EmptyState("file-tree-outline")
        self._actions = LayerActions(self, self.canvas)
        add_to(self.body, self._table_card, self._edits_card, Grow(self.canvas), Grow(self._unread))
        self._showing = 0
        # The blockers in the table, and by target and layer the reason of each.
        self._listed: object = None
        self._reasons: dict[str, dict[str, str]] = {}
        self._has_pointed = False
        # The number of an edit that was chosen in the table, and has no layer to select.
        self._chosen_edit = 0
        # What the user has asked to replace, while it stays selected and the network stays the same.
        self._replacing: Selection | None = None
        self._shown_network: NetworkSummary | None = None
        self._editor: ReplacementEditor | None = None

    def refresh(self) -> None:
        document, blockers, edits = self.document, self.document.blockers, self.document.workspace.edits
        if blockers and not self._has_pointed:
            self._has_pointed = True
            if document.selection is None:
                document.select(document.place_of(next(iter(blockers))))
        role, name = document.selection or (None, "")
        is_asked, document.replacing = role is not None and document.replacing == document.selection, None
        if is_asked or self._replacing != document.selection or self._shown_network is not document.summary:
            self._replacing, self._shown_network = document.selection if is_asked else None, document.summary
        finding = None if role == "output" else blockers.get(name)
        replaced = {item.edit.layer: n for n, item in enumerate(edits, 1) if isinstance(item.edit, Replace)}
        self._chosen_edit = self._chosen_edit if role is None and self._chosen_edit <= len(edits) else 0
        number = self._chosen_edit or (replaced.get(name, 0) if role == "layer" else 0)

        self._show_heading(blockers)
        if blockers is not self._listed:
            found = {target: {f.layer: f.reason for f in document.findings_for(target)} for target in document.findings}
            self._listed, self._reasons = blockers, found
            self.table.show_rows(_blocker_rows(blockers.values(), found))
        self.table.follow(finding.layer if finding else None)
        self._table_card.setVisible(bool(blockers))
        self.edits.show_rows([_edit_row(n, item) for n, item in enumerate(edits, 1)])
        self.edits.follow(str(number))
        self._edits_card.setVisible(bool(edits))
        self.canvas.setVisible(document.summary is not None)
        self._unread.setVisible(document.summary is None)
        self._unread.say(*(("Nothing to check", UNREADABLE) if document.failure else ("Reading the network…", "")))
        self.canvas.refresh()
        made = edits[number - 1] if number else None
        is_editing = finding is None and self._replacing is not None
        if self.details_are_outdated(
            id(document.summary), document.selection, finding, made, is_editing, document.workspace.recorded
        ):
            self._showing, self._editor = self._showing + 1, None
            self.canvas.view.propose(None)
            if self.details.isAncestorOf(self.focusWidget()):
                self.canvas.view.setFocus()  # Or the menu's button would get it, once the form has gone.
            if finding is not None:
                self._show_blocker(finding, self._reasons)
            elif is_editing and document.summary and (layer := document.summary.layer(name)):
                self.details.begin(name, " · ".join(filter(None, (layer.op, layer.detail))))
                self._offer_replacements(name, is_automatic=False)
            elif made is not None:
                self._show_edit(number, made)
            elif document.summary is not None:
                describe_selection(self, document.summary, *self._actions.buttons())
        if is_asked:
            self._focus_editor()

    def _show_heading(self, blockers: dict[str, Finding]) -> None:
        document = self.document
        if not document.is_checked:
            self.subtitle.setText("The network cannot be read" if document.failure else "Checking the layers…")
            self.set_main("Repair all", self._repair_all, self.subtitle.text())
        elif not blockers:
            self.subtitle.setText("Nothing keeps this network from building")
            self.set_main_to_next("Data")
        else:
            blocked = document.blocked_targets
            titles = " and ".join(blocked) if len(blocked) < 3 else f"{len(blocked)} of the {len(TARGETS)} targets"
            where = "" if len(blocked) == len(TARGETS) else f" for {titles}"
            verb = "keeps" if len(blockers) == 1 else "keep"
            self.subtitle.setText(
                f"{formatting.count(len(blockers), 'blocker')} {verb} this network from building{where}"
            )
            if self._repairable:
                why_not = "It is being repaired." if self.is_busy else None
                self.set_main("Repair all", self._repair_all, why_not, self._command)
            elif where:
                self.set_main_to_next("Data")
            else:
                self.set_main("Repair all", self._repair_all, "These blockers need an answer from you. Select one.")
                self.subtitle.setText(f"{self.subtitle.text()}. Answer on the right")

    @property
    def _repairable(self) -> list[str]:
        found = self.document.findings
        return [target for target in found if any(finding.is_automatic for finding in found[target])]

    def _repair_all(self) -> None:
        for target in self._repairable:
            job = self.document.workspace.repair(target)
            job.title = "Repair all"
            self.start(job)

    def _command(self) -> str:
        return " && ".join(self.document.command("repair", target) for target in self._repairable)

    def _choose_edit(self, number: int) -> None:
        document, edits = self.document, self.document.workspace.edits
        edit = edits[number - 1].edit
        later = [item.edit.layer for item in edits[number:] if isinstance(item.edit, Replace)]
        layer = edit.layer if isinstance(edit, Replace) and edit.layer not in (*later, *document.blockers) else None
        if layer is not None and document.summary and document.summary.layer(layer):
            document.select(("layer", layer))
        else:
            document.select(None)
            self._chosen_edit = number
            self.refresh()

    def _show_edit(self, number: int, made: ProvedEdit) -> None:
        document, evidence = self.document, made.evidence
        take_out = button("Remove this edit", lambda: self.start(document.workspace.remove_edit(number)))
        found = EvidenceCard(evidence) if evidence else label("It changes no value.", tone="muted")
        parts: list[Part] = []
        for key, text in made.edit.typed_settings.items() if isinstance(made.edit, Replace) else ():
            field = named(QLineEdit(readOnly=True, maxLength=2**24), key.capitalize())
            field.setText(text)
            field.setCursorPosition(0)
            set_help(field, text[:_LONGEST_TIP])
            parts += [12, term(key.replace("_", " ").capitalize(), "heading"), field]
        parts += [label(_TO_CHANGE, "small", wrap=True)] if parts else []
        parts += [12, term("Evidence", "heading"), found, row(take_out, None)]
        if document.selection is None or document.summary is None:
            self.details.begin(f"Edit {number}", str(made.edit))
            self.details.add(*parts)
            return
        describe_selection(self, document.summary, *parts)
        if evidence is not None and evidence.was:
            self.canvas.view.propose(BoxLook(document.selection[1], f"Was {evidence.was}", None), "muted")

    def _show_blocker(self, finding: Finding, reasons: dict[str, dict[str, str]]) -> None:
        document, blocked = self.document, _blocked_by(finding, reasons)
        self.details.begin(finding.layer, finding.op)
        self.details.text("Why it blocks", finding.reason)
        if len(blocked) < len(TARGETS) and document.is_checked:
            able = [target.title for target in TARGETS.values() if target.title not in blocked]
            self.details.remarks("muted", f"It blocks {', '.join(blocked)}, and not {', '.join(able)}.")
        if finding.replacements and not finding.is_automatic:
            self.details.remarks("muted", _NO_EXACT_ONE)
        inputs = document.summary.inputs if document.summary and finding.op == "Input" else ()
        if tensor := next((tensor for tensor in inputs if tensor.name == finding.layer), None):
            add_shape_editor(self, tensor)
            if document.summary is not None:
                add_constant_editor(self, document.summary, tensor)
        elif finding.replacements:
            self._offer_replacements(finding.layer, is_automatic=finding.is_automatic)
        else:
            add_cut_buttons(self, finding.layer)

    def _offer_replacements(self, name: str, *, is_automatic: bool) -> None:
        document, showing = self.document, self._showing

        def propose(becomes: str) -> None:
            if showing == self._showing:
                self.canvas.view.propose(BoxLook(name, becomes, None) if becomes else None)

        def offer(offers: Sequence[Offer]) -> None:
            if showing != self._showing:
                return
            if offers:
                self._editor = ReplacementEditor(self, name, offers)
                self._editor.proposed.connect(propose)
                self.details.section("Replacement", self._editor)
            else:
                self.details.remarks("muted", "No replacement fits this layer.")
            if not is_automatic:
                # Whoever writes a replacement needs to see what the layer is given.
                if layer := document.summary.layer(name) if document.summary else None:
                    describe_layer(self.details, layer)
                add_cut_buttons(self, name)
            if self._replacing is not None:
                self._focus_editor()

        document.jobs.watch(document.workspace.replacements(name), offer, self.banner.show_error, routine=True)

    def _focus_editor(self) -> None:
        if self._editor is not None:
            self._editor.take_focus()
        elif fields := [field for field in self.details.findChildren(QLineEdit) if field.accessibleName() == "Shape"]:
            fields[-1].setFocus()
            fields[-1].selectAll()


def _blocked_by(finding: Finding, reasons: dict[str, dict[str, str]]) -> dict[str, str]:
    """By the title of each target that it blocks, the reason."""
    return {
        TARGETS[name].title: reasons[name][finding.layer] for name in TARGETS if finding.layer in reasons.get(name, ())
    }


def _blocker_rows(findings: Iterable[Finding], reasons: dict[str, dict[str, str]]) -> list[Row]:
    """Thousands of blockers are of few kinds, which share their cells."""
    rows, shared = [], dict[object, list[Cell]]()
    for finding in findings:
        kind = (
            finding.op,
            finding.replacements,
            finding.is_automatic,
            *(each.get(finding.layer) for each in reasons.values()),
        )
        if kind not in shared:
            shared[kind] = _blocker_cells(finding, reasons)
        rows.append(Row(finding.layer, [finding.layer, *shared[kind]]))
    return rows


def _blocker_cells(finding: Finding, reasons: dict[str, dict[str, str]]) -> list[Cell]:
    blocked = _blocked_by(finding, reasons)
    targets = ", ".join(blocked) if len(", ".join(blocked)) < 16 else f"{len(blocked)} of {len(TARGETS)} targets"
    tip = " ".join(f"{title}: {reason}" for title, reason in blocked.items())
    blocks = Cell("Every target" if len(blocked) == len(TARGETS) else targets, "bad", tip)
    kind = finding.op if len(finding.op) <= _LONGEST_TYPE else f"{finding.op[: _LONGEST_TYPE - 1]}…"
    if finding.is_automatic:
        offer = Cell(finding.replacements[0].capitalize(), tip="Exact. Repair all applies it.")
    else:
        offer = Cell("You choose" if finding.replacements or finding.op == "Input" else "None", "muted")
    return [Cell(kind, tip=finding.op), blocks, offer]


def _edit_row(number: int, made: ProvedEdit) -> Row:
    evidence = made.evidence
    found = (
        Cell(evidence.headline, "good" if evidence.verdict == "same" else "warning", str(evidence)) if evidence else ""
    )
    return Row(str(number), [f"{number}.  {in_full(made.edit)[:_LONGEST_TIP]}", found])
