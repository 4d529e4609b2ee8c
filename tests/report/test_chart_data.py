"""What the charts say, for measurements whose right picture is known."""

from dataclasses import replace

import numpy as np
import pytest

from workbench.explain.results import Roofline, Roofs, StepCost
from workbench.measure.quality import Grade
from workbench.measure.results import Accuracy, Cosines, Latency, LayerProfile, OutputError
from workbench.targets.engine_spec import Budget, EngineSpec
from workbench.targets.spec import EngineLayer
from workbench.workspace.report import facts
from workbench.workspace.report.layer_charts import layers_chart, roofline_chart
from workbench.workspace.report.timing_charts import distribution_chart, trade_off_chart
from workbench.workspace.report.timings import Timing
from workbench.workspace.status import Engine


def timing(name, ms, agreement=None, error=0.0, batch=1, is_past=False, runs=None, quality="fair"):
    runs = np.linspace(0.99 * ms, 1.01 * ms, 101) if runs is None else np.sort(runs)
    latency = Latency(
        **{"device": "cpu", "threads": 1, "warm_up_runs": 1, "runs": len(runs), "sitting": "one"},
        **{"p50_ms": ms, "mean_ms": ms, "p99_ms": np.percentile(runs, 99), "interval_ms": (0.99 * ms, 1.01 * ms)},
        quantiles_ms=runs.tolist(),
    )
    output = OutputError(name="y", largest=min(error, 1e9), mean=0, snr_db=None, not_finite=int(error == np.inf))
    accuracy = Accuracy(
        device="cpu",
        data="validation",
        samples=9,
        answers="classes",
        agreement=agreement,
        interval=None,
        outputs=[output],
    )
    return Timing(name, name, 0, batch, latency, accuracy, is_past, Grade(quality=quality, reason="So it is."))


def marked(chart):
    return [series.name for series in chart.series if series.points[0].is_marked]


def test_the_pareto_front_are_those_that_nothing_beats_beyond_the_noise():
    timings = [
        *(timing("exact", 10, 100), timing("as exact, and a tie", 10.1, 100), timing("exact and slow", 20, 100)),
        *(timing("quick", 5, 98), timing("a hair quicker, and worse", 4.95, 97), timing("rough", 2, 90)),
        timing("of the past", 1, 100, is_past=True),
    ]
    chart = trade_off_chart(timings, Budget(min_agreement=99))
    assert marked(chart) == ["exact", "as exact, and a tie", "quick", "rough"]
    assert [point.y for point in chart.series[-1].points] == [99, 99]
    assert [facts.speed_up(each, timings[0]) for each in timings[:4]] == ["1.0×", "tie", "0.50×", "2.0×"]


def test_a_poor_engine_is_crossed_and_takes_no_ring_from_one_that_it_beats():
    poor = timing("gives NaN beside its classes", 1, 100, quality="poor")
    chart = trade_off_chart([poor, timing("slow", 10, 99.5, quality="good")])
    assert (marked(chart), [series.symbol for series in chart.series]) == (["slow"], ["cross", "circle"])
    assert (marked(trade_off_chart([poor])), trade_off_chart([poor]).caption) == ([], "Poor engines are crossed")


def test_embeddings_are_judged_by_their_least_cosine():
    def embedding(name, ms, least):
        plain, cosines = timing(name, ms, error=9 - ms), Cosines(least=least, mean=1, of_a_constant=0)
        outputs = [plain.accuracy.outputs[0].changed(cosines=cosines)]
        return replace(plain, accuracy=plain.accuracy.changed(answers="embeddings", outputs=outputs))

    timings = [embedding("near", 2, 0.99999), embedding("further and slower", 4, 0.97)]
    chart = trade_off_chart(timings)
    assert ([series.points[0].y for series in chart.series], marked(chart)) == ([0.99999, 0.97], ["near"])
    (shown,) = facts.accuracy_sections(timings[0].accuracy).values()
    assert shown[:2] == [("Least cosine", "0.9999"), ("Mean cosine", "1.0000")]


