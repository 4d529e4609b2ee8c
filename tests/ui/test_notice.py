from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel, QPushButton

from workbench import InputError
from workbench_ui.widgets.advanced import Advanced
from workbench_ui.widgets.controls import button, label
from workbench_ui.widgets.layout import column, frame
from workbench_ui.widgets.notice import Notice, NoticeLine


def shown_buttons(widget):
    return {each.text() or each.accessibleName(): each for each in widget.findChildren(QPushButton) if each.isVisible()}


def test_a_notice_moves_nothing_and_opens_for_what_its_line_cannot_hold(qtbot):
    alone, over, control = Notice(), Notice(), button("Build")
    page = frame(column(alone, NoticeLine(over, label("A subtitle")), control, None))
    qtbot.addWidget(page)
    page.resize(600, 300)
    page.show()
    before = control.geometry(), page.size()
    assert alone.isHidden() and over.isHidden()

    alone.show_success("Saved.")
    over.show_error(InputError("<b>a</b> is wrong. " * 30, "Run this:\n  mend a"))
    qtbot.wait(10)
    assert (control.geometry(), page.size()) == before
    assert list(shown_buttons(alone)) == ["Dismiss"]
    assert set(shown_buttons(over)) == {"More", "Copy the code", "Dismiss"}

    qtbot.keyClick(shown_buttons(over)["More"], Qt.Key.Key_Space)
    popup = QApplication.activePopupWidget()
    words = popup.findChildren(QLabel)
    assert [each.text() for each in words] == ["<b>a</b> is wrong. " * 30, "Run this:", "mend a"]
    assert {each.textFormat() for each in words} == {Qt.TextFormat.PlainText}
    qtbot.keyClick(popup, Qt.Key.Key_Escape)
    assert QApplication.activePopupWidget() is None


def test_the_advanced_fold_starts_closed_and_names_what_was_changed_in_it(qtbot):
    option = button("Rare")
    fold = Advanced(option)
    qtbot.addWidget(fold)
    fold.show()
    fold.show_changes(["4 threads", "a budget"])
    assert not option.isVisible()
    assert "4 threads, a budget" in [each.text() for each in fold.findChildren(QLabel) if each.isVisible()]
    qtbot.keyClick(fold.toggle, Qt.Key.Key_Space)
    assert fold.is_open and option.isVisible()
