"""What the window works out about a project, tried without the window."""

import pytest

from tests.measured_project import graded  # noqa: F401
from workbench import Workspace
from workbench.viewmodel import TARGETS, Availability
from workbench.viewmodel.engine_draft import EngineDraft
from workbench.viewmodel.page_status import build_status, precision_status
from workbench.viewmodel.state import ViewState


@pytest.fixture
def state(graded):  # noqa: F811
    with Workspace(graded) as workspace:
        (state := ViewState()).reset(workspace)
        yield state


def test_a_draft_says_what_keeps_it_from_building(state):
    draft = EngineDraft(state, TARGETS["ort-cpu"], "int8", 1, "cpu", has_budget=False, is_left_to_bundle=False)
    assert (draft.why_not, draft.default_name) == (None, "ort-cpu-int8")
    assert draft.engine_in_the_way("") is None
    assert draft.engine_in_the_way("ort-cpu-fp32").name == "ort-cpu-fp32"
    state.workspace.remove_data("calibration")
    assert draft.why_not.startswith("int8 needs calibration data.")
    state.availability = {"ort-cpu": Availability(can_build=False, missing="It is not installed.")}
    assert draft.why_not.startswith("It is not installed.")


def test_the_status_of_a_page_follows_the_grades_of_the_engines(state):
    assert (build_status(state), state.engine.name) == (("poor", "1 of 2 poor"), "ort-cpu-fp32")
    state.workspace.remove_engine("ort-cpu-int8")
    assert (build_status(state), precision_status(state)) == (("done", "1 good"), ("to do", "int8, calibrated"))
    state.precision = "fp32"
    assert precision_status(state)[0] == "done"
