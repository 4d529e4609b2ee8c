import numpy as np
import pytest

from tests.precision.helpers import searched
from tests.search.networks import even_rotation
from tests.support import network
from workbench import InputError
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import Reference
from workbench.search.candidates import first_passing
from workbench.search.min_cut import MinCut
from workbench.targets.spec import EngineLayer

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 16))


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    """No test here asks which engine is faster, so one round of short turns will do."""
    for name, value in {"_MOST_ROUNDS": 1, "_MOST_RUNS_A_TURN": 20, "SPINNING_S": 0}.items():
        monkeypatch.setattr(f"workbench.measure.latency.{name}", value)


def chain(tmp_path, count, fragile):
    """Rotations. The fragile block stretches one direction across all channels, and takes that back."""
    weights = {f"w{index}": np.linalg.qr(RANDOM.normal(size=(16, 16)))[0] for index in range(count)}
    gains = np.where(np.arange(16) < 15, 1.0, 60)
    weights |= {"up": np.diag(gains) @ even_rotation(16), "down": even_rotation(16) / gains}
    lines = [f"[layer{index}] t{index + 1} = MatMul(t{index}, w{index})" for index in range(count)]
    lines[fragile] = f"[widen] u = MatMul(t{fragile}, up) v = Neg(u) [fragile] t{fragile + 1} = MatMul(v, down)"
    body = " ".join(lines).replace("(t0,", "(x,").replace(f"t{count} =", "y =")
    return network(tmp_path, f"g (float[N,16] x) => (float[N,16] y) {{ {body} }}", weights)


def largest_error(folder, model):
    x = {"x": X[100:].astype(np.float32)}
    return np.abs(Reference(read_onnx(folder / "model.onnx")).run(x)["y"] - Reference(model).run(x)["y"]).max()


def test_of_twenty_harmless_layers_and_a_fragile_block_only_that_is_named(tmp_path):
    model = chain(tmp_path, 21, fragile=10)
    pinned_error = searched(tmp_path / "pinned", model, X, {"fragile": "fp32"}, max_error=1e9).report.assured_error
    made = searched(tmp_path / "engine", model, X, max_error=pinned_error)
    assert [item.layer for item in made.report.raised] == ["fragile"]
    assert made.effects.layers[0].layer == "fragile"
    assert (made.report.is_met, made.report.tried, made.outcome.ran_in) == (True, 2, "int8, 1 layer fp32")
    assert largest_error(tmp_path / "engine", model) == pytest.approx(made.report.largest_error, rel=1e-4)
    assert sorted(path.name for path in (tmp_path / "engine").iterdir()) == ["engine.json", "model.onnx"]


def test_agreement_is_that_of_the_built_engine_with_its_interval(tmp_path):
    model = chain(tmp_path, 4, fragile=1)
    report = searched(tmp_path / "engine", model, X, min_agreement=95).report
    x = {"x": X[100:].astype(np.float32)}
    built, exact = (
        Reference(each).run(x)["y"].argmax(1) for each in (read_onnx(tmp_path / "engine/model.onnx"), model)
    )
    assert report.agreement == (built == exact).sum() >= 98
    assert report.interval[0] < report.agreement <= report.interval[1]


def test_a_budget_out_of_reach_offers_one_that_is_met(tmp_path):
    model = chain(tmp_path, 3, fragile=1)
    missed = searched(tmp_path / "a", model, X, max_error=1e-6).report
    assert (missed.is_met, len(missed.raised)) == (False, 3)
    assert missed.largest_error < missed.assured_error <= missed.closest.max_error < 1.1 * missed.assured_error
    assert searched(tmp_path / "b", model, X, max_error=missed.closest.max_error).report.is_met


def test_with_no_precision_named_the_search_may_end_in_fp32(tmp_path):
    made = searched(tmp_path / "a", chain(tmp_path, 2, fragile=1), X, max_error=1e-5, may_leave_it=True)
    assert (made.report.is_met, made.report.precision, made.outcome.ran_in) == (True, "fp32", "fp32")
    assert made.report.remark == "No mix with int8 meets it."


def test_a_layer_pinned_to_int8_is_never_raised(tmp_path):
    made = searched(tmp_path / "a", chain(tmp_path, 3, fragile=1), X, {"fragile": "int8"}, max_error=1e-3)
    assert (made.report.is_met, "fragile" in made.written.int8_layers) == (False, True)


def test_agreement_needs_answers(tmp_path):
    model = network(tmp_path, "g (float[N,16] x) => (float[N,1] y) { y = MatMul(x, w) }", {"w": np.ones((16, 1))})
    with pytest.raises(InputError, match=r"plain values.*\n.*--max-error"):
        searched(tmp_path / "a", model, X, min_agreement=99)


@pytest.mark.parametrize("needed", [1, 7, 29, 30])
def test_the_search_finds_the_first_candidate_in_few_tries(needed):
    tried = []
    found = first_passing(0.9 ** np.arange(30), lambda index: tried.append(index) or index >= needed)
    assert found == (needed if needed < 30 else None)
    assert len(tried) == len(set(tried)) <= min(needed + 1, 25)


def test_the_order_of_candidates_pays_for_conversions(tmp_path):
    """Given times: b loses a little in int8 but is not worth converting around, and e loses much."""
    text = """g (float[N,16] x) => (float[N,16] y) { [a] p = MatMul(x, w) [b] q = MatMul(p, w) [c] r = MatMul(q, w)
        [d] s = MatMul(r, w) [e] y = MatMul(s, w) }"""
    graph = network(tmp_path, text, {"w": np.eye(16)}).graph

    def profile(conversions, *times):
        steps = [EngineLayer(name=layer, layers=(layer,), ms=ms) for layer, ms in zip("abcde", times, strict=True)]
        return [*steps, EngineLayer(name="convert", layers=(), ms=conversions)]

    costs = MinCut(graph, set("abcde"), profile(2, 4, 11, 4, 8, 20), profile(0, 10, 10, 10, 10, 10))
    assert costs.increments({}, []) == [["e"]]
    assert costs.increments({}, ["e"]) == [[]]
    assert costs.increments({"a": 0.1, "b": 0, "c": 100, "d": 0.1}, []) == [["e"], ["b", "c", "d"]]


def test_the_search_finds_a_candidate_that_passes_below_one_that_fails():
    tried = []
    assert first_passing(0.9 ** np.arange(12), lambda index: tried.append(index) or index in (3, 9, 10, 11)) == 3
    assert 4 in tried


def test_the_search_looks_far_below_a_last_candidate_that_passes():
    assert first_passing(0.7 ** np.arange(20), lambda index: index in (5, 19)) == 5
