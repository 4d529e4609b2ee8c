from PySide6.QtWidgets import QComboBox, QLineEdit

from tests.support import write_network
from workbench.viewmodel import TARGETS

POLICY = "g (float[N,2] x) => (float[N,2] y) { y = Tanh(x) }"


def shown_fields(form):
    fields = (*form.findChildren(QComboBox), *form.findChildren(QLineEdit))
    return {each.accessibleName() for each in fields if each.isVisible()} - {""}


def test_only_what_applies_is_shown_and_no_choice_is_a_dead_end(user, tmp_path):
    user.open(write_network(tmp_path / "policy.onnx", POLICY))
    user.go_to("Build")
    form = user.page.form
    assert shown_fields(form) == {"Target", "Precision"} and form.batch.isVisible()
    user.click("Advanced")
    assert shown_fields(form) == {"Target", "Precision", "Name"}
    user.choose(form.precision, "int8")
    user.choose(form.budget.kind, "Largest error")
    assert shown_fields(form) == {"Target", "Precision", "Name", "Accuracy budget", "Limit"}
    user.choose(form.precision, "fp32")
    assert form.arguments["max_error"] is None

    for index, name in enumerate(TARGETS):
        found = user.document.availability[name]
        if not form.target.model().item(index).isEnabled():
            assert not found.can_build and "not available" in form.target.itemText(index)
            continue
        form.target.setCurrentIndex(index)
        for precision in {form.precision.itemText(each) for each in range(form.precision.count())} - {"int8", "fp8"}:
            form.precision.setCurrentText(precision)
            assert (form.arguments["target"], form.arguments["precision"]) == (name, precision)
            assert user.page.main_button.isEnabled()
            assert found.can_build or form.arguments["options"] == {"on_board": True}


def test_the_choice_outlasts_reopening_and_follows_the_newest_engine_elsewhere(user, tmp_path):
    def choice_in(path):
        user.open(path)
        user.go_to("Build")
        return user.page.form.target.currentText(), user.page.form.precision.currentText()

    choice_in(write_network(tmp_path / "policy.onnx", POLICY))
    user.choose(user.page.form.target, "C")
    user.click("Build", user.page)
    user.choose(user.page.form.precision, "fp64")
    user.will_answer(tmp_path / "p.wbproj")
    user.click("Save")
    (tmp_path / "copy.wbproj").write_bytes((tmp_path / "p.wbproj").read_bytes())
    assert choice_in(tmp_path / "copy.wbproj") == ("C", "fp32")
    assert choice_in(tmp_path / "p.wbproj") == ("C", "fp64")
