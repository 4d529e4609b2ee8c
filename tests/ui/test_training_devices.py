import re

import pytest

from tests.training.forks import forks_with_pytorch  # noqa: F401
from workbench.targets.spec import Availability, Device
from workbench.workspace.machines import Machine
from workbench_ui.pages.common.precision_times import PrecisionTimesDialog
from workbench_ui.pages.common.training_devices import DevicePicker


def test_the_precisions_are_timed_and_one_is_chosen(user):
    pytest.importorskip("torch")
    user.window.files.open("sample:digits")
    user.settle()
    dialog, chosen = PrecisionTimesDialog(user.document, user.window, ("cpu", "cpu"), 4, "head"), []
    dialog.chosen.connect(chosen.append)
    dialog.open()
    user.settle()
    assert re.search("(is fastest|clearly faster) on the CPU", user.text_in(dialog))
    assert [row[-1] for row in user.cells(dialog.table)] == ["no", "–", "no", "no", "no"]
    user.click_row(dialog.table, "tf32")
    assert "only on NVIDIA GPUs" in user.text_in(dialog) and not user.button("Use tf32").isEnabled()
    user.click_row(dialog.table, "fp64")
    plan = dialog.memory.plan
    assert plan.batch_size == 2 and 0 < plan.gradients < plan.weights
    assert "Saved activations" in user.text_in(dialog)
    user.click("Use fp64")
    assert chosen == ["fp64"]


def test_one_gpu_all_of_them_or_some_can_be_picked(user):
    """The list of GPUs stands in for a machine that has three."""
    devices = [Device(id="cpu", name="CPU"), *(Device(id=f"cuda:{index}", name="L4") for index in range(3))]
    user.document.set_machines((Machine(name="local", targets={"c": Availability(can_build=True, devices=devices)}),))
    picker = DevicePicker(user.document)
    user.qtbot.addWidget(picker)
    picker.show()
    assert picker.devices == ()
    user.choose(picker, "All 3 GPUs")
    assert picker.devices == ("cuda:0", "cuda:1", "cuda:2")
    user.choose(picker, "cuda:2: L4")
    picker.activated.emit(picker.setCurrentText("Several…") or picker.currentIndex())
    user.button("cpu: CPU").click()
    assert "Name only GPUs" in user.button("Use these").toolTip()
    for name in ("cpu: CPU", "cuda:0: L4"):
        user.button(name).click()
    user.click("Use these")
    assert (picker.devices, picker.currentText()) == (("cuda:0", "cuda:2"), "cuda:0, cuda:2")
