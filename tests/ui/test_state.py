"""Tying state in the window, and stepping through a sequence on the Try page."""

import numpy as np
from PySide6.QtWidgets import QCheckBox

from tests.state.networks import by_hand, recurrent


def test_an_offer_is_taken_with_one_click_and_the_try_page_steps(user, tmp_path):
    user.open(path := recurrent(tmp_path))
    workspace = user.document.workspace
    assert "'memory_next' looks like the next step's 'memory', and 1 more" in user.page.banner.text
    assert not workspace.edits
    user.click("Keep as state", user.page.banner)
    assert [str(item.edit) for item in workspace.edits] == ["Tie memory_next to memory, count_next to count"]
    assert user.page.banner.isHidden() and "Engines keep this between steps." in user.text_in(user.page.details)

    user.go_to("Try")
    page = user.page
    user.wait_until(lambda: page.answer is not None)
    page.fields.take_text("0.5, -1, 2, 3")
    expected = by_hand(path, [{"x": np.float32([[0.5, -1, 2]]), "token": np.array([3])}] * 3)

    def shows(step):
        user.wait_until(lambda: page.requests.is_idle and page.answer.sample.rows["token"] == 3)
        user.settle()
        assert page.steps.place.text() == f"Step {step + 1}"
        np.testing.assert_allclose(page.answer.network.output, expected[step, 0], atol=1e-6)

    shows(0)
    for step, name in ((1, "Next step"), (2, "Next step"), (0, "Start again")):
        user.click(name)
        shows(step)

    user.go_to("Network")
    user.click("Untie all")
    user.document.select(("output", "memory_next"))
    user.settle()
    user.page.details.findChild(QCheckBox).setChecked(True)
    user.click("Tie")
    assert [each.name for each in workspace.signature().result().outputs] == ["y", "memory_next", "count_next"]
