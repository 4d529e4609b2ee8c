"""The statistics of timing, on runs whose times are scripted."""

import subprocess
import sys
import time
from itertools import chain, count, islice, repeat

import numpy as np
import psutil
import pytest

from tests.support import network
from workbench.jobs.reporter import Reporter
from workbench.measure.batches import largest_batch
from workbench.measure.comparison import compare
from workbench.measure.graph_memory import plan_from_graph
from workbench.measure.latency import TimedEngine, measure_latency, summarize_times
from workbench.measure.machine_load import LoadMonitor
from workbench.measure.profile import measure_profile
from workbench.measure.results import BatchPoint, Memory
from workbench.targets.backend import Runner
from workbench.targets.spec import EngineLayer


class Scripted(Runner):
    device_name, why_steps_take_longer, why_steps_take_less = "device", "Longer.", "Less."

    def __init__(self, times, call=0.0, copying=None, steps=(), turns=None):
        self.times, self.call, self.copying, self.steps, self.turns = times, call, copying, steps, turns

    def run(self, inputs):
        return {}

    def time(self, inputs, runs):
        if self.turns is not None:
            self.turns.append(self)
        return list(islice(self.times, runs))

    def time_calls(self, inputs, runs):
        return [self.call] * runs

    def time_with_copies(self, inputs, runs):
        return [self.copying] * runs if self.copying else []

    def profile(self, inputs, runs):
        return tuple(EngineLayer(name="kernel", layers=(f"layer{n}",), ms=ms) for n, ms in enumerate(self.steps))

    def close(self):
        pass


def timed(*runners):
    return measure_latency([TimedEngine(runner, {}, None) for runner in runners], Reporter(), with_calls=True)


def test_the_warm_up_lasts_until_the_times_stop_falling():
    (cold,), (warm,) = timed(Scripted(chain(np.linspace(30, 10, 60), repeat(10)))), timed(Scripted(repeat(10)))
    assert cold.warm_up_runs > 60 > warm.warm_up_runs
    assert (cold.quantiles_ms[-1], cold.interval_ms, cold.warnings) == (10, (10, 10), ())


def test_a_drifting_engine_gets_more_runs_and_a_warning():
    (steady,), (drifting,) = timed(Scripted(repeat(10))), timed(Scripted(10 + n / 50 for n in count()))
    assert drifting.runs > 3 * steady.runs
    assert drifting.interval_ms[0] < drifting.p50_ms < drifting.interval_ms[1]
    assert list(drifting.trace_ms) == sorted(drifting.trace_ms)
    assert "known only to within" in drifting.warnings[0]


def test_a_slow_engine_runs_no_more_often_than_its_interval_needs():
    times = iter([2000.0] * 1000)
    (slow,) = timed(Scripted(times))
    assert (slow.p50_ms, slow.interval_ms, slow.runs, slow.call_ms) == (2000, (2000, 2000), 12, None)
    assert 1000 - len(list(times)) == 12 + 5
    on_gpu = Scripted(repeat(2000.0), call=2100, copying=2090)
    on_gpu.has_copies = True
    assert timed(on_gpu)[0].copies_ms == 90


def test_engines_take_turns_in_one_sitting():
    turns = []
    first, second = Scripted(repeat(10), turns=turns), Scripted(repeat(11), turns=turns)
    quick, slow = timed(first, second)
    assert turns[-24:] == [first, second] * 12
    assert (compare(quick, slow).verdict, compare(slow, quick).verdict) == ("faster", "slower")
    assert compare(slow, quick.changed(sitting="another", p50_ms=10.1, interval_ms=(10.1, 10.1))).verdict == "tie"


def test_the_interval_holds_the_median_of_runs_that_depend_on_each_other():
    generator, held = np.random.default_rng(0), []
    for _ in range(200):
        noise = np.convolve(generator.standard_normal(1224), np.ones(25) / 5, "valid")
        low, high = summarize_times(10 + noise, 0, "device", None).interval_ms
        held.append(low <= 10 <= high)
    assert np.mean(held) >= 0.92
    assert summarize_times([1, 2, 3], 0, "device", None).interval_ms is None


