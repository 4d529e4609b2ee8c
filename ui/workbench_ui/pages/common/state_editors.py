"""The forms that tie outputs to inputs, so that engines keep them as state."""

from collections.abc import Sequence

from PySide6.QtWidgets import QCheckBox, QLineEdit

from workbench import InputError
from workbench.base.formatting import count
from workbench.viewmodel import NetworkSummary, TensorInfo
from workbench.viewmodel.ties import Tie, inputs_for, limit_in, offer_in_words, tie_arguments
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import ElidedLabel, button, combo, label, named, set_help
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Grow, Part, form, row

KEEP = "Keep as state"
_ABOUT = "An engine then feeds it back itself, and has a reset. Samples become the steps of sequences."
_MOST_LISTED = 4


class StateOffer:
    """Shows the ties on offer in a page's notice. Each offer is shown once, so that it stays dismissed."""

    def __init__(self, page: Page) -> None:
        self._page, self._said = page, ""

    def refresh(self, summary: NetworkSummary) -> None:
        banner, ties = self._page.banner, summary.suggested_ties
        text = offer_in_words(ties) if ties else ""
        if text == self._said:
            return
        if self._said and banner.text == self._said:
            banner.hide()
        self._said = text
        if text and banner.isHidden():
            banner.show_note(text)
            banner.offer(KEEP, lambda: _tie(self._page, ties))


def add_state_section(page: Page, summary: NetworkSummary) -> None:
    """Of the whole network: the ties that there are, and those on offer."""
    parts: list[Part] = []
    if summary.ties:
        limit = limit_in(page.document.project)
        kept = f"The cache holds up to {count(limit, 'position')}." if limit else "Engines keep this between steps."
        parts += [*_listed(summary.ties), label(kept, tone="muted", wrap=True), row(_untie_button(page, summary), None)]
    if ties := summary.suggested_ties:
        field = _limit_field() if any(tie.input in summary.caches for tie in ties) else None
        copy = copy_command_icon("Copy the command that ties these", lambda: _command(page, ties, field))
        parts += [*_listed(ties), label(f"This looks like state. {_ABOUT}", tone="muted", wrap=True)]
        parts += [form([("Most positions", field)])] if field else []
        parts.append(row(button(KEEP, lambda: _tie(page, ties, field)), copy, None, gap=2))
    if parts:
        page.details.section("State", *parts)


def add_tie_editor(page: Page, summary: NetworkSummary, tensor: TensorInfo, *, is_output: bool) -> None:
    """Of one input or output."""
    if ties := [tie for tie in summary.ties if tensor.name == (tie.output if is_output else tie.input)]:
        page.details.section("State", *_listed(ties), row(_untie_button(page, summary), None))
    elif is_output and (inputs := inputs_for(summary, tensor)):
        choice, shown = (
            named(combo(inputs, inputs[0]), "The input that it feeds"),
            QCheckBox("Still give it as an output"),
        )
        field = _limit_field() if inputs[0] in summary.caches else None

        def apply() -> None:
            tie = Tie(output=tensor.name, input=choice.currentText())
            _tie(page, [tie], field, [tensor.name] * shown.isChecked())

        limit = [form([("Most positions", field)])] if field else []
        chooser, about = row(Grow(choice), button("Tie", apply), gap=6), label(_ABOUT, "small", wrap=True)
        page.details.section("Feed it to an input at the next step", chooser, *limit, shown, about)


def _tie(page: Page, ties: Sequence[Tie], field: QLineEdit | None = None, shown: Sequence[str] = ()) -> None:
    text = field.text().strip() if field else ""
    if text and not text.isdecimal():
        page.banner.show_error(
            InputError(f"'{text}' is not a number of positions.", "Give a whole number, such as 512.")
        )
    else:
        page.start(page.document.workspace.set_state(ties, limit=int(text) if text else None, shown=shown))


def _command(page: Page, ties: Sequence[Tie], field: QLineEdit | None) -> str:
    limit = field.text().strip() if field else ""
    return page.document.command("set_state", tie_arguments(ties), limit=limit or None)


def _limit_field() -> QLineEdit:
    field = named(QLineEdit(placeholderText="1024", maxLength=12), "Most positions")
    set_help(field, "The cache has room for so many tokens. If the network knows fewer than 1,024, it starts at that.")
    return field


def _listed(ties: Sequence[Tie]) -> list[Part]:
    shown = ties if len(ties) <= _MOST_LISTED else ties[:2]
    more = [label(f"and {len(ties) - len(shown)} more", tone="muted")] if len(shown) < len(ties) else []
    return [*(ElidedLabel(f"{tie.output} → {tie.input}", middle=True) for tie in shown), *more]


def _untie_button(page: Page, summary: NetworkSummary) -> Part:
    title = "Untie all" if len(summary.ties) > 1 else "Untie"
    return button(title, lambda: page.start(page.document.workspace.remove_state()))
