"""A budget that is called met holds on fresh samples."""

from contextlib import ExitStack

import numpy as np
import pytest
from scipy.stats import binom

from tests.measured import accuracy
from tests.precision.helpers import calibrated, searched
from tests.samples import HeldSamples
from tests.search.networks import classifier, features
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, Evaluation
from workbench.measure.results import BoxCounts
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.search.confidence_bounds import meets, samples_needed
from workbench.search.trial import Trials
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.engine_spec import Budget
from workbench.targets.ort_cpu.spec import TARGET


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    """A network, and its engines from the least exact on, each with its outputs and the network's on fresh samples."""
    folder, fresh = tmp_path_factory.mktemp("engines"), {"x": features(20_000, 999)}
    model = read_onnx(classifier(folder / "c.onnx", [7, 6, 5, 4, 1]))
    spec, calibration = (
        TARGET.engine_spec("int8", threads=1),
        calibrated(model, features(500, 998)),
    )
    with ExitStack() as stack:
        found = []
        for count in range(5):
            pins, place = {f"layer{index}": "fp32" for index in range(count)}, folder / str(count)
            build_engine(simplify(model), TARGET, spec, place, Reporter(), calibration, pins)
            runner = stack.enter_context(load_backend(TARGET).open(place, spec))
            found.append((runner, runner.run(fresh)["y"], Reference(model).run(fresh)["y"]))
        yield model, found


def chosen_in_each_draw(engines, samples, **limits):
    """The fresh outputs of the least exact engine that is called within the budget, for 20 seeded draws of data."""
    model, candidates = engines
    for seed in range(20):
        evaluation = Evaluation(HeldSamples({"x": features(samples, seed)}), "validation")
        trials = Trials(model, evaluation, Budget(**limits), Reporter())
        for runner, *outputs in candidates:
            if (trial := trials.run(Candidate(runner, 10), "int8", "", to_the_end=False)) and trial.is_met:
                yield outputs
                break


@pytest.mark.sweep(1)
@pytest.mark.parametrize(("budget", "samples"), [(96, 200), (97, 200), (98, 300), (95, 100), (94, 100), (96, 400)])
def test_of_twenty_draws_at_most_one_falls_a_point_short(engines, budget, samples):
    def agreement(actual, expected):
        return 100 * (actual.argmax(1) == expected.argmax(1)).mean()

    assert agreement(*engines[1][0][1:]) < budget - 1  # There is an engine to be fooled by.
    agreements = [agreement(*each) for each in chosen_in_each_draw(engines, samples, min_agreement=budget)]
    assert len(agreements) >= 10
    assert sum(each < budget - 1 for each in agreements) <= 1


@pytest.mark.sweep(1)
@pytest.mark.parametrize("samples", [100, 30, 200])
def test_a_largest_error_holds_for_all_but_a_hundredth_of_fresh_samples(engines, samples):
    def beyond(actual, expected):
        return (np.abs(actual - expected).max(1) > 0.04).mean()

    assert beyond(*engines[1][0][1:]) > 0.01
    shares = [beyond(*each) for each in chosen_in_each_draw(engines, samples, max_error=0.04)]
    assert len(shares) >= 10
    assert sum(share > 0.01 for share in shares) <= 1


@pytest.mark.parametrize(("budget", "samples"), [(99.9, 300), (99, 200), (99, 400), (95, 100), (80, 5000)])
def test_an_engine_that_is_a_point_short_seldom_measures_well_enough(budget, samples):
    changes = np.arange(samples // 4)
    passes = [
        meets(Budget(min_agreement=budget), accuracy(100 - 100 * k / samples, samples=samples), "int8") for k in changes
    ]
    assert passes[0]
    assert binom.pmf(changes, samples, (101 - budget) / 100) @ passes <= 0.05


@pytest.mark.parametrize(("budget", "needed"), [(99.9, 271), (99.5, 199), (99, 149), (95, 49)])
def test_the_samples_that_a_budget_needs_are_just_enough(budget, needed):
    budget = Budget(min_agreement=budget)
    assert samples_needed(budget, accuracy(100, samples=30)) == needed
    assert [meets(budget, accuracy(100, samples=n), "int8") for n in (needed - 1, needed)] == [False, True]
    assert meets(budget, accuracy(100, samples=30), "fp32")


def test_boxes_and_pixels_count_by_their_number_and_spread():
    budget, few = Budget(min_agreement=99), accuracy(100, samples=20)
    boxes = few.changed(answers="boxes", boxes=BoxCounts(reference=40, kept=40, added=0))
    assert (meets(budget, boxes, "int8"), samples_needed(budget, boxes)) == (False, 75)
    pixels = few.changed(answers="pixels", agreement=99.4)
    assert [meets(budget, pixels.changed(interval=(low, 99.7)), "int8") for low in (99.1, 96)] == [True, False]


@pytest.mark.parametrize("may_leave_it", [False, True])
def test_thirty_samples_show_no_lower_precision_to_agree_in_999_of_1000(tmp_path, may_leave_it):
    model = read_onnx(classifier(tmp_path / "c.onnx", [1]))
    report = searched(tmp_path / "a", model, features(60, 0), min_agreement=99.9, may_leave_it=may_leave_it).report
    assert (report.is_met, report.precision) == ((True, "fp32") if may_leave_it else (False, "int8"))
    assert "30 validation samples are too few" in report.doubts[0]
    assert "at least 271 samples" in report.doubts[0]