@pytest.mark.parametrize(
    ("p50", "margin", "fields", "verdict"),
    [
        (10.1, 0, {}, "tie"),
        (10.5, 0, {}, "slower"),
        (9.5, 0, {}, "faster"),
        (10.5, 0.06, {}, "tie"),
        (10.5, 0, {"sitting": "other"}, "tie"),
        (12, 0, {"sitting": "other"}, "slower"),
        (12, 0, {"sitting": "other", "was_busy": True}, "tie"),
    ],
)
def test_a_difference_within_the_noise_is_a_tie(p50, margin, fields, verdict):
    base = summarize_times([10] * 12, 0, "device", None).changed(sitting="same")
    found = compare(base.changed(p50_ms=p50, interval_ms=(p50, p50 * (1 + margin)), **fields), base)
    assert (found.verdict, found.ratio) == (verdict, pytest.approx(p50 / 10))


def test_a_call_divides_into_computing_copies_and_python():
    def parts(runner):
        (latency,) = timed(runner)
        return latency.p50_ms, latency.copies_ms, latency.python_ms, latency.call_ms

    assert parts(Scripted(repeat(10), call=15, copying=13)) == (10, 3, 2, 15)
    assert parts(Scripted(repeat(10), call=12)) == (10, None, 2, 12)
    assert parts(Scripted(repeat(10), call=9.9)) == (10, None, None, 10)


@pytest.mark.parametrize(("steps", "why"), [((4, 7), ""), ((4, 8), "Longer."), ((4, 4), "Less.")])
def test_steps_that_do_not_add_up_say_why(steps, why):
    found = measure_profile(TimedEngine(Scripted(repeat(10), steps=steps), {}, None), Reporter())
    assert (tuple(step.ms for step in found.layers), found.engine_ms) == (steps, 10)
    assert found.adding_up == f"The steps add up to {sum(steps):#.3g} ms, and a run takes 10.0 ms. {why}".strip()
    assert bool(found.why_apart) == bool(why)


def test_other_programs_make_the_machine_busy():
    if psutil.cpu_count() > 8 or not psutil.cpu_times().user:
        pytest.skip("needs a small machine that counts its time")
    spinning = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(psutil.cpu_count())]
    try:
        watch = LoadMonitor(set())
        time.sleep(0.3)
        assert watch.warning(None).startswith("The machine was busy: other programs took")
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def test_memory_from_the_graph_counts_the_tensors_that_are_alive_at_once(tmp_path):
    text = """g(float[2,8] x) => (float[2,16] y) <float[2,16] a, float[2,16] b, float[2,16] c, float[2,16] d>
        {a = MatMul(x, w) b = Relu(a) c = Tanh(b) d = Abs(c) y = Add(d, a)}"""
    plan = plan_from_graph(network(tmp_path, text, {"w": np.ones((8, 16))}))
    assert (plan.weights_bytes, plan.activations_bytes, plan.is_planned) == (512, 64 + 128 + 3 * 128, False)


def test_weights_in_attributes_and_in_branches_count(tmp_path):
    text = """g(float[1,3] x, bool c) => (float[1,1] y) {
        a = ai.onnx.ml.LinearRegressor<coefficients=[1.0, 2.0, 3.0], intercepts=[1.0]>(x)
        y = If(c)<then_branch = t() => (float[1,1] b) <float[1] w = {2}> {b = Add(a, w)},
                  else_branch = e() => (float[1,1] d) {d = Neg(a)}>}"""
    assert plan_from_graph(network(tmp_path, text, domains=["ai.onnx.ml"])).weights_bytes == 16 + 4


def test_the_largest_batch_follows_the_growth_of_memory():
    def point(batch):
        sizes = {"weights_bytes": 1000, "activations_bytes": 10 * batch, "workspace_bytes": 0, "runtime_bytes": 500}
        memory = Memory(**sizes, measured_bytes=1000 + 20 * batch, device_bytes=10_000)
        return BatchPoint(batch=batch, latency=summarize_times([2], 0, "device", None), memory=memory)

    assert largest_batch([point(1), point(8)]) == 420  # 425, to two digits.
    assert point(8).per_second == 4000
