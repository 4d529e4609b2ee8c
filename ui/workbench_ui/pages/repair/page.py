"""The Repair page: what blocks each target, the replacements on offer, and the edits that were made."""

import re
from collections.abc import Sequence

from workbench.base import formatting
from workbench.viewmodel import TARGETS, Finding, Offer, ProvedEdit, Replace
from workbench.viewmodel.state import UNREADABLE
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.canvas.items import BoxLook
from workbench_ui.document import Document
from workbench_ui.pages.common.network_details import (
    add_cut_buttons,
    add_shape_editor,
    describe_layer,
    describe_selection,
)
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.verdicts import EvidenceCard
from workbench_ui.pages.repair.replacement_editor import ReplacementEditor
from workbench_ui.widgets.controls import button, label, term
from workbench_ui.widgets.layout import Grow, Part, add_to, card, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.table import Cell, Column, Row, Table

_NO_EXACT_ONE = "No replacement is known to be exact. Choose one that computes the same, or cut the layer off."


class RepairPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Repair")
        # On two lines, so that all the targets leave room for a layer's name.
        support = [Column(re.sub("[ -]", "\n", target.title), tip=target.summary) for target in TARGETS.values()]
        columns = [Column("Layer", stretches=True), Column("Type", stretches=True), *support, Column("Replacement")]
        self.table = Table("Blockers", columns, most_rows_shown=3)
        self.table.chosen.connect(lambda name: document.select(document.place_of(name)))
        self.edits = Table("Edits", [Column("Edit", stretches=True), Column("Evidence")], most_rows_shown=3)
        self.edits.chosen.connect(lambda number: self._choose_edit(int(number)))
        self._table_card, self._edits_card = card(self.table, pad=5), card(self.edits, pad=5)
        self.canvas, self._unread = Canvas(document), EmptyState("file-tree-outline")
        add_to(self.body, self._table_card, self._edits_card, Grow(self.canvas), Grow(self._unread))
        self._showing = 0
        self._has_pointed = False
        # The number of an edit that was chosen in the table, and has no layer to select.
        self._chosen_edit = 0

    def refresh(self) -> None:
        document, blockers, edits = self.document, self.document.blockers, self.document.workspace.edits
        if blockers and not self._has_pointed:
            self._has_pointed = True
            if document.selection is None:
                document.select(document.place_of(next(iter(blockers))))
        role, name = document.selection or (None, "")
        finding = None if role == "output" else blockers.get(name)
        replaced = {item.edit.layer: n for n, item in enumerate(edits, 1) if isinstance(item.edit, Replace)}
        self._chosen_edit = self._chosen_edit if role is None and self._chosen_edit <= len(edits) else 0
        number = self._chosen_edit or (replaced.get(name, 0) if role == "layer" else 0)

        self._show_heading(blockers)
        reasons = {target: {f.layer: f.reason for f in document.findings_for(target)} for target in document.findings}
        self.table.show_rows([_blocker_row(each, reasons) for each in blockers.values()])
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
        if self.details_are_outdated(
            id(document.summary), document.selection, finding, made, document.workspace.recorded
        ):
            self._showing += 1
            self.canvas.view.propose(None)
            if finding is not None:
                self._show_blocker(finding)
            elif made is not None:
                self._show_edit(number, made)
            elif document.summary is not None:
                describe_selection(self, document.summary)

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
            named = " and ".join(blocked) if len(blocked) < 3 else f"{len(blocked)} of the {len(TARGETS)} targets"
            where = "" if len(blocked) == len(TARGETS) else f" for {named}"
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
        parts: tuple[Part, ...] = (12, term("Evidence", "heading"), found, row(take_out, None))
        if document.selection is None or document.summary is None:
            self.details.begin(f"Edit {number}", str(made.edit))
            self.details.add(*parts)
            return
        describe_selection(self, document.summary, *parts)
        if evidence is not None and evidence.was:
            self.canvas.view.propose(BoxLook(document.selection[1], f"Was {evidence.was}", None), "muted")

    def _show_blocker(self, finding: Finding) -> None:
        document, showing = self.document, self._showing
        self.details.begin(finding.layer, finding.op)
        self.details.text("Why it blocks", finding.reason)
        if finding.replacements and not finding.is_automatic:
            self.details.remarks("muted", _NO_EXACT_ONE)

        def propose(becomes: str) -> None:
            if showing == self._showing:
                self.canvas.view.propose(BoxLook(finding.layer, becomes, None) if becomes else None)

        def offer(offers: Sequence[Offer]) -> None:
            if showing == self._showing and offers:
                editor = ReplacementEditor(self, finding.layer, offers)
                editor.proposed.connect(propose)
                self.details.section("Replacement", editor)
                if not finding.is_automatic:
                    # Whoever writes a replacement needs to see what the layer is given.
                    if layer := document.summary.layer(finding.layer) if document.summary else None:
                        describe_layer(self.details, layer)
                    add_cut_buttons(self, finding.layer)

        inputs = document.summary.inputs if document.summary and finding.op == "Input" else ()
        if tensor := next((tensor for tensor in inputs if tensor.name == finding.layer), None):
            add_shape_editor(self, tensor)
        elif finding.replacements:
            job = document.workspace.replacements(finding.layer)
            document.jobs.watch(job, offer, self.banner.show_error, routine=True)


def _blocker_row(finding: Finding, reasons: dict[str, dict[str, str]]) -> Row:
    support = []
    for target in TARGETS:
        reason = reasons.get(target, {}).get(finding.layer)
        verdict = Cell("✕", "bad", reason) if reason else Cell("✓", "good", "Supported")
        support.append(verdict if target in reasons else Cell("…"))
    if finding.is_automatic:
        offer = Cell(finding.replacements[0].capitalize(), tip="Exact. Repair all applies it.")
    else:
        offer = Cell("You choose" if finding.replacements or finding.op == "Input" else "None", "muted")
    return Row(finding.layer, [finding.layer, finding.op, *support, offer])


def _edit_row(number: int, made: ProvedEdit) -> Row:
    evidence = made.evidence
    found = (
        Cell(evidence.headline, "good" if evidence.verdict == "same" else "warning", str(evidence)) if evidence else ""
    )
    return Row(str(number), [f"{number}.  {made.edit}", found])
