"""The sentence that says which engine to ship, and its remedies."""

import json
from dataclasses import replace

import pytest

from tests.measured import accuracy, latency
from tests.measured_project import graded  # noqa: F401
from tests.support import workbench
from workbench import Workspace
from workbench.precision.settings import Kept
from workbench.project.file import read_project
from workbench.search.report import GuardReport
from workbench.workspace.report.advice import advice_on
from workbench.workspace.status import engine_of

FP32, INT8 = "ort-cpu-fp32", "ort-cpu-int8"
EXACT = accuracy(100, read_as="answers")


def values(percent):
    return accuracy(error=percent, read_as="values", error_of_range=percent)


@pytest.fixture
def advise(graded):  # noqa: F811
    """On a real project's two engines, with chosen figures."""
    project = read_project(graded)
    fp32, int8 = (engine_of(project, spec) for spec in project.recipe.engines)

    def advise(found, ms=0.5, exact=EXACT, in_float=0.0, **fields):
        guard = GuardReport(precision="int8", raised=[Kept(layer="a", precision="fp32", reason="")] * bool(in_float))
        written = int8.build.written.changed(work=100, int8_work=round(100 - 100 * in_float))
        build = int8.build.changed(guard=guard, written=written)
        lower = replace(int8, accuracy=found, latency=ms and latency(ms), build=build)
        engines = [replace(fp32, accuracy=exact, latency=latency(2))] if exact else []
        return advice_on(project, [*engines, replace(lower, **fields)], None)

    return advise


def kinds(advice):
    return [remedy.kind for remedy in advice.remedies]


def test_the_sentence_has_the_engine_its_quality_and_its_speed_up(advise):
    advice = advise(accuracy(99.7, read_as="answers"))
    assert str(advice) == (
        f"Ship {INT8}: it is good (99.7% agreement on 1,000 validation samples) and takes 0.500 ms, "
        f"4.0× as fast as {FP32}."
    )
    assert (advice.engine, advice.quality, advice.speed_up, advice.remedies) == (INT8, "good", 4, ())
    tie, slower = (advise(accuracy(99.7, read_as="answers"), ms=ms) for ms in (1.99, 6))
    assert tie.engine == slower.engine == FP32 and "a tie goes to the more exact" in tie.notes[0]
    assert slower.notes == (f"The next best, {INT8}, takes 3.0 times as long.",)

    fair = advise(values(3.04), exact=values(1e-5))
    assert (fair.engine, kinds(fair)) == (FP32, ["search"])
    assert fair.notes[0] == f"{INT8} is 4.0× as fast as that, but it is only fair (errors up to 3.1% of the range)."

    few = advise(accuracy(100, samples=40, read_as="answers"))
    assert (few.engine, kinds(few)) == (FP32, ["add data"])
    assert "40 samples are too few" in few.notes[0] and "at least 149" in few.notes[1]

    much = advise(accuracy(99.7, read_as="answers"), in_float=0.6)
    assert (much.engine, kinds(much)) == (INT8, ["train"]) and "60% of its arithmetic" in much.notes[0]
    assert not advise(accuracy(99.7, read_as="answers"), in_float=0.1).remedies


def test_no_engine_is_put_forward_that_is_poor_unchecked_or_not_measured(advise):
    poor = advise(accuracy(70, read_as="answers"), exact=None)
    assert (poor.engine, kinds(poor)) == (None, ["keep layers"]) and poor.sentence.startswith(f"Do not ship {INT8}")
    assert advise(accuracy(70, read_as="answers"), exact=None, ms=None).sentence == poor.sentence
    assert advise(accuracy(100, read_as="answers", not_finite=1)).engine == FP32

    random = accuracy(data="random", read_as="values", error_of_range=0.0)
    unchecked = advise(random, exact=random)
    assert (unchecked.engine, kinds(unchecked)) == (None, ["add data"]) and "unchecked" in unchecked.sentence

    waiting = advise(None, ms=None)
    assert (waiting.engine, waiting.notes, kinds(waiting)) == (FP32, (f"{INT8} is not measured yet.",), ["measure"])
    assert waiting.sentence.startswith(f"Of those measured, ship {FP32}")
    assert kinds(advise(None, ms=None, build=None)) == ["rebuild"]


def test_the_remedy_names_its_layers_and_mends_the_engine(graded, monkeypatch):  # noqa: F811
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
    with Workspace(graded) as workspace:
        workspace.remove_engine(FP32)
        workspace.save()
    before = workbench("advise", graded, "--json", status=1)
    assert before["sentence"].startswith(f"Do not ship {INT8}: it is poor")
    (remedy,) = before["remedies"]
    assert remedy["text"].endswith(" in fp32") and all(layer in before["notes"][0] for layer in remedy["layers"])
    with Workspace(graded) as workspace:
        after, (engine,) = workspace.advise(apply=True).result(), workspace.engines
        assert after == workspace.advice and after.quality == engine.grade.quality in ("good", "fair")
        assert [each.layer for each in engine.build.guard.raised] == remedy["layers"] != []


@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", ["search", "build fp32"])
def test_a_remedy_that_adds_an_engine_leaves_nothing_of_its_kind_to_do(graded, monkeypatch, kind):  # noqa: F811
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
    stored = json.loads(graded.read_text())
    stored["results"]["accuracies"][-1]["accuracy"]["outputs"][0]["error_of_range"] = 3.0 if kind == "search" else 0.1
    graded.write_text(json.dumps(stored))
    with Workspace(graded) as workspace:
        workspace.remove_engine(FP32)
        assert kinds(workspace.advice)[0] == kind
        after, added = workspace.advise(apply=True).result(), workspace.engines[-1]
    assert (added.name, added.grade.quality) == ("ort-cpu-mixed" if kind == "search" else FP32, "good")
    assert after.engine is not None and kind not in kinds(after)