def test_engines_of_different_batches_are_compared_by_the_sample():
    chart = trade_off_chart([timing("one", 2, 100), timing("eight", 8, 100, batch=8)])
    assert (chart.x.heading, marked(chart)) == ("Median time for a sample, ms", ["eight"])
    assert [series.points[0].x for series in chart.series] == [2, 1]


def test_plain_values_are_judged_by_their_error_and_one_that_is_not_finite_is_owned_up_to():
    chart = trade_off_chart(
        [
            timing("a", 0.02),
            timing("b", 0.01, error=0.5),
            timing("c", 0.03, error=0.1),
            timing("d", 0.001, error=np.inf),
        ]
    )
    assert (chart.y.title, chart.x.unit, marked(chart)) == ("Largest error", "µs", ["a", "b"])
    assert [(series.points[0].x, series.points[0].y) for series in chart.series] == [(20, 0), (10, 0.5), (30, 0.1)]
    assert "1 with no finite score left out" in chart.caption


def test_a_distribution_with_two_modes_has_two_peaks():
    runs = np.concatenate([np.random.default_rng(0).normal(mean, 0.05, count) for mean, count in ((4, 160), (6, 40))])
    points = distribution_chart([timing("e", 4, runs=runs)]).series[0].points
    heights = {at: min(points, key=lambda point: abs(point.x - at)).height for at in (4, 5, 6)}
    assert heights == pytest.approx({4: 1, 5: 0, 6: 0.25}, abs=0.08)


def profiled(name, *steps):
    layers = [EngineLayer(name="step", layers=tuple(names), ms=ms) for names, ms in steps]
    spec = EngineSpec(name=name, target="c", precision="fp32", batch=1, device="cpu", options={})
    return Engine(spec, name, None, None, None, profile=LayerProfile(device="cpu", layers=layers, engine_ms=1))


def test_engines_that_fuse_differently_are_set_side_by_side_without_losing_time():
    one = profiled("one", ("ab", 1.0), ("c", 2.0), ("d", 8.0), ("", 0.25), ("", 0.25))
    other = profiled("other", ("a", 0.5), ("bc", 4.0), ("d", 1.0))
    chart = layers_chart([other, one], [one, other])
    assert chart.y.rows == ("d", "a +2", "Between layers")
    assert [[point.x for point in series.points] for series in chart.series] == [[8, 3, 0.5], [1, 4.5]]
    assert (chart.series[0].points[1].layers, [series.colour for series in chart.series]) == (("a", "b", "c"), [1, 0])
    assert layers_chart([one], [one], slowest_first=False).y.rows == ("a +1", "c", "d", "Between layers")


def test_a_layer_that_two_steps_name_does_not_join_them():
    engine = profiled("e", ("ab", 0.5), ("abc", 4.0), ("cd", 1.0))
    points = layers_chart([engine], [engine]).series[0].points
    assert [(point.layers, point.x) for point in points] == [(("a", "b", "c"), 4.5), (("d",), 1)]


def test_the_roofs_meet_at_the_ratio_of_their_rates_and_a_step_lies_at_its_own():
    roofs = Roofs(
        device="d", origin="measured", operations_per_s={"fp32": 1e11, "int8": 4e11}, bytes_per_s=2e10, launch_ms=0
    )
    steps = [
        StepCost(
            name="s",
            layers=["conv"],
            precision="fp32",
            operations=8e7,
            bytes=1e6,
            ms=1,
            multiplies=True,
            limit="arithmetic",
        ),
        StepCost(name="copy", layers=[], precision="fp32", operations=0, bytes=1e6, ms=1),
    ]
    chart = roofline_chart(profiled("e"), Roofline(device="d", roofs=roofs, steps=steps))
    slope, flat, dots = ([(point.x, point.y) for point in series.points] for series in chart.series)
    assert (chart.y.unit, slope[-1], flat[0], dots) == ("GOP/s", (5, 100), (5, 100), [(80, 80)])
    assert "1 step with no arithmetic" in chart.caption
