"""Every control has a name for a screen reader, is reached from the keyboard, and says why if it is disabled."""

import shutil

from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QProgressBar,
    QTabBar,
    QTableView,
    QWidget,
)

from tests.support import FIXTURES
from workbench_ui.glossary import GLOSSARY
from workbench_ui.pages.measure.views import VIEWS
from workbench_ui.pages.registry import PAGES

CONTROLS = (QAbstractButton, QAbstractScrollArea, QAbstractSpinBox, QComboBox, QLineEdit, QProgressBar, QTabBar)
# Their parts go by their own names.
COMPOUND = (QAbstractSpinBox, QComboBox, QTabBar, QTableView)


def faults_in(top):
    controls = [each for each in top.findChildren(QWidget) if isinstance(each, CONTROLS) and each.isVisible()]
    assert controls
    for control in controls:
        if isinstance(control, QHeaderView) or isinstance(control.parent(), COMPOUND):
            continue
        name = control.accessibleName() or QAccessible.queryAccessibleInterface(control).text(QAccessible.Text.Name)
        place = f"{type(control).__name__} {name!r} in {top.windowTitle()}"
        if not name:
            yield f"{place} has no name"
        if not control.isEnabled() and not control.toolTip():
            yield f"{place} does not say why it is disabled"
        is_operated = not isinstance(control, QProgressBar | QAbstractScrollArea)
        is_one_of_a_group = isinstance(control, QAbstractButton) and (control.autoExclusive() or control.group())
        if is_operated and not is_one_of_a_group and not control.focusPolicy() & Qt.FocusPolicy.TabFocus:
            yield f"{place} cannot be reached with Tab"


def test_every_control_of_every_page_tab_and_dialog(user, tmp_path):
    window, faults = user.window, set()

    def look():
        user.settle()
        top = QApplication.activeModalWidget() or window
        faults.update(faults_in(top))
        assert top.width() <= 1280 and top.height() <= (720 if top is window else 690), top.windowTitle()

    def look_at_dialog(show):
        show()
        look()
        QApplication.activeModalWidget().reject()

    look()
    user.click("Cart-pole policy")
    for name in PAGES:
        user.go_to(name)
        look()
    user.open(shutil.copytree(FIXTURES / "project_v1", tmp_path / "project") / "policy.wbproj")
    summary = user.document.summary
    for selection in (("input", summary.inputs[0].name), ("layer", summary.layers[0].name), None):
        user.document.select(selection)
        for name in PAGES:
            user.go_to(name)
            look()
    user.go_to("Measure")
    look_at_dialog(lambda: user.click("Find the best engine…"))
    user.click("Gate…")
    gate = QApplication.activeModalWidget()
    gate.strict.setChecked(True)
    gate.tolerance.setValue(2.5)
    user.click("Copy the command that checks")
    assert QApplication.clipboard().text().endswith("--latency-tolerance 2.5 --strict")
    look_at_dialog(lambda: None)
    look_at_dialog(lambda: user.click("Compare…"))
    for view in VIEWS:
        user.page.show_tab(view)
        look()
    user.page.show_tab("Which GPU")
    look_at_dialog(lambda: user.click("Add a GPU…"))
    user.go_to("Build")
    user.click("Advanced")
    for index in range(user.page.form.target.count()):
        user.page.form.target.setCurrentIndex(index)
        look()
    for show in (window.show_devices, window.show_help, window.notices.show_relink):
        look_at_dialog(show)
    for panel in ("Log", "Commands"):
        user.click(panel)
        look()
    window.show_export()
    for _ in range(3):
        look()
        user.click("Next")
    look_at_dialog(lambda: None)
    assert not faults, "\n".join(sorted(faults))

    user.go_to("Network")
    opset = next(each for each in user.page.details.findChildren(QLabel) if each.text() == "ONNX opset")
    assert GLOSSARY["ONNX opset"] in opset.accessibleDescription()
