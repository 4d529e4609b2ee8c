from PySide6.QtCore import Qt

from tests.support import write_network
from tests.targets.c.cortex_m.helpers import need_tools
from tests.targets.c.cortex_m.test_workspace import POLICY, WEIGHTS


def test_an_engine_is_built_counted_and_held_to_a_limit(user, tmp_path):
    need_tools()
    user.open(write_network(tmp_path / "policy.onnx", POLICY, WEIGHTS))
    user.go_to("Build")
    form = user.page.form
    user.choose(form.target, "C")
    user.click("Advanced")
    fields = dict(form._options["c"].titled().values())
    assert (fields["Threads"].isVisible(), fields["int8 inputs and outputs"].isVisible()) == (True, False)
    user.choose(fields["Instructions"], "cortex-m4")
    assert (fields["Threads"].isVisible(), fields["int8 inputs and outputs"].isVisible()) == (False, True)
    user.click(user.page.main_button.text(), user.page)

    user.go_to("Measure")
    user.click("Measure all")
    user.page.show_tab("Speed")
    user.settle()
    tab, (engine,) = user.page.tab, user.document.workspace.engines
    ((_, core, instructions, *_, fits),) = user.cells(tab.engines)
    assert (core, instructions, fits) == ("Cortex-M4", str(engine.usage.instructions), "No limits")
    assert len(tab.steps.rows) == len(engine.usage.steps) == 3
    for limit, verdict in (("1 MiB", "Yes"), ("100", "No"), ("much", "No")):
        user.type(tab.fields["flash"], limit)
        user.qtbot.keyClick(tab.fields["flash"], Qt.Key.Key_Return)
        user.settle()
        assert user.cells(tab.engines)[0][-1] == verdict
    assert "'much' cannot be a limit of flash" in user.text_in(user.page.banner)
    assert "It does not fit: its flash is" in user.text_in(user.page.details)
    user.page.show_tab("Latency")
    assert "is not timed" in user.text_in(user.page.tab)
